"""A scan from end to end: list, read, arrange and probe, then judge. nnU-Net's gates add their facts in between."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from preflight.model.dataset import Dataset
from preflight.model.dataset_settings import DatasetSettings
from preflight.model.lists import grouped
from preflight.model.report import NO_ENV, LeftOutGroup, Outcome, Summary
from preflight.model.text import encodable
from preflight.policy.gate import Gate
from preflight.policy.judge import Judgement
from preflight.processes.background import in_background
from preflight.processes.progress import StatusLine
from preflight.reading.reader import ReadOptions
from preflight.scanning.arranging import DatasetReader
from preflight.scanning.last_scan import LastScan, is_foreseeable

if TYPE_CHECKING:
    from preflight.environment.gather import ProbeOptions


@dataclass(frozen=True)
class Measured:
    """The facts of one dataset and of the machine, ready to be judged."""

    gate: Gate
    dataset: Dataset
    machine: Mapping[str, object]
    """What the probes found, under the names that it gets in the JSON report."""
    judged: Sequence[Judgement]
    """The checks that have run already."""
    reading: ReadOptions

    def judge(self, command: str, *, env: bool, **facts: object) -> Outcome:
        """`facts` are more subjects for environment checks. Without `env` the user has left the machine out."""
        report = self.gate.report(
            command,
            _summarise(self.dataset),
            dataset=self.dataset,
            facts={**self.machine, **facts},
            judged=self.judged,
            unchecked=[*_left_over(self.dataset), *(() if env else (NO_ENV,))],
        )
        plugins = tuple(self.gate.registry.worker_sources)
        workers, cache = self.reading.workers, self.reading.cache
        return Outcome(report, self.dataset, workers=workers, cache=cache, worker_plugins=plugins)


def scan(
    target: Path,
    gate: Gate,
    reading: ReadOptions,
    probing: "ProbeOptions | None" = None,
    settings: DatasetSettings | None = None,
    against: Path | None = None,
) -> Outcome:
    """Without `probing` the machine is not checked."""
    if against:  # first, so that a wrong call does not wait for the scan
        from preflight.scanning import reference

        trusted = reference.read_reference(against, gate, reading, settings or gate.settings.dataset)
    wanted = any(check.scope == "environment" and check.subject is None for check in gate.selected())
    remembers = reading.cache and reading.scheduler is None and not against and is_foreseeable(gate)
    last = LastScan(target, gate) if remembers else None
    measured = measure(target, gate, reading, probing if wanted else None, settings, last=last)
    if against:
        measured = replace(measured, dataset=reference.with_reference(measured.dataset, against, trusted))
    return measured.judge("scan", env=probing is not None)


def measure(
    target: Path,
    gate: Gate,
    reading: ReadOptions,
    probing: "ProbeOptions | None" = None,
    settings: DatasetSettings | None = None,
    *,
    trains_here: bool = False,
    last: LastScan | None = None,
) -> Measured:
    """Where a cluster reads the files, its nodes are probed instead of this machine, unless that `trains_here`."""
    status = StatusLine()
    with (
        DatasetReader(target, gate, reading, settings) as reader,
        _probing(probing, reader, trains_here, status) as probed,
    ):
        dataset = reader.dataset(last)
        judged = last.judgements(dataset) if last else reader.voxel_judgements(dataset)
        with status.shown(reading.progress):
            machine = probed()
    return Measured(gate, dataset, machine, judged, reading)


def _summarise(dataset: Dataset) -> Summary:
    return Summary(
        name=encodable(dataset.name),
        description=dataset.title,
        layout=dataset.layout,
        reader=dataset.reader.library if dataset.reader else None,
        cases=len(dataset.cases),
        files=len(
            {name for file in dataset.files.values() if file.format != "folder" for name in file.members or [file.path]}
        ),
        bytes=sum(file.size for file in dataset.files.values()),
        unread=dict(Counter(encodable(_extension(name)) for name in dataset.unread).most_common()),
        inferred=tuple(map(encodable, dataset.inferred)),
        left_out=tuple(
            LeftOutGroup(unit=items[0].unit, reason=encodable(reason), items=tuple(encodable(i.where) for i in items))
            for (_, reason), items in grouped(dataset.left_out, lambda item: (item.unit, item.reason)).items()
        ),
    )


def _left_over(dataset: Dataset) -> list[str]:
    counts = Counter(item.unit for item in dataset.left_out)
    parts = [f"{count:,} {unit}{'s' * (count > 1)}" for unit, count in sorted(counts.items())]
    return [f"{' and '.join(parts)} in no case"] if parts else []


def _extension(name: str) -> str:
    stem, last = os.path.splitext(name.lower())
    if last == ".gz":
        last = os.path.splitext(stem)[1] + last
    return last if last[1:].replace(".", "").isalnum() and not last[1:].isdigit() else "(none)"


@contextmanager
def _probing(
    options: "ProbeOptions | None", reader: DatasetReader, here: bool, status: StatusLine
) -> Iterator[Callable[[], Mapping[str, object]]]:
    """Start the probes beside the scan, and give a function that waits for their facts."""
    hdf5_files = reader.paths_in_format("hdf5") if options else []
    if (cluster := reader.cluster) and not here:
        probes = cluster.start_probes(options, hdf5_files) if options else {}
        yield lambda: cluster.facts(probes)
    elif options:
        from preflight.environment.gather import probe_environment
        from preflight.processes.supervisor import Supervisor

        with Supervisor() as supervisor:
            yield in_background(
                lambda: {"environment": probe_environment(supervisor, options, hdf5_files, status=status)}
            )
    else:
        yield dict
