"""Break a machine for real: with C shims, and with environments that hold only some of the installed packages."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from fnmatch import fnmatch
from pathlib import Path

import pytest

from preflight.environment.prober import Prober
from preflight.processes.supervisor import Supervisor

WITH_H5PY = ("h5py*", "numpy*")
WITH_TORCH = (
    *WITH_H5PY,
    *("torch", "torch-*", "torchgen", "functorch", "nvidia", "nvidia_*", "typing_extensions*", "sympy", "mpmath"),
)


def shim(name, folder, file_name=None, *flags):
    if sys.platform != "linux" or not shutil.which("gcc"):
        pytest.skip("building a shim needs Linux and gcc")
    library = folder / (file_name or f"{name}.so")
    source = Path(__file__).with_name("shims") / f"{name}.c"
    subprocess.run(
        ["gcc", "-shared", "-fPIC", f"-Wl,-soname,{library.name}", "-o", library, source, *flags], check=True
    )
    return library


def environment_with(folder, patterns=()):
    """The interpreter of a new virtual environment, without preflight."""
    if sys.platform == "win32":
        pytest.skip("the packages are brought in by symbolic links")
    venv.create(folder, symlinks=True)
    packages = packages_of(folder / "bin" / "python")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if any(fnmatch(entry.name, pattern) for pattern in patterns):
            (packages / entry.name).symlink_to(entry)
    return folder / "bin" / "python"


def packages_of(python):
    return next(python.parents[1].glob("lib/python*/site-packages"))


def run_probe(probe, python=sys.executable, **request):
    with Supervisor() as supervisor:
        return Prober(supervisor, str(python)).run(probe, **request)


def said(report, check):
    """The severity of a check's one finding in a JSON report, and its message and fix together."""
    (finding,) = [finding for finding in report["findings"] if finding["check"] == check]
    return finding["severity"], f"{finding['message']} {finding['fix']}"


def alarming(report):
    return {finding["check"] for finding in report["findings"] if finding["severity"] != "info"}


def status(report, check):
    return next(result["status"] for result in report["checks"] if result["id"] == check)
