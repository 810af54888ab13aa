"""Recorded facts, which stand in for hardware that the tests do not have."""

import functools

from msgspec.structs import replace

from preflight.model.environment import Environment, Hdf5Library, Limits, Mount, Toolchain
from preflight.model.gpu import (
    Convolution,
    ConvResult,
    Cudnn,
    Device,
    Driver,
    Gpu,
    GpuProcess,
    Library,
    Nvml,
    TorchBuild,
)
from preflight.model.trial import Trial
from preflight.plugins.registry import discover
from tests.support.running import judge_facts

GIB = 2**30
PASSED = Trial("passed")
RIGHT = ConvResult(shape="2x16x8x12x12,dtype=fp32", outcome="right")
LIMITS = Limits(host_cpus=16, cpus=16, memory=64 * GIB, shm_size=8 * GIB, shm_free=8 * GIB, tmpdir="/tmp")
NNUNET = {"nnunetv2": "2.8.1", "triton": "3.6.0"}
NFS = (Mount(path="/data", type="nfs4", opens=8000),)
HDF5 = {"hdf5": Hdf5Library(version=(1, 14, 6)), "trials": {"h5py": PASSED, "writers": PASSED}}
BUSY = (GpuProcess(7, 9 * GIB),)
NO_ROOM = ConvResult(shape="8x32x256x256x256", outcome="out-of-memory", source="user")
SHM_FULL = {"workers": Trial("failed", "unable to allocate shared memory(shm) for file </torch_1>: No space left")}
DOCKER_SHM = replace(LIMITS, shm_size=2**26, shm_free=2**26)
WHEELS = {"nvidia-nccl-cu11": "2.20.5", "nvidia-nccl-cu12": "2.27.3", "triton": "3.6.0"}
CUBLAS = (Library("/opt/cuda/libcublas.so.12", "LD_LIBRARY_PATH", "/env/libcublas.so.12"),)


def machine(
    torch="2.10.0", cuda="12.8", archs="70 75 80 86 90 100 120", cudnn=(9, 16, 0), cc=(8, 6), version=None, **facts
):
    """A working machine with one GPU, or none where `cc` is None, on which no kernel has run yet."""
    names = tuple(name if "_" in name else f"sm_{name}" for name in archs.split())
    device = Device(id="cuda:0", name="Test GPU", uuid="GPU-0", capability=cc, memory=16 * GIB, memory_free=15 * GIB)
    working = {
        "python": "python",
        "python_version": (3, 12, 8),
        "packages": {"triton": "3.6.0"},
        "limits": LIMITS,
        "toolchain": Toolchain(compiler="gcc"),
        "driver": driver(),
        "nvml": Nvml(driver_version=version, gpus=(gpu(),)),
        "torch": torch and TorchBuild(version=torch, cuda=cuda, architectures=names),
        "cudnn": cudnn and Cudnn(compiled=cudnn, loaded=cudnn),
        "devices": (device,) if cc else (),
    }
    trials = dict.fromkeys(("torch", "numpy", "workers", "fork") if torch else (), PASSED) | facts.pop("trials", {})
    return Environment(**{**working, **facts}, trials=trials)


def gpu(index=0, **readings):
    return Gpu(index=index, name="Test GPU", uuid=f"GPU-{index}", **readings)


def ran(*results, trial=PASSED, device="cuda:0"):
    return (Convolution(device=device, trial=trial, results=results),)


def failed(detail, *results):
    return ran(*results, trial=Trial("failed", detail))


def limited(**limits):
    return replace(LIMITS, **limits)


def gpus(*each):
    return Nvml(gpus=each)


def driver(**facts):
    return Driver(library="/usr/lib/libcuda.so.1", **facts)


def visible(value):
    return {"CUDA_VISIBLE_DEVICES": value}


def locking(value):
    return {"HDF5_USE_FILE_LOCKING": value}


@functools.cache
def _check_ids():
    return tuple(id for id, check in discover().checks.items() if ".environment." in check.function.__module__)


def report_on(environment, dataset=None, **settings):
    """Of the environment's checks alone."""
    report = judge_facts(environment, dataset=dataset, **{"select": _check_ids() if dataset else (), **settings})
    assert [result for result in report.checks if result.status == "crashed"] == []
    return report


def verdicts(environment, dataset=None, **settings):
    """The severity of each check that has a finding in the report."""
    return {finding.check: str(finding.severity) for finding in report_on(environment, dataset, **settings).findings}


def words(environment, dataset=None):
    return " ".join(f"{finding.message} {finding.fix}" for finding in report_on(environment, dataset).findings)


def status(environment, check, dataset=None):
    return next(result.status for result in report_on(environment, dataset).checks if result.id == check)
