"""The commands under `preflight nnunet`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from preflight.cli.flags import PolicyFlags, PythonFlag, ReadFlags, ReportFlags, with_groups
from preflight.cli.help import ByTopic, CommandsByTopic
from preflight.model.errors import UsageError

if TYPE_CHECKING:
    from preflight.model.report import Outcome
    from preflight.nnunet.arguments import Checker
    from preflight.nnunet.installation import Installation

_THEIRS = "nnunet.arguments"
_SHARED_FLAGS: dict[str | None, tuple[str, ...]] = {"plan": ("--verbose",), "predict": ("--verbose", "-o")}
"""Those that both programs have, and that stay nnU-Net's."""


class _PassingThrough(ByTopic):
    """Takes preflight's flags by their whole spelling, and leaves all else to nnU-Net.

    Typer's parser would find -o and -v inside -overwrite_target_spacing.
    """

    def spelling(self, flags: str) -> str:
        return ", ".join(flag for flag in flags.split(", ") if flag not in _SHARED_FLAGS.get(self.name, ()))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options: list[Any] = self.get_params(ctx)
        takes_value = {name: not p.is_flag for p in options for name in (*p.opts, *p.secondary_opts)}
        ours: list[str] = []
        theirs: list[str] = []
        words = iter(args)
        for word in words:
            name, equals, _ = word.partition("=")
            if word == "--":
                theirs.extend(words)
            elif name not in takes_value or name in _SHARED_FLAGS.get(self.name, ()):
                theirs.append(word)
            else:
                ours.append(word)
                if takes_value[name] and not equals and (value := next(words, None)) is not None:
                    ours.append(value)
        ctx.meta[_THEIRS] = theirs
        return super().parse_args(ctx, ours)


def nnunet_group() -> typer.Typer:
    """Check before nnU-Net plans, trains and predicts."""
    group = typer.Typer(cls=CommandsByTopic, help=nnunet_group.__doc__, no_args_is_help=True)
    for command, usage in (
        (plan, "-d ID [ID ...]"),
        (train, "DATASET CONFIGURATION FOLD"),
        (predict, "-i INPUT -o OUTPUT -d DATASET -c CONFIGURATION"),
    ):
        group.command(cls=_PassingThrough, options_metavar=f"{usage} [nnU-Net's flags] [OPTIONS]")(with_groups(command))
    group.command("install-hook")(install_hook)
    group.command("uninstall-hook")(uninstall_hook)
    return group


def plan(
    context: typer.Context,
    *,
    no_env: Annotated[bool, typer.Option("--no-env", help="Leave out this machine's memory and disk.")] = False,
    python: PythonFlag = None,
    reading: ReadFlags,
    policy: PolicyFlags,
    reporting: ReportFlags,
) -> None:
    """Scan the raw datasets, then run nnUNetv2_plan_and_preprocess.

    Every flag that is not listed here goes to nnU-Net as it was typed, and so does --verbose.
    """
    from preflight.nnunet import planning
    from preflight.nnunet.arguments import Checker, plan_call
    from preflight.nnunet.installation import PLAN, find_nnunet, run_command

    arguments = context.meta[_THEIRS]
    nnunet = find_nnunet(python, readers=True)
    call = plan_call(arguments, nnunet.flags(PLAN))
    if policy.write_baseline and len(call.datasets) > 1:
        raise UsageError("a baseline holds the findings of one dataset; give -d one id with --write-baseline")
    checker = Checker(policy.gate, reading.options(), nnunet.python, not no_env, nnunet.installed)
    results, statuses = [], []
    for checked in planning.check_datasets([str(number) for number in call.datasets], call, checker):
        results.append(checked)
        own = _for_dataset(reporting, checked.outcome.report.summary.name) if len(call.datasets) > 1 else reporting
        statuses.append(own.publish(checked.outcome))
    if any(statuses):
        raise typer.Exit(min(filter(None, statuses)))
    with planning.recording(results):
        status = run_command(nnunet.command_line(PLAN, arguments), keep_stdout_clean=reporting.format != "text")
    raise typer.Exit(status)


def _for_dataset(reporting: ReportFlags, name: str) -> ReportFlags:
    """One dataset's report must not overwrite another's."""
    return replace(reporting, output=[path.with_stem(f"{path.stem}-{name}") for path in reporting.output or ()])


def train(
    context: typer.Context,
    *,
    check_only: Annotated[bool, typer.Option("--check-only", help="Check, and do not train.")] = False,
    no_env: Annotated[
        bool, typer.Option("--no-env", help="Check the files alone, with no rehearsal, as on a login node.")
    ] = False,
    no_rehearsal: Annotated[bool, typer.Option("--no-rehearsal", help="Do not try a training step first.")] = False,
    rehearsal_timeout: Annotated[
        float, typer.Option(min=0.001, metavar="SECONDS", help="Give the rehearsal up as not checked after this long.")
    ] = 600,
    python: PythonFlag = None,
    reading: ReadFlags,
    policy: PolicyFlags,
    reporting: ReportFlags,
) -> None:
    """Check the preprocessed data and this machine, rehearse, then run nnUNetv2_train.

    Every flag that is not listed here goes to nnU-Net as it was typed.
    """
    from preflight.nnunet.arguments import train_call
    from preflight.nnunet.installation import TRAIN
    from preflight.nnunet.training import check_training

    nnunet, checker = _checker(python, policy, reading, check_only=check_only, no_env=no_env)
    call = train_call(context.meta[_THEIRS], nnunet.flags(TRAIN) if nnunet else None)
    outcome = check_training(call, checker, None if no_rehearsal else rehearsal_timeout)
    _hand_over(outcome, reporting, nnunet.command_line(TRAIN, call.arguments) if nnunet and not check_only else None)


def predict(
    context: typer.Context,
    *,
    check_only: Annotated[bool, typer.Option("--check-only", help="Check, and do not predict.")] = False,
    no_env: Annotated[bool, typer.Option("--no-env", help="Check the files alone, as on a login node.")] = False,
    python: PythonFlag = None,
    reading: ReadFlags,
    policy: PolicyFlags,
    reporting: ReportFlags,
) -> None:
    """Check the model, its input and this machine, then run nnUNetv2_predict.

    Every flag that is not listed here goes to nnU-Net as it was typed, and so do -o and --verbose.
    """
    from preflight.nnunet.arguments import predict_call
    from preflight.nnunet.installation import PREDICT
    from preflight.nnunet.prediction import check_prediction

    nnunet, checker = _checker(python, policy, reading, check_only=check_only, no_env=no_env)
    call = predict_call(context.meta[_THEIRS], nnunet.flags(PREDICT) if nnunet else None)
    outcome = check_prediction(call, checker)
    _hand_over(
        outcome, reporting, nnunet.command_line(PREDICT, context.meta[_THEIRS]) if nnunet and not check_only else None
    )


def _checker(
    python: str | None, policy: PolicyFlags, reading: ReadFlags, *, check_only: bool, no_env: bool
) -> tuple["Installation | None", "Checker"]:
    """The files alone can be checked where nnU-Net is not installed."""
    from preflight.nnunet.arguments import Checker
    from preflight.nnunet.installation import ask_nnunet, find_nnunet
    from preflight.scanning.options import training_python

    interpreter = training_python(python)
    nnunet = ask_nnunet(interpreter) if check_only and no_env else find_nnunet(python)
    return nnunet, Checker(
        policy.gate, reading.options(), interpreter, not no_env, nnunet.installed if nnunet else None
    )


def _hand_over(outcome: "Outcome", reporting: ReportFlags, command: list[str] | None) -> NoReturn:
    from preflight.nnunet.installation import become_command

    status = reporting.publish(outcome)
    if command and status == 0:
        status = become_command(command, keep_stdout_clean=reporting.format != "text")
    raise typer.Exit(status)


def install_hook(python: PythonFlag = None) -> None:
    """Let nnU-Net's own planning command scan first.

    Afterwards, add -fpe PreflightFingerprintExtractor to nnUNetv2_plan_and_preprocess.
    """
    from preflight.nnunet import installation

    print(f"Installed {installation.install_hook(installation.find_nnunet(python))}")
    print("Use it with: nnUNetv2_plan_and_preprocess -d ID -fpe PreflightFingerprintExtractor")


def uninstall_hook(python: PythonFlag = None) -> None:
    """Take the hook out of nnU-Net."""
    from preflight.nnunet import installation

    removed = installation.uninstall_hook(installation.find_nnunet(python))
    print(f"Removed {removed}" if removed else "The hook is not installed.")
