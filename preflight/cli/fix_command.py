"""The command that repairs a dataset."""

import dataclasses
from typing import Annotated

import typer
from typer import Argument, Option

from preflight.cli.flags import DatasetFlags, PolicyFlags, ReadFlags, ReportFlags, fix_arguments
from preflight.model.errors import UsageError


def fix(
    dataset: Annotated[
        str,
        Argument(metavar="DATASET", help="A folder, a file, a manifest, or the id or name of an nnU-Net dataset."),
    ],
    destination: Annotated[
        str | None,
        Argument(metavar="[DEST]", help="A new or empty folder for the repaired copy.", show_default=False),
    ] = None,
    *,
    to: Annotated[
        str | None,
        Option(metavar="nnunet", help="Write an nnU-Net v2 raw dataset. DEST is its DatasetNNN_Name folder."),
    ] = None,
    overlaps: Annotated[
        str | None,
        Option(metavar="RULE", help="With --to: which of two structures that overlap wins, the smaller or the later."),
    ] = None,
    accept: Annotated[
        list[str] | None,
        Option(metavar="IDS", help="Also make the repairs of these checks, which need your judgement."),
    ] = None,
    mapping: Annotated[
        list[str] | None, Option("--map", metavar="OLD=NEW", help="Change a label value, as in 4=3. Repeatable.")
    ] = None,
    drop: Annotated[bool, Option("--drop", help="Leave out the cases that still have an error.")] = False,
    link: Annotated[bool, Option("--link", help="Link to unchanged files instead of copying them.")] = False,
    no_env: Annotated[bool, Option("--no-env", hidden=True)] = False,  # so that a scan's command line can be reused
    reading: ReadFlags,
    arranging: DatasetFlags,
    policy: PolicyFlags,
    reporting: ReportFlags,
) -> None:
    """List the repairs for a dataset, or write a repaired copy of it to DEST and scan that.

    DATASET is never changed.
    """
    from preflight.nnunet.folders import resolve_dataset
    from preflight.repair import command
    from preflight.repair.export.command import export
    from preflight.repair.export.conversion import Choices
    from preflight.repair.scanner import Scanner
    from preflight.reports.delivery import complain
    from preflight.scanning import options

    if link and destination is None:
        raise UsageError("--link needs DEST, the folder for the copy")
    if to is not None and to.casefold().replace("-", "") not in ("nnunet", "nnunetv2"):
        raise UsageError(f"--to takes nnunet, not {to!r}")
    if to and destination is None:
        raise UsageError("--to needs DEST, a new folder such as nnUNet_raw/Dataset001_Name")
    if overlaps is not None and (not to or overlaps not in ("smaller", "later")):
        raise UsageError("--overlaps takes smaller or later, and needs --to nnunet")
    target = resolve_dataset(options.as_path(dataset), reading.options().storage())
    gate = policy.gate(target)
    wishes = command.wishes_from(accept or (), mapping or (), gate.registry, drop=drop)
    settings = options.dataset_settings(arranging.given(), gate.settings.dataset)
    with Scanner(gate, reading.options(), settings, target) as scanner:
        if destination is None:
            asked = {"accept": accept, "map": mapping, "drop": drop}
            outcome = command.plan(target, scanner, wishes, complain)
            outcome = dataclasses.replace(outcome, fix_arguments=fix_arguments(dataset, arranging, policy, **asked))
        elif to:
            choices = Choices(link=link, overlaps=overlaps)
            outcome = export(target, options.as_path(destination), scanner, wishes, complain, choices)
        else:
            outcome = command.fix(target, options.as_path(destination), scanner, wishes, complain, link=link)
    raise typer.Exit(reporting.publish(outcome))
