"""A policy for one of nnU-Net's commands, without the checks and files that have no bearing on it."""

from collections.abc import Callable
from dataclasses import dataclass, fields

from preflight.policy.gate import Gate

_CUDA_CHECKS = ("cuda-", "cudnn-", "gpu-", "torch-build", "torch-compile")


@dataclass(kw_only=True)
class _NarrowGate(Gate):
    """What it leaves out is no gap in the verdict."""

    reads: Callable[[str], bool]
    unneeded: tuple[str, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._chosen = [check for check in self._chosen if not check.id.startswith(self.unneeded)]

    def excludes(self, path: str) -> bool:
        return not self.reads(path) or super().excludes(path)


def narrowed(gate: Gate, device: str, reads: Callable[[str], bool], unneeded: tuple[str, ...] = ()) -> Gate:
    """`unneeded` are the beginnings of check ids."""
    inherited = {field.name: getattr(gate, field.name) for field in fields(gate)}
    return _NarrowGate(**inherited, reads=reads, unneeded=unneeded + (() if device == "cuda" else _CUDA_CHECKS))
