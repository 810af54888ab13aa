"""Choose how the user's files are protected from the user's code, and notice when that has refused a write."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from preflight.model.errors import UsageError
from preflight.model.report import Outcome, Summary
from preflight.policy.gate import Gate
from preflight.processes.supervisor import Supervisor

_VARIABLE = "PREFLIGHT_PROTECTION"
_REFUSALS = {
    "overlay": "Read-only file system|Value too large|Invalid cross-device link|Operation not supported",
    "landlock": "Permission denied",
}
_SHARED_MEMORY = "/dev/shm"
_TRIAL_SECONDS = 30.0
_FULL_BELOW = 64_000_000
_NO_GUARANTEE = (
    "this system gives no guarantee against writes: those of Python and of common libraries are diverted, "
    "but other native code and child processes can change your files"
)


class WriteRefused(Exception):
    """The script needs a write that can be neither diverted nor allowed. It holds the line that says so."""


def protected(
    command: str, name: str, python: str, gate: Gate, say: Callable[[str], None], check: Callable[[str], Outcome]
) -> Outcome:
    """Call `check` with the best protection that works here, and with the next if that one refuses a write."""
    refused = None
    for protection in _available(python):
        if protection == "python":
            say(_NO_GUARANTEE)
        try:
            return check(protection)
        except WriteRefused as refusal:
            refused = refusal
    gap = f"a write could be neither diverted nor allowed ({refused}): the script not checked"
    return Outcome(replace(gate.report(command, Summary(name=name), unchecked=[gap]), verdict="incomplete"))


def _available(python: str) -> Iterator[str]:
    chosen = os.environ.get(_VARIABLE)
    if chosen and chosen not in (*_REFUSALS, "python"):
        raise UsageError(f"{_VARIABLE} takes overlay, landlock or python; not {chosen!r}")
    found = False
    for protection in _REFUSALS if sys.platform == "linux" else ():
        if (not chosen or chosen == protection) and works(protection, python):
            found = True
            yield protection
    if not found and chosen in _REFUSALS:
        raise UsageError(f"{_VARIABLE} asks for {chosen}, which does not work here")
    if not found:
        yield "python"


def works(protection: str, python: str) -> bool:
    with scratch(protection) as request, Supervisor() as supervisor:
        request["may_write_here"] = os.access(".", os.W_OK)
        return "works" in supervisor.run("guard", request, python=python, deadline=_TRIAL_SECONDS).facts


@contextmanager
def scratch(protection: str) -> Iterator[dict[str, Any]]:
    """The folders of one run, as its request names them. Each run starts from the user's files as they are."""
    with ExitStack() as stack:

        def folder(parent: str | None = None) -> str:
            made = tempfile.TemporaryDirectory(prefix="preflight-", dir=parent, ignore_cleanup_errors=True)
            return os.path.realpath(stack.enter_context(made))

        shared = protection == "overlay" and os.access(_SHARED_MEMORY, os.W_OK)
        yield {"protection": protection, "dumps": folder(), "shared_memory": folder(_SHARED_MEMORY) if shared else None}


def require_no_refusal(text: str, protection: str, folder: Path) -> None:
    """Raise where an error or the script's output tells of a failure that only the protection has caused."""
    if re.search("No space left|file write failed", text) and shutil.disk_usage(folder).free < _FULL_BELOW:
        raise WriteRefused(f"the scratch folder in {folder.parent} is full; set TMPDIR to a larger disk")
    words = _REFUSALS.get(protection)
    for line in re.findall(f"(?m)^.*(?:{words}).*$", text) if words and re.search(words, text) else ():
        named = re.findall(f"""['"‘]([^'"’]+)['"’]|([^\\s'"’:]+): (?:{words})""", line)  # noqa: RUF001
        paths = [path for pair in named for path in pair if path and not re.search(str(words), path)]
        if paths and all(map(_is_allowed, paths)):
            raise WriteRefused(line.strip()[:200])


def _is_allowed(path: str) -> bool:
    """Whether this process, which has no protection, could write it."""
    whole = Path(path).absolute()
    return os.access(next(each for each in (whole, *whole.parents) if os.path.lexists(each)), os.R_OK | os.W_OK)
