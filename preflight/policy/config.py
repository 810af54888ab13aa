"""Find and read preflight.toml, or the [tool.preflight] table of pyproject.toml. Neither can load code."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

import msgspec

from preflight.model.dataset_settings import DatasetSettings
from preflight.model.errors import UsageError, did_you_mean
from preflight.model.finding import Severity
from preflight.model.settings import Settings, Waiver
from preflight.policy.saved_text import read_saved_text

CONFIG_NAME = "preflight.toml"
MOST_MIB = 16
# Text that is copied from a browser has no-break spaces. Between quotes they belong to the value.
_NO_BREAK_SPACE = re.compile(r"""("[^"\n]*"|'[^'\n]*')|\xa0""")

Table = dict[str, Any]


def find_config(target: Path | None) -> Path | None:
    """The first of: in the dataset's folder, beside that folder, in the working directory, above it."""
    return next((path for folder in _folders(target) if (path := config_in(folder))), None)


def config_in(folder: Path) -> Path | None:
    if os.path.isfile(folder / CONFIG_NAME):
        return folder / CONFIG_NAME
    project = folder / "pyproject.toml"
    return project if os.path.isfile(project) and _has_our_table(project) else None


def read_config(path: Path) -> Settings:
    text = read_saved_text(path, "config", most_mib=MOST_MIB)
    try:
        settings = _settings(_our_table(_parse(text), path))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except RecursionError:
        raise UsageError(f"{path}: its values are nested too deeply") from None
    if settings.baseline:
        return msgspec.structs.replace(settings, baseline=str(path.parent / settings.baseline.replace("\\", "/")))
    return settings


def _folders(target: Path | None) -> Iterator[Path]:
    if target is not None and os.path.exists(target):
        target = Path(os.path.abspath(target))
        yield from (target, target.parent) if os.path.isdir(target) else (target.parent,)
    try:
        here = Path.cwd()
    except OSError:  # it was deleted
        return
    yield from (here, *here.parents)


def _has_our_table(project: Path) -> bool:
    """Another tool's mistake in pyproject.toml is ours to report only where the file has a table for preflight."""
    try:
        text = read_saved_text(project, "config", most_mib=MOST_MIB)
    except UsageError:
        return False
    try:
        return "preflight" in text and _tool_table(_parse(text)) is not None
    except (UsageError, RecursionError):
        return "tool.preflight" in text


def _parse(text: str) -> Table:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        table: Table = tomllib.loads(_NO_BREAK_SPACE.sub(lambda found: found[1] or " ", text))
    except ValueError as error:  # also an integer too long for Python
        raise UsageError(f"this is not valid TOML: {error}.{_likely_cause(text, str(error))}") from None
    return table


def _likely_cause(text: str, error: str) -> str:
    number = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(number[1]) - 1 if number else -1]
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return " Replace the curly quotes with straight ones."
    if line.startswith("```"):
        return " Remove the Markdown code fence (```)."
    return " Write paths with forward slashes, or between single quotes." if "\\" in line else ""


def _tool_table(document: Table) -> Any:
    tools = document.get("tool")
    return tools.get("preflight") if isinstance(tools, dict) else None


def _our_table(document: Table, path: Path) -> Any:
    if path.name == "pyproject.toml":
        if (table := _tool_table(document)) is None:
            raise UsageError("there is no [tool.preflight] table")
        return table
    pasted = _tool_table(document) if set(document) == {"tool"} else None
    return document if pasted is None else pasted


def _settings(raw: Any) -> Settings:
    if not isinstance(raw, dict):
        raise UsageError("tool.preflight must be a table")
    table = _fitted(_stripped(raw), Settings, "")
    if isinstance(table.get("dataset"), dict):
        table["dataset"] = _fitted(table["dataset"], DatasetSettings, "dataset.")
    if isinstance(table.get("waivers"), dict):
        table["waivers"] = [table["waivers"]]
    if isinstance(table.get("waivers"), list):
        table["waivers"] = [_waiver(entry, number) for number, entry in enumerate(table["waivers"], 1)]
    if isinstance(table.get("severity"), dict):
        table["severity"] = {name: _severity(level, name) for name, level in table["severity"].items()}
    try:
        return msgspec.convert(table, Settings, str_keys=True)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).replace("`object", "`table").partition(" - at ")
        raise UsageError(f"{place.replace('$.', '').replace('`', '')}: {problem}".lstrip(": ")) from None


def _stripped(value: Any) -> Any:
    """Without the stray spaces around keys and values."""
    if isinstance(value, dict):
        return {key.strip(): _stripped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_stripped(item) for item in value]
    return value.strip() if isinstance(value, str) else value


def _fitted(table: Table, struct: type[msgspec.Struct], prefix: str) -> Table:
    """The table with its keys checked, and with a list wherever a lone string stands for one."""
    types = {field.encode_name: field.type for field in msgspec.structs.fields(struct)}
    for key in table:
        if key not in types:
            raise UsageError(f"there is no key {prefix + key!r}.{_hint(key, list(types))}")
    fitted = {key: [value] if _stands_for_list(value, types[key]) else value for key, value in table.items()}
    for key in ("exclude", "path"):
        _refuse_escapes(fitted.get(key), prefix + key)
    _refuse_escapes([fitted.get("baseline")], "baseline")
    return fitted


def _stands_for_list(value: Any, wanted: Any) -> bool:
    choices = (wanted,) if get_origin(wanted) is tuple else get_args(wanted)
    return isinstance(value, str) and str not in choices and any(get_origin(choice) is tuple for choice in choices)


def _hint(key: str, known: list[str]) -> str:
    if key in ("plugin", "plugins"):
        return " A config file cannot load code: pass --plugin FILE, or install the plugin."
    if key in Settings.__struct_encode_fields__:
        return " Move it above the first [table] line."
    if key in DatasetSettings.__struct_encode_fields__:
        return " Move it under [dataset]."
    return did_you_mean(key.lower(), known) or f" The keys are {', '.join(known)}."


def _refuse_escapes(paths: Any, key: str) -> None:
    """In "images\\train", TOML reads a tab; the pattern would match nothing and nobody would know."""
    for path in paths if isinstance(paths, list) else ():
        if isinstance(path, str) and re.search("[\b\t\n\f\r]", path):
            raise UsageError(f"{key}: {path!r} holds a control character. Write paths with forward slashes.")


def _waiver(entry: Any, number: int) -> Any:
    if not isinstance(entry, dict):
        return entry
    waiver = _fitted(entry, Waiver, "waivers.")
    for key in ("check", "reason"):
        if not waiver.get(key):
            raise UsageError(f"waiver {number} has no {key}; each needs a check and a reason")
    if waiver.get("path") == []:
        raise UsageError(f"waiver {number} has an empty path list; leave the key out to waive every finding")
    return waiver


def _severity(level: Any, name: str) -> str:
    word, words = str(level).lower(), [severity.value for severity in Severity]
    if word not in words:
        hint = did_you_mean(word, words) or " To switch a check off, list it under `ignore`."
        raise UsageError(f"severity.{name}: {level!r} is none of {', '.join(words)}.{hint}")
    return word
