from typing import Annotated

import typer
from typer import Argument, Option

from preflight.cli.groups import with_groups
from preflight.cli.policy_flags import PolicyFlags
from preflight.cli.probe_flags import PythonFlag, training_python
from preflight.cli.report_flags import ReportFlags


def register(app: typer.Typer) -> None:
    app.command("loader")(with_groups(loader))


def loader(
    target: Annotated[
        str,
        Argument(metavar="FILE:NAME", help="A Dataset, a DataLoader, an iterable, or a function that returns one."),
    ],
    arguments: Annotated[
        list[str] | None, Argument(metavar="[-- ARGUMENTS]", help="For the script's own parser.", show_default=False)
    ] = None,
    *,
    timeout: Annotated[float, Option(metavar="SECONDS", help="The time that one sample may take.")] = 120,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Visit only the first N samples.")] = None,
    epochs: Annotated[int, Option(min=1, metavar="N", help="Visit each sample N times, with other seeds.")] = 1,
    workers: Annotated[
        int | None, Option(min=0, metavar="N", help="Load with this many workers. [default: the loader's own]")
    ] = None,
    classes: Annotated[
        str | None, Option(metavar="N|LIST", help="The label values: 4 for 0 to 3, or a list such as 0,1,2,255.")
    ] = None,
    label_key: Annotated[
        list[str] | None, Option(metavar="KEY", help="The key or position of the label in a sample. Repeatable.")
    ] = None,
    tune: Annotated[bool, Option("--tune", help="Find the smallest number of workers that is fast.")] = False,
    python: PythonFlag = None,
    policy: PolicyFlags,
    reporting: ReportFlags,
) -> None:
    """Load every sample of your own dataset, and name those that fail.

    FILE:NAME is train.py:dataset or package.module:name. This runs your code, in the training interpreter.
    """
    from preflight.loader.command import check_loader
    from preflight.loader.options import LoaderOptions, Target, parse_classes
    from preflight.model.errors import UsageError

    if not 0 < timeout <= 1e6:
        raise UsageError("--timeout takes a number of seconds above 0 and up to 1000000")
    if label_key and not classes:
        raise UsageError("--label-key needs --classes")
    options = LoaderOptions(
        Target.parse(target),
        training_python(python),
        tuple(arguments or ()),
        timeout=timeout,
        limit=limit,
        epochs=epochs,
        workers=workers,
        classes=None if classes is None else parse_classes(classes),
        label_keys=tuple(label_key or ()),
        tune=tune,
    )
    raise typer.Exit(reporting.publish(check_loader(options, policy.gate())))
