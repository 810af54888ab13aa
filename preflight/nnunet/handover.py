"""Start nnU-Net's own command."""

import os
import subprocess
import sys
from collections.abc import Sequence

from preflight.processes import children

_STDOUT, _STDERR = 1, 2


def run(command: Sequence[str], *, keep_stdout_clean: bool) -> int:
    """Wait for it, and return its status as a shell would. It stays in this process group, under the same terminal."""
    sys.stdout.flush()
    child = subprocess.Popen(command, stdout=_STDERR if keep_stdout_clean else None)
    try:
        status = child.wait()
    except BaseException:
        children.end(child, strays=True)
        child.kill()
        raise
    return status if status >= 0 else 128 - status


def become(command: Sequence[str], *, keep_stdout_clean: bool) -> int:
    """Replace this process, so that a scheduler's signals reach nnU-Net. Windows cannot, and waits instead."""
    if os.name == "posix":
        sys.stdout.flush()
        if keep_stdout_clean:
            os.dup2(_STDERR, _STDOUT)
        os.execvp(command[0], list(command))
    return run(command, keep_stdout_clean=keep_stdout_clean)
