"""Recorded facts, which stand in for hardware that the tests do not have."""

import functools

from preflight.model.environment import Environment, Limits, Toolchain
from preflight.model.gpu import Convolution, ConvResult, Cudnn, Device, Driver, Gpu, Nvml, TorchBuild
from preflight.model.trial import Trial
from preflight.plugins.registry import discover
from preflight.policy.judge import Judge

GIB = 2**30
PASSED = Trial("passed")
RIGHT = ConvResult(shape="2x16x8x12x12,dtype=fp32", outcome="right")
LIMITS = Limits(host_cpus=16, cpus=16, memory=64 * GIB, shm_size=8 * GIB, shm_free=8 * GIB, tmpdir="/tmp")


def machine(
    torch="2.10.0", cuda="12.8", archs="70 75 80 86 90 100 120", cudnn=(9, 16, 0), cc=(8, 6), version=None, **facts
):
    """A sound machine with one GPU, or none where `cc` is None, on which no kernel has run yet."""
    names = tuple(name if "_" in name else f"sm_{name}" for name in archs.split())
    device = Device(id="cuda:0", name="Test GPU", uuid="GPU-0", capability=cc, memory=16 * GIB, memory_free=15 * GIB)
    sound = {
        "python": "python",
        "python_version": (3, 12, 8),
        "packages": {"triton": "3.6.0"},
        "limits": LIMITS,
        "toolchain": Toolchain(compiler="gcc"),
        "driver": Driver(library="/usr/lib/libcuda.so.1"),
        "nvml": Nvml(driver_version=version, gpus=(gpu(),)),
        "torch": torch and TorchBuild(version=torch, cuda=cuda, architectures=names),
        "cudnn": cudnn and Cudnn(compiled=cudnn, loaded=cudnn),
        "devices": (device,) if cc else (),
    }
    trials = dict.fromkeys(("torch", "numpy", "workers", "fork") if torch else (), PASSED) | facts.pop("trials", {})
    return Environment(**{**sound, **facts}, trials=trials)


def gpu(index=0, **readings):
    return Gpu(index=index, name="Test GPU", uuid=f"GPU-{index}", **readings)


def ran(*results, trial=PASSED, device="cuda:0"):
    return (Convolution(device=device, trial=trial, results=results),)


def failed(detail, *results):
    return ran(*results, trial=Trial("failed", detail))


@functools.cache
def _checks():
    return [check for check in discover().checks.values() if ".environment." in check.function.__module__]


def judgements(environment, dataset=None):
    judge = Judge(dataset, [environment])
    judged = [judge.run(check, {}) for check in _checks()]
    assert [judgement.crash for judgement in judged if judgement.crash] == []
    return judged


def verdicts(environment, dataset=None):
    """The severity of each check that found something."""
    return {f.check: str(f.severity) for judgement in judgements(environment, dataset) for f in judgement.findings}


def words(environment, dataset=None):
    found = (finding for judgement in judgements(environment, dataset) for finding in judgement.findings)
    return " ".join(f"{finding.message} {finding.fix}" for finding in found)


def gaps(environment):
    return {(why, topic) for judgement in judgements(environment) for why, topic in judgement.skips if topic}
