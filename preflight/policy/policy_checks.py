"""The checks on the policy itself. They judge what the gate did with every other check's findings."""

from collections.abc import Iterator
from dataclasses import dataclass

from preflight.model.check import environment_check
from preflight.model.finding import Finding, Severity, Skip
from preflight.policy.acceptance import UnusedWaiver
from preflight.policy.baseline import Key


@dataclass(frozen=True)
class PolicyUse:
    unused_waivers: list[UnusedWaiver] | None
    """None where there are no waivers."""
    stale_entries: list[Key] | None
    """None where there is no baseline."""
    nothing_ran: bool
    nothing_read: bool


@environment_check("policy-unused-waiver", severity=Severity.INFO, subject=PolicyUse)
def unused_waiver(use: PolicyUse) -> Iterator[Finding]:
    """Every waiver still covers a finding.

    A waiver that covers nothing has a mistyped path or has outlived its fault, and would hide that fault if it came
    back. It is judged only in a run that includes its checks.

    Fix: Remove the waiver from the config, or correct its path, which is relative to the dataset.
    """
    if use.unused_waivers is None:
        raise Skip("no waivers")
    for waiver, hint in use.unused_waivers:
        place = f" on {', '.join(waiver.path)}" if waiver.path else ""
        message = f"unused waiver: no finding of {waiver.check}{place}, which was waived because: {waiver.reason}"
        yield Finding(f"{message}\n{hint}" if hint else message)


@environment_check("policy-stale-baseline", severity=Severity.INFO, subject=PolicyUse)
def stale_baseline(use: PolicyUse) -> Iterator[Finding]:
    """Every entry of the baseline still matches a finding.

    An entry that has outlived its fault would hide that fault if it came back. It is judged only in a run that
    includes its check.

    Fix: Once the run shows no new finding, repeat it with --write-baseline FILE.
    """
    if use.stale_entries is None:
        raise Skip("no baseline")
    for entry in use.stale_entries:
        yield Finding(
            f"stale baseline entry: a finding of {entry.check} that it accepts is gone",
            *entry.files,
            case=entry.case or None,
        )


@environment_check("policy-nothing-checked", subject=PolicyUse)
def nothing_checked(use: PolicyUse) -> Iterator[Finding]:
    """A run that passes under a policy has read some data and run some check.

    Ignoring, excluding or waiving enough would let an empty folder, or one of Git LFS pointers, pass. So this check
    cannot be ignored, waived, recorded in a baseline or given another severity.

    Fix: Run with --no-config and without --select, --ignore, --exclude and --baseline to see what the policy hides.
    """
    if use.nothing_read:
        yield Finding("no image or label could be read, and the policy hides why; a pass needs at least one")
    elif use.nothing_ran:
        yield Finding("none of the selected checks could run here; a pass needs at least one")
