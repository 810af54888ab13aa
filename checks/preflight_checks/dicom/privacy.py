"""No DICOM file says who the patient is."""

from collections.abc import Iterator

from preflight import Dataset, Finding, Severity, dataset_check
from preflight_checks.analysis.phrases import counted
from preflight_checks.dicom.faults import dicom_files


@dataset_check("dicom-identifying", severity=Severity.WARNING)
def anonymous(dataset: Dataset) -> Iterator[Finding]:
    """No DICOM tag holds a person's name, date of birth, address or telephone number, or declares burned-in text.

    Anonymisers often miss nested tags and the DICOMDIR. Stand-ins such as "Anonymous", a study code or 1 January
    pass. The tag is named, and never its value. A pass does not prove that the files are anonymous.

    Fix: Anonymise the files, including their nested sequences, before they are shared or copied to a cluster.
    """
    found = [(file, file.dicom.identifying) for file in dicom_files(dataset) if file.dicom and file.dicom.identifying]
    if found:
        keywords = sorted({keyword for _, keywords in found for keyword in keywords})
        message = f"identifying tags are filled in, in {counted(len(found), 'DICOM object')}: {', '.join(keywords)}"
        yield Finding(message, *(file for file, _ in found))
