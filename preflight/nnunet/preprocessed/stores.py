"""The folder of one configuration: three files a case, as .b2nd or in the older form as .npz."""

from collections import Counter
from collections.abc import Collection, Iterable

from preflight.layouts.common import names
from preflight.layouts.common.draft import Draft, Part
from preflight.model.nnunet.preprocessed import Configuration, Store, StoredCase
from preflight.model.plugin import Folder
from preflight.nnunet.resampling import Shape


def holds_cases(folder: Folder, paths: Iterable[str]) -> bool:
    """nnU-Net v1 and predictions with --npz also pair .npz with .pkl, but keep no "seg" in it."""
    for path in paths:
        file = folder.files.get(path)
        if path.endswith("_seg.b2nd") or (
            file and file.volume("seg") and file.volume("data") and f"{path.removesuffix('.npz')}.pkl" in folder.files
        ):
            return True
    return False


class StoreFiles:
    """The files that lie directly in the folder `name`, which is "" for the scan's root."""

    def __init__(self, name: str, paths: Collection[str]) -> None:
        self.name = name
        self._prefix = f"{name}/" if name else ""
        self._paths = set(paths)
        endings = Counter(_ending(path) for path in paths if not names.is_hidden(path))
        self._ending = "npz" if (endings["npz"] or endings["npy"]) > endings["b2nd"] / 2 else "b2nd"
        self.ids = self._ids()

    def add(self, draft: Draft, ids: Collection[str], owner: Configuration | None, planned: set[Shape]) -> Store:
        """Add a case for each id. The first folder that has an id gives it its bare name, which the splits use."""
        taken = {case.id for case in draft.cases}
        cases = (self._add(draft, id, f"{self.name}/{id}" if id in taken else id, planned) for id in sorted(ids))
        return Store(
            folder=self.name or ".",
            configuration=owner,
            cases=tuple(cases),
            strays=tuple(sorted(filter(self._is_stray, self._paths))),
            leftovers=tuple(sorted(path for path in self._paths if _ending(path) == "npy" and self._ending == "b2nd")),
        )

    def _is_stray(self, path: str) -> bool:
        if names.is_hidden(path):
            return _ending(path) not in ("pkl", "npy")
        return _ending(path) not in (self._ending, "pkl", "npy")

    def _ids(self) -> set[str]:
        visible = [path for path in self._paths if not names.is_hidden(path)]
        with_properties = {_stem(path) for path in visible if _ending(path) == "pkl"}
        arrays = {_stem(path) for path in visible if _ending(path) == self._ending}
        if self._ending == "npz":
            return with_properties | arrays
        return with_properties | {stem.removesuffix("_seg") for stem in arrays - with_properties}

    def _add(self, draft: Draft, id: str, case_id: str, planned: set[Shape]) -> StoredCase:
        start = self._prefix + id
        outdated: list[str] = []
        if self._ending == "b2nd":
            needed = [f"{start}.b2nd", f"{start}_seg.b2nd"]
            data, label = map(Part, needed)
        else:
            needed = [f"{start}.npz"]
            (data, label), outdated = self._unpacked(draft, start)
        properties = f"{start}.pkl"
        absent = [path for path in (*needed, properties) if path not in self._paths]
        draft.add(case_id, [data], [label], complete=not absent, scan=id)
        image, mask = draft.volume(data), draft.volume(label)
        shape = image.shape[1:] if image and mask and image.shape[1:] == mask.shape[1:] else None
        return StoredCase(
            id=id,
            data=data.path,
            properties=properties,
            missing=tuple(path for path in absent if not draft.folder.excluded(path)),
            absent=len(absent) > len(needed),
            shape=shape,
            unplanned=bool(shape and planned and shape not in planned),
            outdated=tuple(outdated),
        )

    def _unpacked(self, draft: Draft, start: str) -> tuple[list[Part], list[str]]:
        """Training reads an .npy file where there is one, and never looks whether the .npz is newer."""
        parts, outdated = [], []
        for key, path in (("data", f"{start}.npy"), ("seg", f"{start}_seg.npy")):
            packed = Part(f"{start}.npz", key=key)
            parts.append(Part(path) if path in self._paths else packed)
            original, copy = draft.volume(packed), draft.volume(Part(path))
            if original and copy and (original.shape, original.stats.digest) != (copy.shape, copy.stats.digest):
                outdated.append(path)
        return parts, outdated


def _ending(path: str) -> str:
    """As nnU-Net takes it."""
    return names.base(path).rpartition(".")[2]


def _stem(path: str) -> str:
    return names.base(path).rpartition(".")[0]
