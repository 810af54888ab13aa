"""Validate what a caller asks for. The commands and `preflight.scan` both come through here, so that they agree.

Messages name the flags, which the arguments of `preflight.scan` are named after.
"""

import math
import os
import re
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from preflight.model.check import Check
from preflight.model.dataset_settings import DatasetSettings
from preflight.model.errors import UsageError, did_you_mean
from preflight.model.plugin import Format
from preflight.plugins.registry import Part
from preflight.policy.choices import Choices, open_gate
from preflight.policy.gate import Gate

if TYPE_CHECKING:
    from preflight.environment.gather import ProbeOptions

AnyPath = str | os.PathLike[str]

_PATH_KEYS = ("images", "labels", "splits", "base-dir")
_FORMS = {
    "classes": "a count (3), values (0,1,4) or names (liver=1,tumour=2)",
    "label-kind": "classes, instances, soft, classification or none",
    "shape": "a length or * for each axis, such as 512,512,*",
    "rank": "a whole number",
    "patch-size": "a length for each axis, such as 96,96,96",
}


def as_path(path: AnyPath) -> Path:
    """An empty path, as from a variable that is not set, must not stand for the working directory."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"{path!r} is not a path")
    if not os.fspath(path):
        raise UsageError("the path is empty")
    return Path(_expand_home(path))


def policy_choices(
    *,
    config: AnyPath | bool | None,
    select: Sequence[str] | None,
    ignore: Sequence[str] | None,
    exclude: Sequence[AnyPath] | None,
    plugins: Sequence[AnyPath | Part] | None,
    baseline: AnyPath | None,
    strict: bool | None,
    write_baseline: AnyPath | None = None,
) -> Choices:
    return Choices(
        config=config is not False if isinstance(config, bool | None) else as_path(config),
        select=_listed(select),
        ignore=_listed(ignore),
        exclude=[_expand_home(pattern) for pattern in _listed(exclude)],
        plugins=[_plugin(plugin) for plugin in _listed(plugins)],
        baseline=as_path(baseline) if baseline else None,
        write_baseline=None if write_baseline is None else as_path(write_baseline),
        strict=strict,
    )


def gate_for(target: Path | None, choices: Choices, say: Callable[[str], None]) -> Gate:
    """A config that was found, and not named, can change the verdict, so `say` gets its name."""
    gate = open_gate(target, choices)
    if gate.config:
        say(f"using the config {gate.config}")
    return gate


def worker_count(workers: int | None) -> int | None:
    if workers is not None and not (hasattr(workers, "__index__") and workers >= 1):
        raise UsageError(f"--workers must be a whole number of at least 1, not {workers!r}")
    return None if workers is None else int(workers)


def probe_options(
    python: AnyPath | None = None,
    require_gpu: bool = False,
    conv_shape: Sequence[str] | None = None,
    soak: float | None = None,
    gpu_jobs: int | None = None,
    env_timeout: int | None = None,
    *,
    remote: bool = False,
) -> "ProbeOptions":
    """With `remote` the probes run on a cluster, whose interpreter need not exist here."""
    from preflight.environment.gather import USUAL_TIMEOUT, ProbeOptions
    from preflight.environment.steps import parse_conv_shape

    if gpu_jobs and not soak:
        raise UsageError("--gpu-jobs needs --soak SECONDS")
    if soak and not math.isfinite(soak):
        raise UsageError("--soak takes a finite number of seconds")
    shapes = tuple(conv_shape or ())
    for shape in shapes:  # so that a typing error stops the run before it starts
        parse_conv_shape(shape)
    interpreter = training_python(python, remote=remote)
    return ProbeOptions(interpreter, require_gpu, shapes, soak or 0, gpu_jobs or 1, env_timeout or USUAL_TIMEOUT)


def training_python(named: AnyPath | None, *, remote: bool = False) -> str:
    """The interpreter that probes run in: the one named, else our own if it has torch, else the active one."""
    if named:
        path = _expand_home(named)
        if found := shutil.which(path) or _interpreter_in(path):
            return os.path.abspath(found)  # not resolved: a virtual environment's interpreter is a link out of it
        if remote:
            return path
        raise UsageError(f"--python {os.fspath(named)}: there is no such interpreter")
    if sys.modules.get("torch") or find_spec("torch"):
        return sys.executable
    active = (_interpreter_in(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name))
    return next(filter(None, active), sys.executable)


def dataset_settings(given: Mapping[str, Any], configured: DatasetSettings) -> DatasetSettings:
    """Lay keys of the [dataset] table over the configured ones. A value is a flag's text, or as in the table."""
    if not isinstance(given, Mapping):
        raise UsageError(f"dataset takes a dict of [dataset] keys, not {given!r}")
    types = {field.encode_name: field.type for field in msgspec.structs.fields(DatasetSettings)}
    values = {}
    for name, value in given.items():
        key = str(name).replace("_", "-")
        if key not in types:
            raise UsageError(f"there is no key 'dataset.{key}'.{did_you_mean(key.lower(), types)}")
        try:
            plain = _parsed(key, msgspec.to_builtins(value, enc_hook=str))
            values[key.replace("-", "_")] = msgspec.convert(plain, types[key])
        except (msgspec.ValidationError, TypeError):
            raise UsageError(f"--{key} cannot be {value!r}; it takes {_FORMS.get(key, 'text')}") from None
    if values.get("images"):
        values.setdefault("layout", None)  # the patterns are the layout now
    return DatasetSettings(**{**msgspec.structs.asdict(configured), **values})


def _parsed(key: str, value: Any) -> Any:
    if key in _PATH_KEYS and isinstance(value, list | tuple):
        return [_parsed(key, item) for item in value]
    if not isinstance(value, str):
        return value
    if key in ("shape", "patch-size"):
        return [_number(size) for size in re.split(r"[,x]", value.strip("()[] "))]
    if key == "classes" and "=" in value:
        return {name.strip(): _number(text) for name, _, text in (item.partition("=") for item in value.split(","))}
    if key == "classes":
        return [_number(text) for text in value.split(",")] if "," in value else _number(value)
    return _expand_home(value) if key in _PATH_KEYS else value


def _number(text: str) -> int | str:
    return int(text) if re.fullmatch(r"\s*-?[0-9]{1,18}\s*", text) else text.strip()


def _expand_home(path: AnyPath) -> str:
    """No shell expands ~ in a script's text, in quotes or in --flag=~/x."""
    expanded = os.path.expanduser(path)
    return os.fspath(path) if expanded == os.fspath(path) or os.path.lexists(path) else expanded


def _interpreter_in(folder: str) -> str | None:
    places = (os.path.join(folder, place) for place in ("bin/python", "Scripts/python.exe", "python.exe"))
    return next(filter(os.path.isfile, places), None)


def _listed(values: Sequence[object] | None) -> list[Any]:
    """One value where a list is expected must not be taken for its letters."""
    return [values] if isinstance(values, str | os.PathLike | Part) else list(values or ())


def _plugin(plugin: AnyPath | Part) -> Path | Part:
    if isinstance(plugin, Format) or (isinstance(plugin, Check) and plugin.voxels):
        raise UsageError("formats and voxel checks run in workers, which need them in a file: pass that file's path")
    if isinstance(plugin, Part):
        return plugin
    if not isinstance(plugin, str | os.PathLike):
        raise UsageError(f"{plugin!r} is neither a path nor a check; is a decorator such as @case_check missing?")
    return as_path(plugin)
