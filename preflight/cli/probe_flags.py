"""The flags that steer the environment probes."""

import os
import shutil
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

from typer import Option

from preflight.model.errors import UsageError

if TYPE_CHECKING:
    from preflight.environment.gather import ProbeOptions

PythonFlag = Annotated[
    str | None, Option("--python", metavar="PATH", help="The interpreter that will train, or its environment's folder.")
]


def training_python(flag: str | None) -> str:
    """The interpreter that probes run in: the one named, else our own if it has torch, else the active one."""
    if flag:
        path = os.path.expanduser(flag)
        found = shutil.which(path) or _interpreter_in(path)
        if not found:
            raise UsageError(f"--python {flag}: there is no such interpreter")
        return os.path.abspath(found)  # not resolved: a virtual environment's interpreter is a link out of it
    if find_spec("torch"):
        return sys.executable
    active = (_interpreter_in(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name))
    return next(filter(None, active), sys.executable)


def _interpreter_in(folder: str) -> str | None:
    places = (os.path.join(folder, place) for place in ("bin/python", "Scripts/python.exe", "python.exe"))
    return next(filter(os.path.isfile, places), None)


@dataclass(frozen=True)
class ProbeFlags:
    python: PythonFlag = None
    require_gpu: Annotated[bool, Option("--require-gpu", help="Fail where no GPU can be used.")] = False
    conv_shape: Annotated[
        list[str] | None,
        Option(metavar="SHAPE", help="Also test this convolution, as in 4x128x64x48x48,out=256,stride=2,dtype=fp16."),
    ] = None
    soak: Annotated[
        float | None, Option(min=0, metavar="SECONDS", help="Repeat the test convolution for this long.")
    ] = None
    gpu_jobs: Annotated[
        int | None, Option(min=1, max=64, metavar="N", help="Processes on each GPU during --soak. [default: 1]")
    ] = None

    def options(self) -> "ProbeOptions":
        from preflight.environment.gather import ProbeOptions
        from preflight.model.convolution import parse_conv_shape

        if self.gpu_jobs and not self.soak:
            raise UsageError("--gpu-jobs needs --soak SECONDS")
        if self.soak and not self.soak < float("inf"):
            raise UsageError("--soak takes a finite number of seconds")
        shapes = tuple(self.conv_shape or ())
        for shape in shapes:  # so that a typing error stops the run before it starts
            parse_conv_shape(shape)
        return ProbeOptions(training_python(self.python), self.require_gpu, shapes, self.soak or 0, self.gpu_jobs or 1)
