"""One log holds all four kinds of event, which compete for being called the first error."""

from preflight.logs.reader import read_log
from tests.support.planted import facts, plants

LOG = b"""\
Connected to pydev debugger (build 233.13135.95)
Traceback (most recent call last):
  File "data.py", line 12, in __getitem__
    with h5py.File(path) as file:
OSError: [Errno 37] Unable to synchronously open file (unable to lock file, errno = 37, error message = 'No locks available')
Traceback (most recent call last):
  File "train.py", line 40, in step
    loss.backward()
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.
RuntimeError: One or more background workers are no longer alive. Exiting.
"""  # noqa: E501


@plants("log-cause", beside="log-consequence")
@plants("log-other-error", beside="log-cause")
@plants("log-consequence", beside="log-cause")
@plants("log-hint", beside="log-cause")
def several_errors(_):
    return facts(read_log([LOG]))
