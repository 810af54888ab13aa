"""Scan from Python: in a training script, in a notebook, or in a plugin's tests."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from preflight import reports
from preflight.model.dataset import Dataset
from preflight.model.errors import UsageError
from preflight.model.report import Outcome, ReportedFinding, Verdict
from preflight.nnunet.folders import resolve_dataset
from preflight.plugins.registry import Part
from preflight.policy.choices import Choices
from preflight.reading.reader import ReadOptions
from preflight.reports.escaping import plain
from preflight.scanning import options, pipeline
from preflight.scanning.options import AnyPath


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
        """Those that were not waived, the most serious first."""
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
        path = options.as_path(path)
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
    against: AnyPath | int | None = None,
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
    choices = options.policy_choices(
        config=config, select=select, ignore=ignore, exclude=exclude, plugins=plugins, baseline=baseline, strict=strict
    )
    outcome = run_scan(
        str(path) if isinstance(path, int) else path,
        choices,
        ReadOptions(workers=options.worker_count(workers), cache=cache, progress=progress, scheduler=scheduler),
        dataset or {},
        _say if progress else lambda line: None,
        against=str(against) if isinstance(against, int) else against,
        env=env,
        python=python,
        require_gpu=require_gpu,
    )
    return ScanResult(outcome, images=images)


def run_scan(
    path: AnyPath,
    choices: Choices,
    reading: ReadOptions,
    dataset: Mapping[str, Any],
    say: Callable[[str], None],
    *,
    env: bool,
    against: AnyPath | None = None,
    **probes: Any,
) -> Outcome:
    """What the function and the command `scan` both do. `probes` are the arguments of `probe_options`."""
    if probes.get("require_gpu") and not env:
        raise UsageError("--require-gpu needs the environment checks, which --no-env (env=False in Python) turns off")
    target = resolve_dataset(options.as_path(path), reading.storage())
    gate = options.gate_for(target, choices, say)
    probing = options.probe_options(**probes, remote=reading.scheduler is not None) if env else None
    other = None if against is None else resolve_dataset(options.as_path(against), reading.storage())
    return pipeline.scan(
        target, gate, reading, probing, options.dataset_settings(dataset, gate.settings.dataset), other
    )


def _say(line: str) -> None:
    """Through sys.stderr, which a notebook shows."""
    if sys.stderr:
        print(f"preflight: {plain(line)}", file=sys.stderr)
