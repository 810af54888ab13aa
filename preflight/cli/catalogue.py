"""Describe checks to people: the list, the explanation of one, and the reference page."""

import itertools
import json
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from preflight.model.check import FIX_MARK, REQUIRED, Check
from preflight.plugins.options import config_key

WIDTH = 100

_TOPICS = {
    "Files": "file nifti reader",
    "Cases and their names": "pair layout name key setting manifest",
    "Labels": "label class",
    "Shape and geometry": "shape geometry spacing slice",
    "Images": "image channel dtype",
    "Splits and duplicates": "split duplicate",
    "Stacks of samples": "stack",
    "DICOM": "dicom",
    "Against another dataset (--against)": "drift reference",
    "nnU-Net: dataset.json and sidecars": "declaration sidecar",
    "nnU-Net: planning, training and predicting": "nnunet preprocessed checkpoint predict",
    "The machine: torch and GPUs": "torch cuda cudnn gpu package",
    "The machine: workers, limits, HDF5 and cluster nodes": "workers limit hdf5 node",
    "Your loader and training script": "loader rehearse",
    "Crash logs": "log",
    "Waivers and baselines": "policy",
}
"""The first words of the ids that each holds."""
_LIST_FOOT = "`preflight explain ID` says more on one check, and `preflight checks PREFIX` lists fewer."
_DRAWING = "`preflight scan DATASET -o report.html` draws the overlays."

_PAGE_HEAD = """\
# Checks

<!-- Generated from the checks' docstrings by: preflight checks --format markdown > docs/checks.md -->

`preflight explain ID` prints the same text in a terminal. An **error** means that training will crash or learn from
wrong data, a **warning** that a person should look, and **info** that something is worth knowing. Each check is shown
with its usual severity; one finding may be less or more serious, such as where it rests on a guess.
[Configuration](configuration.md) says how to change a severity, set an option or waive a finding.
"""


class CheckEntry(msgspec.Struct, frozen=True):
    """One check, with its docstring taken apart."""

    id: str
    scope: str
    severity: str
    summary: str
    why: str
    fix: str
    options: dict[str, Any]
    """Each default by its config key; None where there is none."""
    plugin: str | None

    @property
    def topic(self) -> str:
        return self.id.partition("-")[0]


def entry_for(check: Check, plugin: str | None = None) -> CheckEntry:
    first, *others = re.split(r"\n\s*\n", check.doc)
    rest = "\n\n".join([" ".join(first.split()).removeprefix(check.summary), *map(_unwrapped, others)])
    why, *fix = FIX_MARK.split(rest, maxsplit=1)
    options = {config_key(name): _plain(default) for name, default in check.options.items()}
    return CheckEntry(
        check.id, check.scope, str(check.severity), check.summary, why.strip(), "".join(fix).strip(), options, plugin
    )


def listing(entries: Sequence[CheckEntry]) -> str:
    """By topic, with the faults that most datasets have first. A plugin's own prefix is a topic too."""
    title_of = {prefix: title for title, prefixes in _TOPICS.items() for prefix in prefixes.split()}
    topics: dict[str, list[CheckEntry]] = {title: [] for title in _TOPICS}
    for entry in entries:
        topics.setdefault(title_of.get(entry.topic, entry.topic), []).append(entry)
    blocks = []
    for title, own in topics.items():
        if own:
            own.sort(key=lambda entry: _TOPICS.get(title, entry.topic).split().index(entry.topic))
            width = max(len(entry.id) for entry in own)
            lines = (f"  {entry.id:{width}}  {entry.severity:7}  {entry.summary}".rstrip() for entry in own)
            blocks.append("\n".join([f"{title}:", *lines]))
    return "\n\n".join([*blocks, _LIST_FOOT]) + "\n"


def explanation(entry: CheckEntry) -> str:
    """Always the same sections in the same order."""
    fix = f"{entry.fix} {_DRAWING}" if "overlay" in entry.fix else entry.fix
    sections = {
        "What it checks": _wrapped(entry.summary or "Its author does not say."),
        "Why it matters": _wrapped(entry.why or "Its author does not say."),
        "How to fix it": _wrapped(fix or "Each finding gives its own fix."),
        "Options": "\n".join(_option_lines(entry)) or "None.",
    }
    origin = f", from {entry.plugin}" if entry.plugin else ""
    body = "".join(f"\n{title}\n{textwrap.indent(text, '  ')}\n" for title, text in sections.items())
    return f"{entry.id}  ({entry.severity}{origin})\n{body}"


def reference_page(entries: Sequence[CheckEntry]) -> str:
    topics = {topic: list(group) for topic, group in itertools.groupby(entries, lambda entry: entry.topic)}
    blocks = [_PAGE_HEAD.rstrip(), _wrapped("Topics: " + ", ".join(f"[{t}](#{t})" for t in topics) + ".", 120)]
    for topic, group in topics.items():
        blocks.append(f"## {topic}")
        for entry in group:
            blocks.append(f"### {entry.id}")
            blocks.append(f"**{entry.severity.capitalize()}.** " + _markdown(f"{entry.summary} {entry.why}"))
            if entry.fix:
                blocks.append(f"Fix: {_markdown(entry.fix)}")
            if entry.options:
                blocks.append("\n".join(["```toml", *_option_lines(entry), "```"]))
    return "\n\n".join(blocks) + "\n"


def in_order(entries: Iterable[CheckEntry]) -> list[CheckEntry]:
    return sorted(entries, key=lambda entry: entry.id.split("-"))


def toml_value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml_value(str(key))} = {toml_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str):
        escaped = json.dumps(value.encode(errors="replace").decode(), ensure_ascii=False)
        return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in escaped)
    return str(value).lower()


def _plain(default: Any) -> Any:
    try:
        return None if default is REQUIRED else msgspec.to_builtins(default, enc_hook=str, order="deterministic")
    except TypeError:  # a set whose members have no order
        return str(default)


def _option_lines(entry: CheckEntry) -> list[str]:
    lines = [f"# {key} is not set" if v is None else f"{key} = {toml_value(v)}" for key, v in entry.options.items()]
    return [f"[options.{entry.id}]", *lines] if lines else []


def _is_laid_out(paragraph: str) -> bool:
    """A list or an example, whose line breaks mean something."""
    return bool(re.search(r"^(  |[-*] )", paragraph, re.MULTILINE))


def _unwrapped(paragraph: str) -> str:
    return paragraph if _is_laid_out(paragraph) else " ".join(paragraph.split())


def _wrapped(text: str, width: int = WIDTH) -> str:
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return "\n\n".join(part if _is_laid_out(part) else wrapper.fill(part.strip()) for part in text.split("\n\n"))


def _markdown(text: str) -> str:
    """One line a paragraph. Outside code spans, what Markdown would take for a tag or for emphasis is escaped."""
    return re.sub(r"(`[^`]*`)|([<*]|\b_)", lambda found: found[1] or f"\\{found[2]}", text.strip())
