"""The flags that describe an arrangement that preflight cannot recognise."""

import dataclasses
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from preflight.model.dataset_settings import DatasetSettings


def _option(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="Layout", show_default=False)


@dataclass(frozen=True)
class DatasetFlags:
    layout: Annotated[str | None, _option("NAME", "Take this layout instead of detecting one.")] = None
    images: Annotated[list[str] | None, _option("PATTERN", "Such as 'ct/{case}.nii.gz'; once for each channel.")] = None
    labels: Annotated[list[str] | None, _option("PATTERN", "Such as 'seg/{case}_gt.nii.gz'.")] = None
    image_key: Annotated[list[str] | None, _option("KEY", "The image in HDF5 and .npz; once for each channel.")] = None
    label_key: Annotated[str | None, _option("KEY", "The label in HDF5 and .npz.")] = None
    classes: Annotated[str | None, _option("CLASSES", "A count (3), values (0,1,4) or names (liver=1,tumour=2).")] = (
        None
    )
    label_kind: Annotated[str | None, _option("KIND", "classes, instances, soft, classification or none.")] = None
    splits: Annotated[list[str] | None, _option("FILE", "A list of cases such as train.txt; once for each.")] = None
    patient: Annotated[str | None, _option("REGEX", "Finds the patient in a case's id.")] = None
    base_dir: Annotated[str | None, _option("DIR", "Where a datalist's paths start.")] = None
    shape: Annotated[str | None, _option("SHAPE", "The spatial shape of every image, such as 512,512,*.")] = None
    rank: Annotated[int | None, _option("N", "The number of spatial axes of every image.")] = None
    dtype: Annotated[str | None, _option("DTYPE", "The stored type of every image, such as float32.")] = None
    patch_size: Annotated[str | None, _option("SHAPE", "The loader's crop, such as 96,96,96.")] = None

    def over(self, configured: "DatasetSettings") -> "DatasetSettings":
        """The config file's settings, with the flags that were given laid over them."""
        import msgspec

        from preflight.model.errors import UsageError

        values = msgspec.to_builtins(configured)
        if self.images:
            values["layout"] = None  # the patterns are the layout now
        for name, value in dataclasses.asdict(self).items():
            if value not in (None, []):
                values[name.replace("_", "-")] = _PARSERS[name](value) if name in _PARSERS else value
        try:
            return msgspec.convert(values, type(configured))
        except msgspec.ValidationError as error:
            flag = re.search(r"`\$\.([a-z-]+)", str(error))
            if flag is None:
                raise UsageError(str(error)) from None
            given = getattr(self, flag[1].replace("-", "_"))
            raise UsageError(f"--{flag[1]} cannot be {given!r}; it takes {_FORMS[flag[1]]}") from None


def _number(text: str) -> int | str:
    return int(text) if re.fullmatch(r"\s*-?[0-9]{1,18}\s*", text) else text.strip()


def _sizes(text: str) -> list[int | str]:
    return [_number(size) for size in re.split(r"[,x]", text.strip("()[] "))]


def _classes(text: str) -> object:
    if "=" in text:
        return {name.strip(): _number(value) for name, _, value in (item.partition("=") for item in text.split(","))}
    return [_number(value) for value in text.split(",")] if "," in text else _number(text)


_PARSERS = {"classes": _classes, "shape": _sizes, "patch_size": _sizes}
_FORMS = {
    "classes": "a count (3), values (0,1,4) or names (liver=1,tumour=2)",
    "label-kind": "classes, instances, soft, classification or none",
    "shape": "a length or * for each axis, such as 512,512,*",
    "patch-size": "a length for each axis, such as 96,96,96",
}
