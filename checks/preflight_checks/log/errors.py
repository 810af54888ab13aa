"""The first error of a log, and what the others have to do with it."""

from collections.abc import Iterator

from preflight import Finding, LogEvent, Severity, TrainingLog, environment_check

_UNKNOWN_FIX = "Start at the last line of your own code in the traceback, and check the values that it passes on."
_UNKNOWN_CONFIRM = "`preflight scan DATASET` and `preflight loader FILE.py:NAME` rule out the data and the machine."


def _quote(event: LogEvent) -> str:
    return f"line {event.line:,}{f' ({event.count:,} times)' * (event.count > 1)}: {event.text}"


def _fix(event: LogEvent, log: TrainingLog) -> str:
    confirm = event.confirm
    if log.conv_shape and (event.symptom or "").startswith(("cudnn", "gpu", "illegal")):
        confirm = f"preflight env --conv-shape {log.conv_shape}"
    if confirm:
        return f"{event.fix or _UNKNOWN_FIX}\nTo confirm: {confirm}"
    return event.fix or f"{_UNKNOWN_FIX}\n{_UNKNOWN_CONFIRM}"


@environment_check("log-cause", subject=TrainingLog)
def cause(log: TrainingLog) -> Iterator[Finding]:
    """The log shows no failure.

    Where it does, the earliest real cause is named. The last error of a log is rarely the cause: "One or more
    background workers are no longer alive" follows from anything that ends a worker.

    Fix: Apply the remedy in the finding, and run the command that it gives to confirm the cause.
    """
    for event in log.failures()[:1]:
        meaning = event.meaning or "the first error is an exception that preflight does not know"
        lines = [meaning, _quote(event)]
        if event.own_frame:
            lines.append(f"in your code at {event.own_frame}" + f": {event.own_source}" * bool(event.own_source))
        if event.where and event.where != event.own_frame:
            lines.append(f"raised at {event.where}")
        if not event.settled:
            lines.append("the log does not settle the cause")
        fix = _fix(event, log)
        if log.conv_shape and log.conv_shape not in fix:
            fix += f"\nTo repeat the convolution that failed: preflight env --conv-shape {log.conv_shape}"
        yield Finding("\n".join(lines), *event.files, fix=fix)


@environment_check("log-other-error", subject=TrainingLog, severity=Severity.WARNING)
def other_error(log: TrainingLog) -> Iterator[Finding]:
    """The log shows no further error with a cause of its own.

    This covers a second fault after the first, and an error that the run recovered from, perhaps by skipping a sample.

    Fix: Fix the first error, then see whether this one remains.
    """
    for event in log.failures()[1:]:
        if event.stands_alone:
            yield Finding(f"also, {event.meaning}\n{_quote(event)}", *event.files, fix=_fix(event, log))
    for event in log.events:
        if event.survived and event.role == "cause":
            message = f"the run went on to finish after this error\n{_quote(event)}"
            yield Finding(message, *event.files, fix=_fix(event, log))


@environment_check("log-consequence", subject=TrainingLog, severity=Severity.INFO)
def consequence(log: TrainingLog) -> Iterator[Finding]:
    """No error in the log merely follows from another.

    Those that do are listed so that nobody searches for them: they go away with the first cause.

    Fix: Fix the first error.
    """
    failures = log.failures()
    for event in failures[1:]:
        if not event.stands_alone:
            certainty = "only follows" if event.role == "consequence" else "probably follows"
            yield Finding(f"{certainty} from line {failures[0].line:,}\n{_quote(event)}")


@environment_check("log-hint", subject=TrainingLog, severity=Severity.INFO)
def hint(log: TrainingLog) -> Iterator[Finding]:
    """The log holds no warning that is known to come before a failure.

    Such a warning is no failure, but may explain one that the log does not settle.

    Fix: See the finding.
    """
    for event in log.events:
        if event.role == "hint":
            yield Finding(f"{event.meaning}\n{_quote(event)}", *event.files, fix=_fix(event, log))
