"""Scan from Python: in a training script, in a notebook, or in a plugin's tests."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from preflight import reports
from preflight.environment.gather import ProbeOptions
from preflight.model.check import Check
from preflight.model.dataset import Dataset
from preflight.model.errors import UsageError
from preflight.model.plugin import Format
from preflight.model.report import Outcome, ReportedFinding, Verdict
from preflight.nnunet.paths import resolve_dataset
from preflight.plugins.registry import Part
from preflight.policy.choices import Choices, open_gate
from preflight.policy.config import dataset_settings
from preflight.reading.reader import ReadOptions
from preflight.scanning import pipeline

AnyPath = str | os.PathLike[str]
_T = TypeVar("_T")


class ScanResult:
    """What `scan` found. It is true only for a pass, prints as the text report and shows itself in a notebook."""

    def __init__(self, outcome: Outcome, *, images: bool = True) -> None:
        self._outcome = outcome
        self._images = images

    @property
    def verdict(self) -> Verdict:
        """One of "pass", "fail", and "incomplete" where nothing failed but a check or a plugin broke."""
        return self._outcome.report.verdict

    @property
    def findings(self) -> tuple[ReportedFinding, ...]:
        """Those that were not waived, the gravest first."""
        return self._outcome.report.findings

    @property
    def dataset(self) -> Dataset | None:
        """The facts that the checks judged."""
        return self._outcome.dataset

    def raise_for_errors(self) -> "ScanResult":
        """Raise ScanFailed unless the verdict is a pass."""
        if not self:
            raise ScanFailed(self)
        return self

    def to_dict(self) -> dict[str, Any]:
        """The JSON report."""
        return msgspec.json.decode(reports.render(self._outcome, "json"), type=dict[str, Any])

    def save(self, path: AnyPath) -> None:
        """Write the format that the extension asks for: .html, .json, .xml (JUnit), .md, .csv or .txt."""
        path = _path(path)
        reports.save(self._illustrated() if reports.format_for(path) == "html" else self._outcome, path)

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __repr__(self) -> str:
        return reports.render(self._outcome).rstrip("\n")

    def _repr_html_(self) -> str:
        from preflight.reports.html import embedded

        return embedded(self._illustrated())

    def _illustrated(self) -> Outcome:
        if self._images:
            from preflight.reading.pictures import with_pictures

            self._outcome = with_pictures(self._outcome)
        return self._outcome


class ScanFailed(Exception):
    """The scan did not pass. Its message is the text report."""

    def __init__(self, result: ScanResult) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return f"the scan did not pass\n\n{self.result}"


def scan(
    path: AnyPath | int,
    *,
    env: bool = True,
    python: AnyPath | None = None,
    require_gpu: bool = False,
    config: AnyPath | bool = True,
    strict: bool | None = None,
    select: Sequence[str] = (),
    ignore: Sequence[str] = (),
    exclude: Sequence[str] = (),
    baseline: AnyPath | None = None,
    dataset: Mapping[str, Any] | None = None,
    plugins: Sequence[AnyPath | Part] = (),
    workers: int | None = None,
    scheduler: str | None = None,
    cache: bool = True,
    progress: bool = True,
    images: bool = True,
) -> ScanResult:
    """Check a dataset and, unless `env` is false, this machine, as `preflight scan` does.

    `path` may also be the id or name of an nnU-Net dataset. The other arguments are that command's flags. `config` is
    a file, True to look for one, or False for none. `dataset` holds keys of the config's [dataset] table. `plugins` are
    Python files, or checks and layouts themselves. A wrong call raises UsageError; a fault in the data never raises.
    """
    if workers is not None and workers < 1:
        raise UsageError(f"workers must be at least 1, not {workers}")
    if require_gpu and not env:
        raise UsageError("require_gpu needs the environment checks, which env=False turns off")
    target = resolve_dataset(_path(str(path) if isinstance(path, int) else path))
    choices = Choices(
        config=config is not False if isinstance(config, bool | None) else _path(config),
        select=_listed(select),
        ignore=_listed(ignore),
        exclude=[os.fspath(pattern) for pattern in _listed(exclude)],
        plugins=[_plugin(plugin) for plugin in _listed(plugins)],
        baseline=_path(baseline) if baseline else None,
        strict=strict,
    )
    gate = open_gate(target, choices)
    if gate.config and progress:
        print(f"preflight: using the config {gate.config}", file=sys.stderr)
    probing = ProbeOptions(python=os.fspath(python or sys.executable), require_gpu=require_gpu) if env else None
    reading = ReadOptions(workers=workers, cache=cache, progress=progress, scheduler=scheduler)
    arrangement = dataset_settings(dataset or {}, gate.settings.dataset)
    return ScanResult(pipeline.scan(target, gate, reading, probing, arrangement), images=images)


def _path(path: AnyPath) -> Path:
    """No shell has expanded the tilde."""
    if not os.fspath(path):
        raise UsageError("the path is empty")
    return Path(os.path.expanduser(path))


def _listed(values: Sequence[_T]) -> list[Any]:
    """One value where a list is expected must not be taken for its letters."""
    return [values] if isinstance(values, str | os.PathLike | Part) else list(values or ())


def _plugin(plugin: AnyPath | Part) -> Path | Part:
    if isinstance(plugin, Format) or (isinstance(plugin, Check) and plugin.voxels):
        raise UsageError("formats and voxel checks run in workers, which need them in a file: pass that file's path")
    if isinstance(plugin, Part):
        return plugin
    if not isinstance(plugin, str | os.PathLike):
        raise UsageError(f"{plugin!r} is neither a path nor a check; is a decorator such as @case_check missing?")
    return _path(plugin)
