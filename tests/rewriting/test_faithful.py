"""A rewritten file keeps all that its repair does not change."""

import os
import zipfile

import h5py
import hdf5plugin
import nibabel
import numpy as np
import pytest
import SimpleITK
import tifffile
from PIL import Image, PngImagePlugin

from preflight.model import repairs
from preflight.repair.task import Rewrite
from preflight.repair.worker_tasks import rewrite
from tests.support.running import read_file

ARRAY = np.arange(6 * 5 * 7, dtype="i2").reshape(6, 5, 7) % 4
OBLIQUE = nibabel.affines.from_matvec(nibabel.eulerangles.euler2mat(0.1, 0.2, 0.05) * (1, 2, 3), (10, -20, 30))
SWAP = repairs.MapValues(((1, 2), (2, 1)))
SWAPPED = np.array([0, 2, 1, 3])[ARRAY]


def rewritten(path, *todo, name=None):
    file, output = read_file(path), path.parent / "out" / (name or path.name)
    output.parent.mkdir(exist_ok=True)
    headers = tuple(file.volume(key) for key in {repair.key for repair in todo})
    paths = {"path": os.fsencode(path), "outputs": (os.fsencode(output),)}
    result = rewrite(Rewrite(format=file.format, repairs=todo, headers=headers, partners={}, **paths))
    return result.refusal or output


def itk_affine(image):
    flip = np.diag([-1, -1, 1])
    matrix = flip @ np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    return nibabel.affines.from_matvec(matrix, flip @ image.GetOrigin())


@pytest.mark.parametrize(
    ("name", "kind", "order"),
    [
        ("a.nii.gz", "Nifti1Image", "<"),
        ("a.nii", "Nifti1Image", ">"),
        ("a.nii", "Nifti2Image", "<"),
        ("a.hdr", "Nifti1Pair", "<"),
    ],
)
def test_nifti_keeps_its_scaling_fields_and_extensions(tmp_path, name, kind, order):
    kind = getattr(nibabel, kind)
    image = kind(ARRAY, OBLIQUE, kind.header_class(endianness=order), dtype="i2")
    image.set_qform(OBLIQUE, 1), image.set_sform(OBLIQUE, 4)
    image.header["descrip"], image.header["cal_max"] = b"kept", 7
    (
        image.header.set_slope_inter(0.5, -1024),
        image.header.set_dim_info(0, 1, 2),
        image.header.set_xyzt_units("mm", "sec"),
    )
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"a note"))
    nibabel.save(image, tmp_path / name)
    old, path = nibabel.load(tmp_path / name), rewritten(tmp_path / name, repairs.Reorient("IRP"))
    new = nibabel.load(path)
    assert (nibabel.aff2axcodes(new.affine), new.header.get_dim_info()) == (tuple("IRP"), (1, 2, 0))
    back = nibabel.as_closest_canonical(new)
    assert np.array_equal(back.dataobj, old.dataobj) and np.allclose(back.affine, OBLIQUE, atol=1e-4)
    assert np.allclose(new.get_qform(), new.get_sform(), atol=1e-4)
    assert (new.dataobj.slope, new.dataobj.inter, new.get_data_dtype()) == (0.5, -1024, old.get_data_dtype())
    moved = ("dim", "pixdim", "quatern", "qoffset", "srow")
    assert all(
        new.header[key].tobytes() == old.header[key].tobytes() for key in old.header if not key.startswith(moved)
    )
    assert new.header.extensions == old.header.extensions
    if kind is not nibabel.Nifti2Image:
        itk = SimpleITK.ReadImage(str(path))
        assert np.array_equal(SimpleITK.GetArrayFromImage(itk).T, new.dataobj)
        assert np.allclose(itk_affine(itk), new.affine, atol=1e-3)


def test_a_nifti_header_is_not_touched_by_a_change_of_values(tmp_path):
    nibabel.save(nibabel.Nifti1Image(ARRAY[..., None, None].repeat(2, 4), OBLIQUE), tmp_path / "a.nii")
    path = rewritten(tmp_path / "a.nii", SWAP)
    assert path.read_bytes()[:352] == (tmp_path / "a.nii").read_bytes()[:352]
    assert np.array_equal(nibabel.load(path).dataobj[..., 0, 1], SWAPPED)


@pytest.mark.parametrize(
    ("name", "compressed"), [("a.nrrd", True), ("a.nhdr", False), ("a.mha", False), ("a.mhd", True)]
)
def test_itk_formats_keep_their_fields_and_compression(tmp_path, name, compressed):
    nibabel.save(nibabel.Nifti1Image(ARRAY, OBLIQUE), tmp_path / "a.nii")
    image = SimpleITK.ReadImage(str(tmp_path / "a.nii"))
    image.SetMetaData("site", "north"), image.SetMetaData("Segment0_LabelValue", "1")
    SimpleITK.WriteImage(image, str(tmp_path / name), compressed)
    path = rewritten(tmp_path / name, SWAP, repairs.Reorient("LPS"))
    new = SimpleITK.ReadImage(str(path))
    back = SimpleITK.DICOMOrient(new, "RAS")
    assert np.array_equal(SimpleITK.GetArrayFromImage(new).T, SWAPPED[::-1, ::-1])
    assert np.allclose(itk_affine(back), OBLIQUE, atol=1e-4) and new.GetPixelID() == image.GetPixelID()
    assert new.GetMetaData("site") == "north"
    assert name.startswith("a.m") or new.GetMetaData("Segment0_LabelValue") == "2"
    assert (b"gzip" in path.read_bytes() or b"CompressedData = True" in path.read_bytes()) == compressed


def test_a_format_that_cannot_hold_the_result_is_refused(tmp_path):
    nibabel.save(nibabel.Nifti1Image(ARRAY, OBLIQUE), tmp_path / "a.nii")
    assert "in its place" in rewritten(tmp_path / "a.nii", repairs.Convert("a.gipl"), name="a.gipl")
    assert "do not fit" in rewritten(tmp_path / "a.nii", repairs.Rescale(-1), repairs.Cast("uint8"))


@pytest.mark.parametrize(
    "filters", [{"compression": "gzip", "compression_opts": 7, "shuffle": True}, hdf5plugin.Zstd()]
)
@pytest.mark.parametrize(
    "repair", [repairs.MapValues(SWAP.mapping, key="g/label"), repairs.Turn((2, 1, 0), key="g/label")]
)
def test_hdf5_keeps_other_keys_attributes_and_filters(tmp_path, filters, repair):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.attrs["site"], file["name"], file["image"] = "north", "a text", ARRAY * 1.5
        label = file.create_dataset("g/label", data=ARRAY, chunks=(3, 5, 7), fillvalue=3, **filters)
        label.attrs.update(spacing=(1.0, 2.0, 3.0), unit="mm")
    with h5py.File(tmp_path / "a.h5") as old, h5py.File(rewritten(tmp_path / "a.h5", repair)) as new:
        label = new["g/label"]
        assert np.array_equal(label, ARRAY.T if isinstance(repair, repairs.Turn) else SWAPPED)
        assert (label.dtype, label.fillvalue, label._filters) == (ARRAY.dtype, 3, old["g/label"]._filters)
        assert (list(label.attrs["spacing"]), label.attrs["unit"], new.attrs["site"]) == ([1, 2, 3], "mm", "north")
        assert new["name"][()] == b"a text" and np.array_equal(new["image"], old["image"])


def test_numpy_files_keep_their_other_members_order_and_compression(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", label=ARRAY, name="a text", image=ARRAY * 1.5)
    path = rewritten(tmp_path / "a.npz", repairs.MapValues(SWAP.mapping, key="label"))
    with zipfile.ZipFile(tmp_path / "a.npz") as old, zipfile.ZipFile(path) as new, np.load(path) as arrays:
        assert [(m.filename, m.compress_type) for m in new.infolist()] == [(name, 8) for name in old.namelist()]
        assert new.read("name.npy") == old.read("name.npy") and np.array_equal(arrays["label"], SWAPPED)
    np.save(tmp_path / "a.npy", np.asfortranarray(ARRAY, ">i2"))
    array = np.load(rewritten(tmp_path / "a.npy", SWAP))
    assert (array.dtype.str, array.flags.f_contiguous) == (">i2", True) and np.array_equal(array, SWAPPED)


@pytest.mark.parametrize("palette", [[0, 0, 0, 9, 9, 9, 200, 0, 0, 0, 200, 0], None])
def test_png_keeps_its_palette_depth_and_texts(tmp_path, palette):
    picture, texts = Image.fromarray(ARRAY[0].astype("u1" if palette else "u2")), PngImagePlugin.PngInfo()
    if palette:
        picture.putpalette(palette)
    texts.add_text("Author", "a lab")
    picture.save(tmp_path / "a.png", pnginfo=texts, dpi=(254, 254))
    with Image.open(rewritten(tmp_path / "a.png", SWAP)) as new:
        assert (new.mode, new.getpalette(), new.text) == (picture.mode, palette, {"Author": "a lab"})
        assert new.info["dpi"] == (254, 254) and np.array_equal(new, SWAPPED[0])


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "metadata": {"axes": "ZYX", "spacing": 3.0}},
        {"ome": True},
        {"compression": "zlib", "metadata": {"site": 1}},
    ],
)
def test_tiff_keeps_its_description_resolution_and_compression(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", ARRAY, resolution=(2.5, 4), **options)
    with tifffile.TiffFile(tmp_path / "a.tif") as old, tifffile.TiffFile(rewritten(tmp_path / "a.tif", SWAP)) as new:
        assert np.array_equal(new.asarray(), SWAPPED) and new.series[0].axes == old.series[0].axes
        for field in ("description", "resolution", "compression", "dtype"):
            assert getattr(new.pages[0], field) == getattr(old.pages[0], field)
