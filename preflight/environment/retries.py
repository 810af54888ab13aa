"""Find out what makes a failed step pass: first among the user's own settings, then among the known remedies."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence

from preflight.environment.steps import StepRules
from preflight.processes.remedy import Remedy, set_variable

Passes = Callable[[Remedy], bool]

# Some only describe the installation. Others choose the GPU, and without them a probe could land on another job's.
_LEFT_ALONE = re.compile(r".*_(VERSION|HOME|NUM_THREADS|VISIBLE_DEVICES|DEVICE_ORDER)|CUDA_MPS_.*")


def try_own_settings(rules: StepRules, failure: str, passes: Passes) -> Iterator[tuple[Remedy, bool]]:
    """Each change that says something, with whether it worked. They end at the first that did."""
    if not rules.variables:
        return
    names = sorted(name for name in os.environ if re.fullmatch(rules.variables, name))
    names = [name for name in names if not _LEFT_ALONE.fullmatch(name)]
    quoted = [name for name in names if name in failure or _is_path_in(os.environ[name], failure)]
    for remedy in (*_higher_limit(), *_each_gpu_once(), *([_unset(quoted)] if quoted else [])):
        worked = passes(remedy)
        yield remedy, worked
        if worked:
            return
    if names != quoted:
        worked = passes(_unset(names))
        yield _unset(narrow(names, lambda some: passes(_unset(some))) if worked else names), worked


def narrow(names: list[str], passes: Callable[[list[str]], bool], also: Sequence[str] = ()) -> list[str]:
    """The few of `names` that it takes to pass, given that all of them do together with `also`."""
    if len(names) == 1:
        return names
    first, second = names[: len(names) // 2], names[len(names) // 2 :]
    for half in (first, second):
        if passes([*also, *half]):
            return narrow(half, passes, also)
    needed = narrow(first, passes, [*also, *second])
    return needed + narrow(second, passes, [*also, *needed])


def _unset(names: Sequence[str]) -> Remedy:
    listed = " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
    return Remedy(f"{listed} unset", dict.fromkeys(names))


def _is_path_in(value: str, failure: str) -> bool:
    return len(value) > 1 and os.path.isabs(value) and value.rstrip("/") in failure


def _higher_limit() -> list[Remedy]:
    """As far as users can raise it themselves."""
    if sys.platform == "linux":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_AS)
        if soft != hard:
            most = "unlimited" if hard == resource.RLIM_INFINITY else hard // 1024
            return [Remedy(f"`ulimit -v {most}`", request={"address_space": hard})]
    return []


def _each_gpu_once() -> Iterator[Remedy]:
    entries = [entry.strip() for entry in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")]
    if len(set(entries)) < len(entries):
        yield set_variable("CUDA_VISIBLE_DEVICES", ",".join(dict.fromkeys(entries)))
