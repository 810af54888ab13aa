"""Which case a file belongs to, and which checks say why it could not be read."""

from preflight import Dataset
from preflight_checks.analysis.memo import once_per_dataset

BAD_FILE = (
    "file-truncated", "file-corrupt", "file-empty", "file-wrong-content", "file-unreadable", "file-unsupported",
    "file-link", "file-pointer", "file-reader-failed", "file-too-large",
)  # fmt: skip


@once_per_dataset
def case_ids(dataset: Dataset) -> dict[str, str]:
    """By the path of each file that is in a case."""
    return {path: case.id for case in dataset.cases for path in case.files}
