"""Look inside a sample: its arrays' shapes and types, values that are not finite, and label values."""

from __future__ import annotations

import dataclasses
import math
import os
import re
import sys
from collections.abc import Mapping
from typing import Any, Iterator, NamedTuple, Tuple

Path = Tuple[Any, ...]

_LABEL = re.compile(r"(?i)(.*_)?(labels?|lbl|segs?|segmentations?|targets?|gt|y|class)(_?(map|batch|\d+))?")
_MASK = re.compile(r"(?i)(.*_)?masks?")
# MONAI's records of headers and transforms hold NaN as a matter of course.
_METADATA = re.compile(r"(.*_)?(meta|meta_dict|metadata|transforms)")
_LONGEST_WALKED = 64
_MOST_VALUES = 8
_MOST_LEVELS = 8


class Patches(NamedTuple):
    """The patches that TorchIO cuts from one subject. Any voxel may end up in one, so all are looked at."""

    subject: Any
    patches: list[Any]


def layout(sample: Any) -> list[tuple[str, str, list[int] | None]]:
    """The place, type and shape of each part."""
    parts = _leaves(sample.patches[:1] if isinstance(sample, Patches) else sample)
    return sorted(((_dotted(path), _type(value), _shape(value)) for path, value in parts), key=lambda part: part[0])


def flaws(sample: Any, classes: list[int] | None, label_keys: list[str]) -> dict[str, Any]:
    parts = list(_leaves(sample.subject if isinstance(sample, Patches) else sample))
    found = [flaw for path, value in parts for flaw in _flaws(_dotted(path), value)]
    numeric = [part for part in parts if _is_numeric(part[1])] if classes else []
    labels = _labels(numeric, label_keys or _label_maps(sample)) if numeric else []
    for path, value in labels:
        values = _values(value)
        odd = [value for value in values if value not in (classes or ()) and math.isfinite(value)]
        if odd:
            found.append({"kind": "label", "part": _dotted(path), "count": len(odd), "values": odd[:_MOST_VALUES]})
    first = {flaw["kind"]: flaw for flaw in reversed(found)}  # several crops of one bad volume are one fault
    return {"flaws": list(first.values()), "labelled": bool(labels)}


def paths(sample: Any) -> list[str]:
    """The files that a sample says it came from, as those of MONAI and TorchIO do."""
    found = []
    for _, value in _leaves(sample.subject if isinstance(sample, Patches) else sample):
        named = getattr(value, "meta", None)
        named = named.get("filename_or_obj") if isinstance(named, dict) else value
        if isinstance(named, (str, os.PathLike)) and os.path.isfile(named):
            found.append(os.path.abspath(named))
    return found[:_MOST_VALUES]


def collate(samples: list[Any]) -> list[Any]:
    """Stands in for torch's collate function where the user's code has not imported torch."""
    if len({str([(place, shape) for place, _, shape in layout(sample)]) for sample in samples}) > 1:
        raise ValueError("the samples of a batch must have the same parts and shapes")
    return samples


def _leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    children: Any = None
    if isinstance(value, Mapping):
        children = [(key, child) for key, child in value.items() if not _METADATA.fullmatch(str(key))]
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        children = zip(value._fields, value)
    elif isinstance(value, (list, tuple)) and (len(value) <= _LONGEST_WALKED or not _is_number(value[0])):
        children = enumerate(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        children = [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    if children is None or len(path) > _MOST_LEVELS:
        yield path, value
    else:
        for key, child in children:
            yield from _leaves(child, (*path, key))


def _labels(parts: list[tuple[Path, Any]], keys: list[str]) -> list[tuple[Path, Any]]:
    """The parts that are labels, by the first rule that finds any."""

    def name(path: Path) -> str:
        names = [key for key in path if isinstance(key, str)]
        return names[-2] if names[1:] and names[-1] == "data" else "".join(names[-1:])  # TorchIO: label.data

    if keys:
        return [part for part in parts if {name(part[0]), _dotted(part[0])} & set(keys)]
    for pattern in (_LABEL, _MASK):
        named = [part for part in parts if pattern.fullmatch(name(part[0]))]
        if named:
            return named
    return [part for part in parts if part[0][:1] == (1,) and not name(part[0])]


def _label_maps(sample: Any) -> list[str]:
    """TorchIO says which images are labels, whatever they are called."""
    parts = _leaves(sample.subject if isinstance(sample, Patches) else sample)
    return [_dotted((*path[:-1], "data")) for path, value in parts if path[-1:] == ("type",) and str(value) == "label"]


def _flaws(place: str, value: Any) -> Iterator[dict[str, Any]]:
    if _is_tensor(value) and value.device.type == "cuda":
        yield {"kind": "cuda", "part": place}
    if isinstance(value, (float, list, tuple)) and _is_numeric(value):
        numbers = [value] if isinstance(value, float) else value
        counts = sum(map(math.isnan, numbers)), sum(map(math.isinf, numbers))
    elif _is_tensor(value) and _is_numeric(value) and (value.is_floating_point() or value.is_complex()):
        counts = _not_finite(_array(value))
    elif _is_array(value) and value.dtype.kind in "fc":
        counts = _not_finite(value)
    else:
        return
    for kind, count in zip(("nan", "inf"), counts):
        if count:
            yield {"kind": kind, "part": place, "count": count}


def _not_finite(array: Any) -> tuple[int, int]:
    if _is_tensor(array):
        return int(array.isnan().sum()), int(array.isinf().sum())
    numpy = sys.modules["numpy"]
    return (0, 0) if numpy.isfinite(array).all() else (int(numpy.isnan(array).sum()), int(numpy.isinf(array).sum()))


def _array(tensor: Any) -> Any:
    """A NumPy view where there is one: torch's own operators would start thread pools that training might not."""
    plain = tensor.detach().as_subclass(sys.modules["torch"].Tensor).cpu()
    try:
        return plain.numpy()
    except (TypeError, RuntimeError):
        return plain


def _values(value: Any) -> list[float]:
    value = _array(value) if _is_tensor(value) else value
    if _is_tensor(value):
        return list(value.unique().tolist())
    if not _is_array(value):
        return sorted(set(value)) if isinstance(value, (list, tuple)) else [value]
    numpy, flat = sys.modules["numpy"], value.ravel()
    # Labels come in runs, so only the start of each run needs sorting.
    return list(numpy.unique(numpy.concatenate([flat[:1], flat[1:][flat[1:] != flat[:-1]]])).real.tolist())


def _is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _is_array(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, (numpy.ndarray, numpy.generic))


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float))


def _is_numeric(value: Any) -> bool:
    if _is_tensor(value):
        return str(value.layout) == "torch.strided" and value.device.type != "meta"
    if _is_array(value):
        return value.dtype.kind in "biufc"
    return all(map(_is_number, value)) if isinstance(value, (list, tuple)) else _is_number(value)


def _type(value: Any) -> str:
    if _is_tensor(value):
        return str(value.dtype)
    return str(value.dtype) if _is_array(value) and _is_numeric(value) else type(value).__name__


def _shape(value: Any) -> list[int] | None:
    if _is_tensor(value) or _is_array(value):
        return list(value.shape)
    return [len(value)] if isinstance(value, (list, tuple)) else None


def _dotted(path: Path) -> str:
    return ".".join(map(str, path))
