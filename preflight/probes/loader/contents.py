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
_VAGUE = re.compile(r"(?i)(.*_)?(targets?|gt|y)(_?(batch|\d+))?")
"""In denoising or translation, these name an image."""
_IMAGE = re.compile(r"(?i)(.*_)?(images?|img|inputs?|volume|scan|raw|data|x)(_\w+|\d+)?")
_LEAST_PIXELS = 64
_PIXELS_LOOKED_AT = 200_000
_FEW_VALUES, _MOST_CLASSES = 32, 256
_CHANGING_SHARE, _EDGE_SHARE, _EDGE_OF_FOREGROUND = 0.5, 0.4, 0.85
_SATURATED_OF_ALL, _SATURATED_OF_REST, _SATURATED_LOW = 0.25, 0.6, 0.99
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


def invalid_values(sample: Any) -> list[dict[str, Any]]:
    return _first_of_each_kind([flaw for path, value in _leaves(sample) for flaw in _flaws(_dotted(path), value)])


def flaws(sample: Any, classes: list[int] | None, label_keys: list[str]) -> dict[str, Any]:
    parts = list(_leaves(_whole(sample)))
    found = invalid_values(_whole(sample))
    numeric = [part for part in parts if _is_numeric(part[1])]
    labels = _labels(numeric, label_keys or _label_maps(sample))
    held: set[float] = set()
    for path, value in labels:
        values = [each for each in _values(value) if math.isfinite(each)]
        held.update(values[: _MOST_CLASSES + 1])
        if classes:
            kind, odd = "label", [each for each in values if each not in classes]
        else:
            kind, odd = "fraction", [each for each in values if each % 1] if _is_picture(value) else []
        if odd:
            found.append({"kind": kind, "part": _dotted(path), "count": len(odd), "values": odd[:_MOST_VALUES]})
    taken = {path for path, _ in labels}
    pictures = [part for part in numeric if part[0] not in taken and _is_picture(part[1])]
    images = [part for part in pictures if _IMAGE.fullmatch(_name(part[0]))] or pictures[:1]
    masked = any(_is_picture(value) for _, value in labels)
    flat = [flaw for path, value in images for flaw in _flat_image(_dotted(path), value)]
    if flat and len(flat) == len(images):  # one of several crops may well be background
        with_foreground = flat[0]["kind"] == "constant" and masked and len(held) > 1
        found.append({**flat[0], "kind": "constant-labelled"} if with_foreground else flat[0])
    return {
        "flaws": _first_of_each_kind(found),
        "labelled": bool(labels),
        "values": sorted(held)[: _MOST_CLASSES + 1],
        "masked": masked,
        "pictures": len(pictures),
    }


def _whole(sample: Any) -> Any:
    return sample.subject if isinstance(sample, Patches) else sample


def _first_of_each_kind(found: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Several crops of one bad volume are one fault."""
    return list({flaw["kind"]: flaw for flaw in reversed(found)}.values())


def _is_picture(value: Any) -> bool:
    shape = _shape(value) or []
    return sum(size > 1 for size in shape) > 1 and math.prod(shape) >= _LEAST_PIXELS


def _flat_image(place: str, value: Any) -> Iterator[dict[str, Any]]:
    """Background lies at the lowest value as a matter of course, so there only nearly all counts."""
    array = _array(value)
    if "complex" in str(array.dtype) or "bool" in str(array.dtype):
        return
    low, high, size = float(array.min()), float(array.max()), math.prod(array.shape)
    if not math.isfinite(high - low):
        return
    if low == high:
        yield {"kind": "constant", "part": place, "value": low}
        return
    at_low, at_high = int((array == array.min()).sum()), int((array == array.max()).sum())
    if at_high > max(_SATURATED_OF_ALL * size, _SATURATED_OF_REST * (size - at_low)):
        yield {"kind": "saturated", "part": place, "value": high, "share": at_high / size, "end": "highest"}
    elif at_low > _SATURATED_LOW * size:
        yield {"kind": "saturated", "part": place, "value": low, "share": at_low / size, "end": "lowest"}


def paths(sample: Any) -> list[str]:
    """The files that a sample says it came from, as those of MONAI and TorchIO do."""
    found = []
    for _, value in _leaves(_whole(sample)):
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


def _name(path: Path) -> str:
    names = [key for key in path if isinstance(key, str)]
    return names[-2] if names[1:] and names[-1] == "data" else "".join(names[-1:])  # TorchIO: label.data


def _labels(parts: list[tuple[Path, Any]], keys: list[str]) -> list[tuple[Path, Any]]:
    """The parts that are labels, by the first rule that finds any."""
    if keys:
        return [part for part in parts if {_name(part[0]), _dotted(part[0])} & set(keys)]
    for pattern in (_LABEL, _MASK):
        named = [part for part in parts if pattern.fullmatch(_name(part[0]))]
        named = [part for part in named if not (_VAGUE.fullmatch(_name(part[0])) and _looks_like_image(part[1]))]
        if named:
            return named
    later = [part for part in parts if part[0] and part[0][0] != 0 and not _name(part[0])]
    later = [part for part in later if not _looks_like_image(part[1])]
    # After two views of an image, a lone number may as well be the sample's index.
    later = [part for part in later if part[0][0] == 1 or _is_picture(part[1])]
    return [part for part in later if part[0][0] == later[0][0][0]]


def _looks_like_image(value: Any) -> bool:
    """An interpolated label has many values too, but only along its edges."""
    if not _is_picture(value):
        return False
    flat = _array(value).ravel()
    flat = flat[:: len(flat) // _PIXELS_LOOKED_AT | 1]
    values = _values(flat)
    whole = [each for each in values if not each % 1]
    if len(values) <= _FEW_VALUES:
        return not whole
    if len(whole) == len(values):
        return int((flat[1:] != flat[:-1]).sum()) > _CHANGING_SHARE * int((flat != values[0]).sum())
    fractions = int((flat % 1 != 0).sum())
    return fractions > min(_EDGE_SHARE * len(flat), _EDGE_OF_FOREGROUND * int((flat != 0).sum()))


def _label_maps(sample: Any) -> list[str]:
    """TorchIO says which images are labels, whatever they are called."""
    parts = _leaves(_whole(sample))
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


def _array(value: Any) -> Any:
    """A NumPy view where there is one: torch's own operators would start thread pools that training might not."""
    if not _is_tensor(value):
        return value
    plain = value.detach().as_subclass(sys.modules["torch"].Tensor).cpu()
    try:
        return plain.numpy()
    except (TypeError, RuntimeError):
        return plain


def _values(value: Any) -> list[float]:
    value = _array(value)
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
