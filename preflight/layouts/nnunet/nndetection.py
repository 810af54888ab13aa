"""nnDetection's task folder, whose masks hold instance ids and whose JSON files give each instance a class."""

from msgspec.structs import replace

from preflight.layouts.common import names
from preflight.layouts.common.declaration import declared_channels, read_declaration
from preflight.layouts.common.documents import Document, whole_number
from preflight.layouts.common.draft import Draft
from preflight.layouts.nnunet.numbered import NumberedFolders
from preflight.model.dataset import Case, Dataset, Reader
from preflight.model.plugin import Folder, layout


@layout("nndetection", priority=85)
def nndetection(folder: Folder) -> Dataset | None:
    if not any(path.startswith("raw_splitted/") for path in folder.names):
        return None
    path = next((name for name in ("dataset.yaml", "dataset.yml") if name in folder.names), "dataset.json")
    draft = Draft(folder, Reader("SimpleITK", "SimpleITK"))
    declaration = read_declaration(draft.open(path))
    channels = declared_channels(declaration)
    for part, test in (("Tr", False), ("Ts", True)):
        images, labels = f"raw_splitted/images{part}", f"raw_splitted/labels{part}"
        folders = NumberedFolders(draft, images, labels, ".nii.gz", channels, test)
        folders.add(folders.gather())
    draft.cases = [_with_instances(draft, case) for case in draft.cases]
    fields = {"trainer": "nndetection", "declaration": declaration, "channels": channels, "label_kind": "instances"}
    return draft.to_dataset("nndetection", "nnDetection", **fields)


def _with_instances(draft: Draft, case: Case) -> Case:
    label = next((path for path in case.files if path.startswith("raw_splitted/labels")), None)
    if label is None:
        return case
    path = names.join(names.parent(label), f"{names.base(case.id)}.json")
    if draft.folder.excluded(path):
        return case
    return replace(case, instances=_instances(draft.open(path, binding=not case.test)))


def _instances(document: Document) -> dict[int, int] | None:
    form = 'Write the class of each instance in the mask: {"instances": {"1": 0, "2": 0}}.'
    content = document.mapping(if_absent=form)
    if content is None:
        return None
    written = content.get("instances")
    if isinstance(written, dict):
        instances = {id: value for key, value in written.items() if (id := whole_number(key)) and type(value) is int}
        if len(instances) == len(written):
            return instances
    document.flaw("structure", '"instances" must map each id from "1" up to a class number, and does not', form)
    return None
