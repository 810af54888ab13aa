"""--help by topic, with the common flags and commands first."""

import re
from typing import Any

from typer.core import TyperCommand, TyperGroup

_COMMON = "Common options"
_OF_GROUP = {
    "ReportFlags": "Report",
    "DatasetFlags": "Finding images and labels",
    "PolicyFlags": "Choosing checks and accepting findings",
    "ProbeFlags": "The machine",
    "ReadFlags": "Reading files",
}
_FLAGS_OF = {
    _COMMON: ("output", "verbose", "strict", "python", "classes", "exclude"),
    "Finding images and labels": (),
    "Splits and patients": ("splits", "patient", "patient_column", "split_column"),
    "DICOM": ("series", "structures"),
    "What you expect of each image": ("shape", "rank", "dtype", "patch_size"),
}
"""In the order of the page, after which come the other groups. These flags leave the topic of their group."""
_COMMANDS_OF = {
    "Check the data": ("scan", "fix"),
    "Check the training": ("nnunet", "rehearse", "loader", "env", "diagnose"),
    "Get started": ("demo", "init", "checks", "explain"),
}
_BRACKETS = re.compile(r"^\{(.*)\}$|^\[(\[.*\])\](?:\.\.\.)?$")
_RANGE = re.compile(r"(?:; )?(?:[\d.]+<=?)?x[<>]=?[\d.]+(?=\]$)")


class ByTopic(TyperCommand):
    """A command's own flags are its common ones. `with_groups` says which come from a shared group."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Without the brackets that typer puts around an argument's own spelling."""
        return [_BRACKETS.sub(r"\1\2", piece) for piece in super().collect_usage_pieces(ctx)]

    def spelling(self, flags: str) -> str:
        """The names under which the page lists an option."""
        return flags

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, str] = getattr(self.callback, "groups", {})
        moved = {name: topic for topic, names in _FLAGS_OF.items() for name in names}
        if "DatasetFlags" not in groups.values():
            del moved["exclude"]
        topics: dict[str, list[tuple[str, str]]] = {t: [] for t in ("Arguments", *_FLAGS_OF, *_OF_GROUP.values())}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                name, topic = parameter.name or "", _COMMON
                if parameter.param_type_name == "argument":
                    topic = "Arguments"
                elif name in groups:
                    topic = moved.get(name) or _OF_GROUP.get(groups[name], _COMMON)
                topics[topic].append(_tidy(self.spelling(record[0]), record[1]))
        # Where no data is scanned, the machine is the subject.
        if "DatasetFlags" not in groups.values() and topics["The machine"]:
            topics[_COMMON][:0] = topics.pop("The machine")
        for topic, records in topics.items():
            if records:
                with formatter.section(topic):
                    formatter.write_dl(records, col_max=26)


class CommandsByTopic(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        left = dict(self.commands)
        for topic, names in (*_COMMANDS_OF.items(), ("Commands", tuple(left))):
            if rows := [(name, _first_sentence(left.pop(name).help or "")) for name in names if name in left]:
                with formatter.section(topic):
                    formatter.write_dl(rows)


def _tidy(flag: str, text: str) -> tuple[str, str]:
    """Without typer's notes on types and ranges, which the error for a wrong value gives."""
    text = _RANGE.sub("", text).removesuffix("[]").removesuffix("[required]")
    return re.sub(r" <\S+>$", "", flag), text.rstrip().replace("  [", " [")


def _first_sentence(doc: str) -> str:
    return " ".join(doc.partition("\n\n")[0].split())
