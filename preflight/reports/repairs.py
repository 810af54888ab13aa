"""What the text report says about `preflight fix`: what it can do, would do and did."""

from collections.abc import Iterable, Iterator, Sequence

from preflight.model import shell
from preflight.model.repairable import advice, level_of
from preflight.model.repairs import Repair
from preflight.model.report import Change, Outcome, Step
from preflight.reports import Style
from preflight.reports.escaping import clipped, plain
from preflight.reports.wording import count

_SHOWN = 5
_LONGEST_LIST = 80


def offer(outcome: Outcome) -> Iterator[str]:
    """The lines above the verdict."""
    levels = [(finding.check, level_of(finding.repairs)) for finding in outcome.report.findings if finding.repairs]
    judged = [check for check, level in levels if level == "judged"]
    safe = [check for check, level in levels if level != "judged"]
    accept = f"--accept {','.join(dict.fromkeys(judged))}"
    if outcome.fix_arguments is None:
        if judged and outcome.report.command == "fix":
            yield f"{count(len(judged), 'more finding')} can be repaired once you have looked: add {accept}"
    elif safe:
        checks = clipped(", ".join(dict.fromkeys(safe)), _LONGEST_LIST)
        command = fix_command(outcome.fix_arguments)
        yield f"{count(len(safe), 'finding')} ({checks}) can be repaired in a copy: {command}"
        if judged:
            yield f"{len(judged):,} more once you have looked at {'them' if judged[1:] else 'it'}: add {accept}"
    elif judged:
        command = f"{fix_command(outcome.fix_arguments)} {accept}"
        yield f"{count(len(judged), 'finding')} can be repaired in a copy, once you have looked: {command}"


def made(changes: Sequence[Change], style: Style) -> Iterator[str]:
    for check in dict.fromkeys(change.check for change in changes):
        own = {(change.path, change.what): None for change in changes if change.check == check}
        files = count(len({path for path, _ in own}), "file")
        yield f"{style.paint('repaired', 'pass')}  {style.paint(check, 'strong')}  {files}"
        yield from _few([f"{path}  {what}" for path, what in own], style)


def planned(outcome: Outcome, steps: Sequence[Step], style: Style) -> Iterator[Iterable[str]]:
    """The blocks that stand in place of the findings."""
    groups: dict[tuple[bool, str], list[Step]] = {}
    for step in sorted(steps, key=lambda step: not step.wanted):
        groups.setdefault((step.wanted, step.check), []).append(step)
    for (wanted, check), own in groups.items():
        label = style.paint("repair", "pass") if wanted else style.paint("judged", "warning")
        title = f"{label}  {style.paint(check, 'strong')}{'' if wanted else f'  only with --accept {check}'}"
        yield [title, *_few([line for step in own for line in _by_file(step.repairs)], style)]
    left = [f for f in outcome.report.findings if f.severity != "info" and not f.repairs]
    if left:
        lines = [f"{f.files[0] if f.files else f.case or ''}  {f.check}: {f.message}".strip() for f in left]
        yield [f"{style.paint('no repair', 'error')}  {count(len(left), 'finding')}", *_few(lines, style)]
    if not steps:
        yield ["There is nothing that preflight can repair."]
    elif outcome.fix_arguments:
        yield [f"Nothing was written. For a repaired copy, run: {fix_command(outcome.fix_arguments)}"]


def _by_file(repairs: Sequence[Repair]) -> list[str]:
    by_path: dict[str, list[Repair]] = {}
    for repair in repairs:
        by_path.setdefault(repair.path if repair.key is None else f"{repair.path}:{repair.key}", []).append(repair)
    return [f"{path}  {advice(own)}".strip() for path, own in by_path.items()]


def _few(lines: Sequence[str], style: Style) -> Iterator[str]:
    shown = lines if style.verbose else lines[:_SHOWN]
    yield from (f"  {plain(line)}" for line in shown)
    if len(shown) < len(lines):
        yield style.paint(f"  ... {len(lines) - len(shown):,} more (--verbose lists them)", "faint")


def fix_command(arguments: Sequence[str]) -> str:
    return plain(shell.join(["preflight", "fix", *arguments]))
