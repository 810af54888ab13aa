"""pytorch-3dunet's YAML, which names the HDF5 files of each phase and the keys within them."""

import dataclasses
from collections import defaultdict

from msgspec.structs import replace

from preflight.layouts.common import disk
from preflight.layouts.common.documents import Document
from preflight.layouts.common.draft import Draft, normalised
from preflight.layouts.common.names import SplitRole
from preflight.layouts.containers.keyed import keyed
from preflight.model.dataset import Dataset, Split
from preflight.model.manifest import Gap
from preflight.model.plugin import Folder, layout

_ENDINGS = (".h5", ".hdf", ".hdf5", ".hd5")
_PHASES: tuple[SplitRole, ...] = ("train", "val", "test")


@layout("pytorch-3dunet", priority=65)
def unet3d(folder: Folder) -> Dataset | None:
    if not folder.target or not folder.target.lower().endswith((".yaml", ".yml")):
        return None
    document = Document(folder.root, folder.target, binding=False)
    loaders = (document.mapping() or {}).get("loaders")
    if not isinstance(loaders, dict):
        return None
    phases = {phase: _files(folder, loaders.get(phase)) for phase in _PHASES}
    paths = sorted({path for files in phases.values() for path in files})
    folder.read(paths)
    labelled = phases["train"] or phases["val"]
    settings = replace(
        folder.settings,
        image_key=folder.settings.image_key or str(loaders.get("raw_internal_path", "raw")),
        label_key=folder.settings.label_key or (str(loaders.get("label_internal_path", "label")) if labelled else None),
    )
    listed = dataclasses.replace(folder, names=tuple(paths), settings=settings)
    dataset = keyed.arrange(listed) or Draft(listed).to_dataset("keys", "")
    cases_in = defaultdict(list)
    for case in dataset.cases:
        cases_in[case.files[0]].append(case.id)
    splits = [
        Split(name=phase, source=folder.target, role=phase, cases=tuple(id for path in files for id in cases_in[path]))
        for phase, files in phases.items()
        if files
    ]
    held_out = {id for path in {*phases["test"]} - {*phases["train"], *phases["val"]} for id in cases_in[path]}
    # The configuration names the keys, so none of them is a guess.
    gaps = [replace(gap, certain=True) for gap in dataset.gaps if not (gap.is_label and gap.case in held_out)] + [
        Gap(kind="image", case=path, expected=path, beside=folder.target, listed=True)
        for path in paths
        if path not in folder.files and not folder.excluded(path)
    ]
    return replace(
        dataset,
        title="pytorch-3dunet",
        cases=tuple(replace(case, test=True) if case.id in held_out else case for case in dataset.cases),
        splits=tuple(splits),
        gaps=tuple(gaps),
        documents=(folder.target,),
        flaws=tuple(document.flaws),
        unlabelled=dataset.unlabelled or not labelled,
    )


def _files(folder: Folder, phase: object) -> list[str]:
    """The files of a phase. A folder stands for the HDF5 files directly in it."""
    written = phase.get("file_paths") if isinstance(phase, dict) else None
    found = []
    for entry in written if isinstance(written, list) else ():
        path = normalised(folder, "", str(entry))
        try:
            inside = [n for n in disk.names_in(folder.root / path) if n.endswith(_ENDINGS) and n[0] != "."]
            found += [normalised(folder, path, name) for name in inside or ["*.h5"]]
        except (OSError, ValueError):
            found.append(path)
    return found
