"""A scan from end to end: list, read, arrange, probe and judge."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from preflight.model.dataset import Dataset
from preflight.model.dataset_settings import DatasetSettings
from preflight.model.report import Outcome, Summary
from preflight.model.text import encodable
from preflight.policy.gate import Gate
from preflight.processes.background import in_background
from preflight.reading.reader import ReadOptions
from preflight.scanning.arranging import Survey

if TYPE_CHECKING:
    from preflight.environment.gather import ProbeOptions


def scan(
    target: Path,
    gate: Gate,
    reading: ReadOptions,
    probing: "ProbeOptions | None" = None,
    settings: DatasetSettings | None = None,
    facts: Callable[[Dataset], Mapping[str, object]] | None = None,
    command: str = "scan",
) -> Outcome:
    """Without `probing` the machine is not checked. `facts` adds subjects for environment checks."""
    wanted = any(check.scope == "environment" and check.subject is None for check in gate.selected())
    with Survey(target, gate, reading, settings) as survey, _probing(probing if wanted else None, survey) as probed:
        dataset = survey.dataset()
        subjects = {**probed(), **(facts(dataset) if facts else {})}
    report = gate.report(
        command,
        summarise(dataset),
        dataset=dataset,
        facts=subjects,
        judged=survey.voxel_judgements(dataset),
        unchecked=() if probing else ("--no-env: environment not checked",),
    )
    return Outcome(report, dataset, workers=reading.workers, worker_plugins=tuple(gate.registry.worker_sources))


def read_dataset(target: Path, gate: Gate, reading: ReadOptions, settings: DatasetSettings | None = None) -> Dataset:
    with Survey(target, gate, reading, settings) as survey:
        return survey.dataset()


def summarise(dataset: Dataset) -> Summary:
    return Summary(
        name=encodable(dataset.name),
        description=dataset.title,
        layout=dataset.layout,
        reader=dataset.reader.library if dataset.reader else None,
        cases=len(dataset.cases),
        files=sum(file.format != "folder" for file in dataset.files.values()),
        bytes=sum(file.size for file in dataset.files.values()),
        unread=dict(Counter(encodable(_extension(name)) for name in dataset.unread).most_common()),
        inferred=tuple(map(encodable, dataset.inferred)),
    )


def _extension(name: str) -> str:
    stem, last = os.path.splitext(name.lower())
    if last == ".gz":
        last = os.path.splitext(stem)[1] + last
    return last if last[1:].replace(".", "").isalnum() and not last[1:].isdigit() else "(none)"


@contextmanager
def _probing(options: "ProbeOptions | None", survey: Survey) -> Iterator[Callable[[], Mapping[str, object]]]:
    """Start the probes beside the scan, and give a function that waits for their facts."""
    hdf5_files = survey.paths_in_format("hdf5") if options else []
    if cluster := survey.cluster:
        probes = cluster.start_probes(options, hdf5_files) if options else {}
        yield lambda: cluster.facts(probes)
    elif options:
        from preflight.environment.gather import probe_environment
        from preflight.processes.supervisor import Supervisor

        with Supervisor() as supervisor:
            yield in_background(
                lambda: {"environment": probe_environment(supervisor, options, survey.root, hdf5_files)}
            )
    else:
        yield dict
