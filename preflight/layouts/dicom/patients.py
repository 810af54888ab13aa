"""Tell from the tags which DICOM sources show the same person."""

from collections.abc import Mapping

from msgspec.structs import replace

from preflight.model.dataset import Dataset
from preflight.model.dicom import Dicom
from preflight.model.file import DataFile
from preflight.model.lists import grouped

_MOST_IDS_OF_ONE_PERSON = 3
"""A study or frame of reference under more ids than this was filled in by an anonymiser."""


def people(sources: Mapping[str, Dicom]) -> dict[str, str]:
    """For each source, the first that shares its PatientID, study or frame of reference, directly or through others."""
    leader = {path: path for path in sources}

    def find(path: str) -> str:
        while leader[path] != path:
            leader[path] = leader[leader[path]]
            path = leader[path]
        return path

    for tag in ("patient", "study", "frame") if _has_real_ids(sources) else ("study", "frame"):
        values = {path: getattr(facts, tag) for path, facts in sources.items()}
        for value, paths in grouped(values, values.__getitem__).items():
            if value and len({sources[path].patient for path in paths}) <= _MOST_IDS_OF_ONE_PERSON:
                leaders = set(map(find, paths))
                leader.update(dict.fromkeys(leaders, min(leaders)))
    return {path: find(path) for path in sources}


def with_tagged_patients(dataset: Dataset, files: Mapping[str, DataFile]) -> Dataset:
    """In any layout. A patient goes by the id of their first case, since no report may hold the PatientID."""
    sources = {
        case.id: facts
        for case in dataset.cases
        if case.files and (file := files.get(case.files[0])) and (facts := file.dicom)
    }
    patients = people(sources)
    if dataset.patients_known or not (_has_real_ids(sources) or 1 < len(set(patients.values())) < len(sources)):
        return dataset
    cases = tuple(replace(case, patient=patients.get(case.id, case.id)) for case in dataset.cases)
    return replace(dataset, cases=cases, patients_known=True, inferred=(*dataset.inferred, "patients: from DICOM tags"))


def _has_real_ids(sources: Mapping[str, Dicom]) -> bool:
    """An id that all share is a placeholder."""
    return len({facts.patient for facts in sources.values()} - {""}) > 1
