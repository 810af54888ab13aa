"""A folder that nnU-Net v2 has preprocessed: a dataset's, or that of one configuration inside it."""

from preflight.layouts.common import disk
from preflight.model.dataset import Dataset
from preflight.model.plugin import Folder, layout
from preflight.nnunet.preprocessed.stores import holds_cases

ID = "nnunet-preprocessed"


@layout(ID, priority=95)
def nnunet_preprocessed(folder: Folder) -> Dataset | None:
    if folder.settings.layout != ID and not _fits(folder):
        return None
    # Every scan asks this layout, and few get this far.
    from preflight.nnunet.preprocessed.arrange import Arrangement

    return Arrangement(folder).dataset(ID)


def _fits(folder: Folder) -> bool:
    if folder.target or folder.settings.images or disk.is_folder(folder.root / "imagesTr"):
        return False
    if "dataset_fingerprint.json" in folder.names:
        return "plans.json" not in folder.names  # that name marks a folder of results
    depth = 1 if "dataset.json" in folder.names or folder.root.name.startswith("Dataset") else 0
    arrays = (path for path in folder.names if path.endswith((".b2nd", ".npz")) and path.count("/") <= depth)
    return holds_cases(folder, arrays)
