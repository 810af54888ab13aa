"""The groups of flags that commands share. Methods import what they need when they run, so that --help stays quick."""

import dataclasses
import functools
import inspect
import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from preflight.model.errors import UsageError

if TYPE_CHECKING:
    from preflight.model.report import Outcome
    from preflight.policy.choices import Choices
    from preflight.policy.gate import Gate
    from preflight.reading.reader import ReadOptions

NoEnvFlag = Annotated[bool, Option("--no-env", help="Check the data alone.")]
PluginFlag = Annotated[
    list[str] | None,
    Option("--plugin", metavar="FILE", help="Load checks, formats and layouts from a Python file. Repeatable."),
]
PythonFlag = Annotated[
    str | None, Option("--python", metavar="PATH", help="The interpreter that will train, or its environment's folder.")
]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of each dataclass parameter as flags, and hand the command the filled dataclass."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if dataclasses.is_dataclass(p.annotation)}
    flags = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for p in own
        for parameter in (inspect.signature(groups[p.name]).parameters.values() if p.name in groups else [p])
    ]

    @functools.wraps(command)
    def call(**values: Any) -> None:
        filled = {
            name: group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})
            for name, group in groups.items()
        }
        command(**values, **filled)

    call.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    call.__annotations__ = {flag.name: flag.annotation for flag in flags}
    call.groups = {  # type: ignore[attr-defined]
        field.name: group.__name__ for group in groups.values() for field in dataclasses.fields(group)
    }
    return call


@dataclass(frozen=True)
class ProbeFlags:
    """The arguments of `scanning.options.probe_options`."""

    python: PythonFlag = None
    require_gpu: Annotated[bool, Option("--require-gpu", help="Fail where no GPU can be used.")] = False
    conv_shape: Annotated[
        list[str] | None,
        Option(metavar="SHAPE", help="Also test this convolution, as in 4x128x64x48x48,out=256,stride=2,dtype=fp16."),
    ] = None
    soak: Annotated[
        float | None, Option(min=0, metavar="SECONDS", help="Repeat the test convolution for this long.")
    ] = None
    gpu_jobs: Annotated[
        int | None, Option(min=1, max=64, metavar="N", help="Processes on each GPU during --soak. [default: 1]")
    ] = None
    env_timeout: Annotated[
        int | None,
        Option(min=1, max=10**6, metavar="SECONDS", help="Stop checking the machine after this long. [default: 600]"),
    ] = None


@dataclass(frozen=True)
class ReadFlags:
    workers: Annotated[
        int | None, Option(metavar="N", help="Processes that read files. [default: the CPUs allotted]")
    ] = None
    no_cache: Annotated[bool, Option("--no-cache", help="Read every file again, and store nothing.")] = False
    timeout: Annotated[
        int, Option(min=1, metavar="SECONDS", help="Give up on a file or a mount that makes no progress for this long.")
    ] = 120
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Read the files, and probe each node, on this Dask cluster.")
    ] = None

    def start_ahead(self) -> None:
        from preflight.processes import launch

        if self.scheduler is None:
            launch.start_ahead(self.workers)

    def options(self) -> "ReadOptions":
        from preflight.reading.reader import ReadOptions
        from preflight.scanning.options import worker_count

        return ReadOptions(
            workers=worker_count(self.workers),
            cache=not self.no_cache,
            progress=True,
            stall_seconds=self.timeout,
            scheduler=self.scheduler,
        )


def _option(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, show_default=False)


@dataclass(frozen=True)
class DatasetFlags:
    layout: Annotated[str | None, _option("NAME", "Take this layout instead of detecting one.")] = None
    images: Annotated[
        list[str] | None, _option("PATTERN", "The images, as in 'ct/{case}.nii.gz'; once for each channel.")
    ] = None
    labels: Annotated[list[str] | None, _option("PATTERN", "The labels, as in 'seg/{case}_gt.nii.gz'.")] = None
    image_key: Annotated[list[str] | None, _option("KEY", "The image's key or column; once for each channel.")] = None
    label_key: Annotated[str | None, _option("KEY", "The label's key in HDF5 and .npz, or its column.")] = None
    classes: Annotated[
        str | None, _option("CLASSES", "The label values: a count (3), a list (0,1,4) or names (liver=1,tumour=2).")
    ] = None
    label_kind: Annotated[
        str | None, _option("KIND", "What a label is: classes, instances, soft, classification or none.")
    ] = None
    splits: Annotated[list[str] | None, _option("FILE", "A list of cases such as train.txt; once for each.")] = None
    patient: Annotated[str | None, _option("REGEX", "Finds the patient in a case's id.")] = None
    patient_column: Annotated[str | None, _option("COLUMN", "The column of a table that gives the patient.")] = None
    split_column: Annotated[str | None, _option("COLUMN", "The column that says train, val or test, or the fold.")] = (
        None
    )
    class_column: Annotated[str | None, _option("COLUMN", "The column that gives each image's class.")] = None
    series: Annotated[
        list[str] | None, _option("TEXT", "The DICOM series to take, such as CT; once for each channel.")
    ] = None
    structures: Annotated[
        list[str] | None,
        _option("CLASS=NAMES", "The RTSTRUCT or SEG names of a class, as in 'tumour=GTV*,Lesion'. Repeatable."),
    ] = None
    base_dir: Annotated[str | None, _option("DIR", "Where a datalist's paths start.")] = None
    shape: Annotated[str | None, _option("SHAPE", "The spatial shape of every image, such as 512,512,*.")] = None
    rank: Annotated[int | None, _option("N", "The number of spatial axes of every image.")] = None
    dtype: Annotated[str | None, _option("DTYPE", "The stored type of every image, such as float32.")] = None
    patch_size: Annotated[str | None, _option("SHAPE", "The loader's crop, such as 96,96,96.")] = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value not in (None, [])}


@dataclass(frozen=True)
class PolicyFlags:
    config: Annotated[
        str | None, Option(metavar="FILE", help="The config file. [default: beside the dataset, else here or above]")
    ] = None
    no_config: Annotated[bool, Option("--no-config", help="Use no config file.")] = False
    select: Annotated[
        list[str] | None, Option(metavar="IDS", help="Run only these checks: ids or prefixes, with commas between.")
    ] = None
    ignore: Annotated[list[str] | None, Option(metavar="IDS", help="Do not run these checks.")] = None
    exclude: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Leave out these files or folders. Repeatable.")
    ] = None
    plugin: PluginFlag = None
    baseline: Annotated[str | None, Option(metavar="FILE", help="Accept the findings recorded in this file.")] = None
    write_baseline: Annotated[
        str | None, Option(metavar="FILE", help="Record today's findings, so that only new ones fail.")
    ] = None
    strict: Annotated[bool | None, Option("--strict/--no-strict", help="Fail on warnings too.", show_default=False)] = (
        None
    )

    def choices(self) -> "Choices":
        from preflight.scanning.options import policy_choices

        if self.config is not None and self.no_config:
            raise UsageError("--config and --no-config contradict each other")
        return policy_choices(
            config=False if self.no_config else self.config,
            select=self.select,
            ignore=self.ignore,
            exclude=self.exclude,
            plugins=self.plugin,
            baseline=self.baseline,
            write_baseline=self.write_baseline,
            strict=self.strict,
        )

    def gate(self, target: Path | None = None, *, reads_data: bool = True) -> "Gate":
        """`target` is the dataset, beside which a config file may lie."""
        from preflight.reports.delivery import complain
        from preflight.scanning.options import gate_for

        return gate_for(target, dataclasses.replace(self.choices(), reads_data=reads_data), complain)


def fix_arguments(dataset: str, arranging: DatasetFlags, policy: PolicyFlags, **more: object) -> tuple[str, ...]:
    """For the `preflight fix` that a report suggests. The copy keeps the dataset's name, which nnU-Net goes by."""
    from preflight.nnunet.folders import resolve_dataset
    from preflight.scanning.options import as_path

    source = resolve_dataset(as_path(dataset))
    folder = source if source.is_dir() else source.parent
    folder = Path(os.path.abspath(folder)) if folder.name in ("", "..") else folder
    copies = (folder.parent / f"fixed{f'-{n}' if n > 1 else ''}" / folder.name for n in itertools.count(1))
    paths = (str(source), str(next(copy for copy in copies if not os.path.lexists(copy))))
    arguments = [f"./{path}" if path.startswith("-") else path for path in paths]
    for name, given in {**arranging.given(), **vars(policy), "write_baseline": None, **more}.items():
        flag = f"--{name.replace('_', '-')}"
        for value in given if isinstance(given, list) else [] if given in (None, False) else [given]:
            arguments += [flag] if value is True else [flag, str(value)]
    return tuple(arguments)


@dataclass(frozen=True)
class ReportFlags:
    format: Annotated[
        str, Option(metavar="NAME", help="What to print: text, json, html, junit, markdown, csv or github.")
    ] = "text"
    output: Annotated[
        list[Path] | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            readable=False,
            help="Also write a .html, .json, .xml (JUnit), .md, .csv or .txt report. Repeatable.",
        ),
    ] = None
    verbose: Annotated[
        bool, Option("--verbose", "-v", help="List every finding, and every check that did not run.")
    ] = False
    no_images: Annotated[bool, Option("--no-images", help="Keep pictures of the data out of the HTML report.")] = False

    def __post_init__(self) -> None:
        from preflight.reports import check_format, delivery

        check_format(self.format)
        for path in self.output or ():
            delivery.check_destination(path)

    def publish(self, outcome: "Outcome") -> int:
        """Print and save the report, and return the exit code. A pass that could not be reported is no pass."""
        from preflight.model.report import EXIT_CODES
        from preflight.reports import delivery, format_for

        pages = (str(path) for path in self.output or () if format_for(path) == "html" and not self.no_images)
        outcome = self._fit_for(self.format, dataclasses.replace(outcome, page=next(pages, None)))
        delivered = [delivery.deliver(outcome, self.format, verbose=self.verbose)]
        # Pictures take time, so HTML comes last.
        for path in sorted(self.output or (), key=lambda path: format_for(path) == "html"):
            outcome = self._fit_for(format_for(path), outcome)
            delivered.append(delivery.deliver(outcome, path, verbose=self.verbose))
        verdict = outcome.report.verdict
        return EXIT_CODES["incomplete" if verdict == "pass" and not all(delivered) else verdict]

    def _fit_for(self, format: str, outcome: "Outcome") -> "Outcome":
        if format != "html" or self.no_images:
            return outcome
        from preflight.reading.pictures import with_pictures

        return with_pictures(outcome, progress=True)
