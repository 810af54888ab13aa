"""What a writer that stopped leaves in an HDF5 file."""

import shlex
from collections import Counter
from collections.abc import Iterator

from preflight import Dataset, Finding, Severity, dataset_check
from preflight_checks.files.problems import Problems


@dataset_check("hdf5-left-open")
def left_open(dataset: Dataset) -> Iterator[Finding]:
    """No HDF5 file is marked as open for writing.

    A writer sets the consistency flag and clears it when it closes the file. After a crash the flag stays, and h5py
    refuses the file whether or not locking is on.

    Fix: let the writer finish. If none is alive, back the file up and run `h5clear -s` on it.
    """
    problems = Problems(dataset, "left-open", format="hdf5")
    for file, problem in problems:
        command = f"h5clear -s {shlex.quote('./' + file.path)}"
        fix = f"Let its writer finish. If that has crashed, write the file again, or back it up and run: {command}"
        yield problems.finding(file, problem, fix)


@dataset_check("hdf5-unwritten", severity=Severity.WARNING)
def unwritten(dataset: Dataset) -> Iterator[Finding]:
    """Every part of every HDF5 dataset was written.

    HDF5 reads storage that was never written as the fill value, so a conversion that stopped half way gives no error.
    It is an error in an image that a case trains on while its like are whole, and a note in labels that are mostly
    stored that way.

    Fix: write the file again, unless it is sparse on purpose.
    """
    problems = Problems(dataset, "unwritten", format="hdf5")
    found = list(problems)
    if not found:
        return
    sparse = Counter(problem.key for _, problem in found)
    stored = Counter(volume.key for file in dataset.files.values() for volume in file.volumes)
    labels = {(v.path, v.key) for case in dataset.cases for v in (*case.labels, *case.helpers)}
    images = {(v.path, v.key) for case in dataset.cases if case.labels and dataset.certain for v in case.images}
    for file, problem in found:
        usual = sparse[problem.key] > 2 and 2 * sparse[problem.key] > stored[problem.key]
        rare = 2 * sparse[problem.key] < stored[problem.key]
        severity = Severity.WARNING
        if usual and (file.path, problem.key) in labels:
            severity = Severity.INFO
        elif rare and (file.path, problem.key) in images:
            severity = Severity.ERROR
        fix = "Write the file again, unless it is sparse on purpose: its writer probably stopped early."
        yield problems.finding(file, problem, fix, severity=severity)
