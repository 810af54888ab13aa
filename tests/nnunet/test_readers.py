"""A grid of endings, readers, ranks and channels, through preflight and through nnU-Net's reader and preprocessing."""

import contextlib
import io
import json
import warnings

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image

from tests.support.nnunet import needs_nnunet
from tests.support.running import scan_data

pytestmark = needs_nnunet

UNNAMED = "unnamed"
READERS = (
    UNNAMED,
    None,
    "NaturalImage2DIO",
    "SimpleITKIO",
    "SimpleITKIOWithReorient",
    "Tiff3DIO",
    "NibabelIO",
    "NibabelIOWithReorient",
)
ITK = (".nii.gz", ".nii", ".nrrd", ".mha", ".mhd", ".gipl")
# The axes of the image, with the slowest first. S stands for the samples of a pixel, and C for stacked channels.
FORMS = [
    *((ending, axes, 1) for ending in (*ITK, ".tif", ".tiff") for axes in ("YX", "ZYX")),
    *((ending, "CZYX", 2) for ending in (".nii.gz", ".nrrd", ".tif")),
    *((ending, "YX", 1) for ending in (".png", ".bmp", ".jpg")),
    *((ending, "YXS", count) for ending in (".png", ".tif") for count in (2, 3, 4)),
    *((ending, "YXS", 3) for ending in (".bmp", ".tiff", ".mha")),
    (".tif", "SYX", 3),
    (".tif", "ZCYX", 2),
    (".tif", "ZYXS", 3),
    (".mha", "ZYXS", 3),
]


def deliberate(ending, axes):
    """Why preflight fails a dataset that gets through nnU-Net's preprocessing."""
    if axes == "CZYX" and ending in ITK:
        return "nnU-Net documents one file for each channel, and its verifier refuses a 4D file"
    if ending == ".mha" and axes == "YXS":
        return "a MetaImage of colours is read only through a plugin that imageio happens to have"
    if ending == ".jpg":
        return "JPEG changes the values of a label"
    return None


def write(path, array, axes):
    ending = path.name[path.name.index(".") :]
    path.parent.mkdir(parents=True, exist_ok=True)
    if ending in ITK:
        sitk.WriteImage(sitk.GetImageFromArray(array, isVector="S" in axes), str(path))
    elif ending not in (".tif", ".tiff"):
        Image.fromarray(array).save(path)
    elif "S" in axes:
        has_alpha = array.shape[axes.index("S")] == 2
        form = {"photometric": "minisblack", "extrasamples": [2]} if has_alpha else {"photometric": "rgb"}
        tifffile.imwrite(path, array, planarconfig="separate" if axes == "SYX" else "contig", **form)
    else:
        tifffile.imwrite(path, array, photometric="minisblack", metadata={"axes": axes})


def build(root, ending, axes, count):
    sizes = {"Z": 7, "Y": 20, "X": 24, "S": count, "C": count}
    spatial = "".join(axis for axis in axes if axis in "ZYX")
    random = np.random.default_rng(0)
    for number in range(2):
        label = np.zeros([sizes[axis] for axis in spatial], "u1")
        label[..., 5 + number : 14, 6:17] = 1
        image = random.integers(1, 200, [sizes[axis] for axis in axes], "u1")
        write(root / "imagesTr" / f"case{number}_0000{ending}", image, axes)
        write(root / "labelsTr" / f"case{number}{ending}", label, spatial)
    channels = {str(number): f"channel{number}" for number in range(count)}
    return {"channel_names": channels, "labels": {"background": 0, "a": 1}, "numTraining": 2, "file_ending": ending}


def nnunet_accepts(root, entries):
    """It reads and preprocesses a case into what its network takes, and can write a prediction."""
    from nnunetv2.imageio.reader_writer_registry import determine_reader_writer_from_dataset_json
    from nnunetv2.preprocessing.preprocessors.default_preprocessor import DefaultPreprocessor
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    ending, count = entries["file_ending"], len(entries["channel_names"])
    image, label = str(root / "imagesTr" / f"case0_0000{ending}"), str(root / "labelsTr" / f"case0{ending}")
    settings = {"spacing": [1, 1], "architecture": {}, "use_mask_for_norm": [False] * count}
    settings["normalization_schemes"] = ["ZScoreNormalization"] * count
    for part in ("data", "seg"):
        settings[f"resampling_fn_{part}"] = "resample_data_or_seg_to_shape"
        settings[f"resampling_fn_{part}_kwargs"] = {"is_seg": part == "seg"}
    try:
        with contextlib.redirect_stderr(io.StringIO()), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            reader = determine_reader_writer_from_dataset_json(entries, image, verbose=False)
            plans = PlansManager(
                {
                    "image_reader_writer": reader.__name__,
                    "transpose_forward": [0, 1, 2],
                    "foreground_intensity_properties_per_channel": {str(number): {} for number in range(count)},
                    "configurations": {"2d": settings},
                }
            )
            data, seg, properties = DefaultPreprocessor(False).run_case(
                [image], label, plans, plans.get_configuration("2d"), entries
            )
            reader().write_seg(reader().read_seg(label)[0][0], str(root.parent / f"predicted{ending}"), properties)
    except Exception:
        return False
    return data.shape == (count, *seg.shape[1:]) and len(seg) == 1 and data.size == count * seg.size


@pytest.mark.parametrize(("ending", "axes", "count"), FORMS)
def test_preflight_passes_what_nnunet_can_train_on_and_nothing_else(tmp_path, ending, axes, count):
    root = tmp_path / "Dataset001_Grid"
    plain, wrong = build(root, ending, axes, count), {}
    for reader in READERS:
        entries = plain if reader == UNNAMED else {**plain, "overwrite_image_reader_writer": reader}
        (root / "dataset.json").write_text(json.dumps(entries))
        errors = [found for found in scan_data(root).report.findings if found.severity == "error"]
        if bool(errors) == (nnunet_accepts(root, entries) and not deliberate(ending, axes)):
            wrong[reader] = [f"{found.check}: {found.message}" for found in errors[:1]] or "passed"
    assert wrong == {}
