"""From the repairs that a check gives to those that a report holds."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import msgspec
from msgspec.structs import replace

from preflight.model.file import DataFile
from preflight.model.repairs import AnyRepair, ArrayRepair, Convert, DropCase, Level, Rename, Repair

_WRITTEN_FORMATS = frozenset({"nifti", "analyze", "nrrd", "metaimage", "gipl", "picture", "tiff", "hdf5", "npy", "npz"})
_LOSSY_ENDINGS = (".jpg", ".jpeg")
_TEXTS_SHOWN = 3


def plain_repairs(repairs: Iterable[Repair]) -> tuple[AnyRepair, ...]:
    """With Python's own types in place of NumPy's. A field of the wrong type raises."""
    if not (every := list(repairs)):
        return ()
    for repair in every:
        if type(repair).__module__ != Repair.__module__ or not isinstance(repair, AnyRepair):
            raise TypeError(f"a repair must be one of preflight.repairs, not {type(repair).__name__}")
    return msgspec.convert(msgspec.to_builtins(every, enc_hook=_plain), tuple[AnyRepair, ...])


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def aimed(repairs: Iterable[AnyRepair], path: str, key: str | None) -> tuple[AnyRepair, ...]:
    """Those that name no file apply to this one."""
    return tuple(
        one if one.path or isinstance(one, DropCase) else replace(one, path=path, key=one.key or key) for one in repairs
    )


def are_possible(repairs: Sequence[Repair], files: Mapping[str, DataFile]) -> bool:
    """Whether preflight can write all that they change. A JPEG would lose detail each time it is saved."""
    converted = {repair.path for repair in repairs if isinstance(repair, Convert)}
    for repair in repairs:
        file = files.get(repair.path)
        if PurePath(repair.path).anchor:  # a manifest names it, outside the dataset
            return False
        if isinstance(repair, Rename) and file and (file.members or file.format == "analyze"):
            return False
        if isinstance(repair, ArrayRepair):
            if not (file and file.readable and file.volume(repair.key) and file.format in _WRITTEN_FORMATS):
                return False
            if file.members or (file.format == "hdf5" and file.companions):
                return False
            if file.path.lower().endswith(_LOSSY_ENDINGS) and file.path not in converted:
                return False
    return True


def level_of(repairs: Iterable[Repair]) -> Level:
    """The repairs of one finding are made together or not at all."""
    return "safe" if all(repair.level == "safe" for repair in repairs) else "judged"


def advice(repairs: Iterable[Repair]) -> str:
    """What the repairs do, with each sentence once."""
    texts = list(dict.fromkeys(map(str, repairs)))
    more = [f"Likewise {len(texts) - _TEXTS_SHOWN:,} more."] if texts[_TEXTS_SHOWN:] else []
    return ("\n" if any(not text.endswith(".") for text in texts) else " ").join([*texts[:_TEXTS_SHOWN], *more])
