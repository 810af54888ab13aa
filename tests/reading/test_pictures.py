import dataclasses
import io
import os
import tracemalloc

import h5py
import msgspec
import numpy as np
import pytest
from PIL import Image, ImageColor

from preflight.measure.palette import NOT_FINITE, class_colour
from preflight.model.dataset import Case, Dataset, Reader
from preflight.model.finding import Location
from preflight.reading.pictures import choosing, with_pictures
from tests.support.browsing import illustrated, pairs
from tests.support.outcomes import finding, outcome
from tests.support.phantoms import affine, save_nifti
from tests.support.running import read_file, run_cli

SHAPE = (40, 30, 10)
SPACING = (1.0, 1.0, 8.0)


def marked(region=np.s_[28:36, 20:26, 6:9], shape=SHAPE):
    """By default in the patient's right, anterior and superior part."""
    label = np.zeros(shape, np.uint8)
    label[region] = 1
    return label


def lit(label):
    return label.astype(np.float32) * 100


def flagged(root, images, labels, **facts):
    """An outcome with one flagged case. Volumes are given as "file" or "file:key"."""
    files = {path: read_file(root / path) for path in {name.partition(":")[0] for name in (*images, *labels)}}

    def volume(name):
        path, _, key = name.partition(":")
        return msgspec.structs.replace(files[path].volume(key or None), path=path)

    case = Case(id="a", images=tuple(map(volume, images)), labels=tuple(map(volume, labels)), files=tuple(files))
    dataset = Dataset(root=str(root), name="d", layout="x", title="x", cases=(case,), files=files, **facts)
    return dataclasses.replace(outcome(finding(case="a")), dataset=dataset, workers=0)


def picture_of(root, image, label, image_affine=None, label_affine=None, **facts):
    image_affine = affine(SPACING) if image_affine is None else image_affine
    save_nifti(root / "i.nii.gz", image, image_affine)
    save_nifti(root / "l.nii.gz", label, image_affine if label_affine is None else label_affine)
    return drawn(flagged(root, ["i.nii.gz"], ["l.nii.gz"], **facts))


def drawn(subject):
    result = with_pictures(subject).pictures.cases["a"]
    assert result.failures == ()
    return result.own[0]


def bright(view):
    return (
        np.array(Image.open(io.BytesIO(view.image)).convert("L").resize((view.width, view.height), Image.NEAREST)) > 127
    )


def tinted(view, colour=None):
    pixels = np.array(Image.open(io.BytesIO(view.overlay)).convert("RGBA"))
    return (pixels[..., 3] > 0) & (pixels[..., :3] == ImageColor.getrgb(colour or class_colour(1))).all(axis=-1)


def overlap(view):
    return (bright(view) & tinted(view)).sum() / (bright(view) | tinted(view)).sum()


def test_three_slices_pass_through_the_label_in_true_proportions(tmp_path):
    picture = picture_of(tmp_path, lit(marked()), marked())
    assert [(view.caption.split()[0], view.width, view.height) for view in picture.views] == [
        ("axial", 192, 144),
        ("coronal", 192, 384),
        ("sagittal", 144, 384),
    ]
    assert all(overlap(view) > 0.9 for view in picture.views) and picture.views[0].by_header is None


def test_views_follow_the_radiological_convention(tmp_path):
    views = picture_of(tmp_path, lit(marked()), marked()).views
    assert [view.sides for view in views] == ["RLAP", "RLSI", "APSI"]
    for view in views:
        rows, columns = np.nonzero(tinted(view))
        assert rows.max() < view.height / 2 and columns.max() < view.width / 2


def test_the_order_of_storage_does_not_change_the_picture(tmp_path):
    turned = marked().transpose(2, 0, 1)[:, ::-1]
    matrix = np.array([[0, -1, 0, 0], [0, 0, 1, 0], [8, 0, 0, 0], [0, 0, 0, 1.0]])
    usual, other = picture_of(tmp_path, lit(marked()), marked()), picture_of(tmp_path, lit(turned), turned, matrix)
    assert [(view.image, view.overlay) for view in usual.views] == [(view.image, view.overlay) for view in other.views]


def test_a_mirrored_label_is_seen_beside_its_organ(tmp_path):
    axial = picture_of(tmp_path, lit(marked()), marked()[::-1]).views[0]
    assert bright(axial).any() and tinted(axial).any() and overlap(axial) == 0


def test_a_shifted_header_gets_a_second_row(tmp_path):
    picture = picture_of(tmp_path, lit(marked()), marked(), label_affine=affine(SPACING, (-150, -120, -90)))
    axial = picture.views[0]
    assert overlap(axial) > 0.9 and overlap(msgspec.structs.replace(axial, overlay=axial.by_header)) == 0


def test_a_reader_that_reorients_is_shown_what_it_will_see(tmp_path):
    flipped = affine((-1, 1, 8), (-101, -120, -90))
    reader = Reader("NibabelIOWithReorient", "nibabel", reorients=True)
    picture = picture_of(tmp_path, lit(marked()), marked()[::-1], label_affine=flipped, reader=reader)
    assert all(overlap(view) > 0.9 for view in picture.views) and picture.views[0].by_header is None


def test_slices_meet_a_label_whose_centroid_lies_outside_it(tmp_path):
    kidneys = marked(np.s_[2:6, 2:6, 1:3]) + marked(np.s_[34:38, 24:28, 7:9])
    assert all(tinted(view).any() for view in picture_of(tmp_path, lit(kidneys), kidneys).views)


def test_slices_meet_a_single_undeclared_voxel(tmp_path):
    label = marked() + 7 * marked(np.s_[3, 4, 1])
    picture = picture_of(tmp_path, lit(label), label, classes={0: "background", 1: "organ"})
    assert all(tinted(view, class_colour(7)).any() for view in picture.views) and "7: undeclared" in picture.legend


def test_nan_has_a_colour_of_its_own(tmp_path):
    picture = picture_of(
        tmp_path, np.where(marked(), np.nan, 1).astype(np.float32), np.zeros(SHAPE, np.uint8) + marked()
    )
    assert tinted(picture.views[0], NOT_FINITE).any() and picture.legend["NaN or Inf"] == NOT_FINITE


@pytest.mark.parametrize(
    "label", [np.zeros(SHAPE, np.uint8), marked(shape=(60, 22, 7)), marked()[:, :, 7]], ids=range(3)
)
def test_an_empty_or_misshapen_label_still_gives_three_slices(tmp_path, label):
    assert len(picture_of(tmp_path, np.zeros(SHAPE, np.int16), label).views) == 3


def test_a_2d_array_with_channels_gives_one_view_as_numpy_holds_it(tmp_path):
    label = marked(np.s_[2:8, 30:38], (20, 40))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["image"], file["label"] = np.stack([lit(label), 1 - lit(label)]), label
    (view,) = drawn(flagged(tmp_path, ["a.h5:image"], ["a.h5:label"])).views
    rows, columns = np.nonzero(tinted(view))
    assert view.width == 2 * view.height and overlap(view) > 0.9
    assert rows.max() < view.height / 2 and columns.min() > view.width / 2


def test_masks_without_an_image_get_a_colour_each(tmp_path):
    save_nifti(tmp_path / "liver.nii", marked(np.s_[5:35, 5:25, 2:9]))
    save_nifti(tmp_path / "tumour.nii", marked(np.s_[15:25, 10:20, 3:8]))
    picture = drawn(flagged(tmp_path, [], ["liver.nii", "tumour.nii"]))
    assert picture.legend == {"liver.nii": class_colour(1), "tumour.nii": class_colour(2)}


def test_a_large_volume_is_never_held_in_memory(tmp_path):
    save_nifti(tmp_path / "l.nii", marked(np.s_[50:150, 50:150, 100:1500], (200, 200, 1600)))
    subject = flagged(tmp_path, [], ["l.nii"])
    drawn(subject)  # imports are not what is measured
    tracemalloc.start()
    try:
        drawn(subject)
        assert tracemalloc.get_traced_memory()[1] < 32_000_000  # half of the volume
    finally:
        tracemalloc.stop()


def test_a_file_that_changed_costs_its_picture_and_is_named(tmp_path):
    save_nifti(tmp_path / "l.nii", marked())
    subject = dataclasses.replace(flagged(tmp_path, [], ["l.nii"]), workers=1)
    save_nifti(tmp_path / "l.nii", marked(shape=(5, 5, 5)))
    result = with_pictures(subject)
    assert "l.nii has changed" in result.pictures.cases["a"].failures[0] and result.report == subject.report


@pytest.mark.skipif(os.name != "posix" or os.uname().sysname != "Linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8_is_drawn(tmp_path):
    save_nifti(tmp_path / "caf\udce9.nii", marked())
    assert drawn(flagged(tmp_path, [], ["caf\udce9.nii"])).source == "caf\\xe9.nii"


def test_of_too_many_cases_the_flagged_and_the_extreme_are_drawn(tmp_path, monkeypatch):
    for name, value in {"MOST_CASES": 4, "_SPREAD": 0}.items():
        monkeypatch.setattr(choosing, name, value)
    save_nifti(tmp_path / "i.nii", lit(marked()))
    save_nifti(tmp_path / "large.nii", lit(marked(shape=(40, 30, 50))))
    one = flagged(tmp_path, ["i.nii", "large.nii"], [])
    usual, large = one.dataset.cases[0].images
    cases = tuple(Case(id=id, images=(large if id == "h" else usual,)) for id in "abcdefghij")
    report = outcome(*(finding(case=id) for id in "abcde"), finding("label-empty", "warning", case="f")).report
    many = dataclasses.replace(one, report=report, dataset=msgspec.structs.replace(one.dataset, cases=cases))
    assert list(with_pictures(many).pictures.cases) == ["a", "f", "b", "h"]


def test_a_picture_of_noise_shrinks_until_it_fits_its_share_of_the_page(tmp_path, monkeypatch):
    monkeypatch.setattr("preflight.reading.pictures._PIXELS", {2200: 144})
    random = np.random.default_rng(0)
    save_nifti(tmp_path / "i.nii", random.integers(0, 255, (140, 140, 100), np.uint8))
    save_nifti(tmp_path / "l.nii", random.integers(0, 5, (140, 140, 100), np.uint8))
    subject = dataclasses.replace(flagged(tmp_path, ["i.nii"], ["l.nii"]), report=outcome().report)
    assert 2000 * sum(len(view.image + view.overlay) for view in drawn(subject).views) < 14_000_000


def test_a_view_passes_through_the_slice_that_a_finding_names(tmp_path):
    save_nifti(tmp_path / "i.nii", lit(marked()))
    save_nifti(tmp_path / "l.nii", marked())
    located = msgspec.structs.replace(finding(files=["i.nii"], case="a"), location=Location(slice=2))
    picture = drawn(dataclasses.replace(flagged(tmp_path, ["i.nii"], ["l.nii"]), report=outcome(located).report))
    assert picture.views[0].caption == "axial slice 2" and "The fault is in slice 2 of axis 2." in picture.notes


@pytest.mark.parametrize(("organ", "black"), [(120, -200), (-800, -900)])
def test_the_grey_window_follows_the_dataset_and_not_a_wrong_label(tmp_path, organ, black):
    def change(index, image, label):
        image = np.where(label > 0, organ + image % 9, image).astype(np.int16)
        return image, np.roll(label, 20, axis=0) * (image < -500) if index == 3 else label, None

    cases = illustrated(pairs(tmp_path, 5, change)).pictures.cases
    assert {pictures.own[0].window for pictures in cases.values()} == {(black, 350)}


def test_pictures_come_from_the_cache_until_the_voxels_change(tmp_path):
    def scanned(label):
        save_nifti(tmp_path / "l.nii", label)
        return dataclasses.replace(flagged(tmp_path, [], ["l.nii"]), cache=True)

    subject = scanned(marked())
    first = drawn(subject)
    (tmp_path / "l.nii").unlink()
    assert drawn(subject) == first
    assert "is gone" in with_pictures(dataclasses.replace(subject, cache=False)).pictures.cases["a"].failures[0]
    assert drawn(scanned(marked()[::-1])) != first


def test_a_colour_picture_keeps_its_colours(tmp_path):
    mask = marked(np.s_[2:8, 30:38], (20, 40))
    Image.fromarray(np.dstack([mask * 255, mask * 0, 255 - mask * 255])).save(tmp_path / "i.png")
    Image.fromarray(mask).save(tmp_path / "l.png")
    (view,) = drawn(flagged(tmp_path, ["i.png"], ["l.png"])).views
    shown = Image.open(io.BytesIO(view.image))
    assert shown.size == (40, 20)
    assert [*shown.getpixel((33, 4)), *shown.getpixel((4, 15))] == pytest.approx([255, 0, 0, 0, 0, 255], abs=12)
    assert tinted(view)[4 * view.height // 20, 33 * view.width // 40]


def test_arrays_in_fortran_order_meet_their_label(tmp_path):
    np.savez(tmp_path / "a.npz", image=np.asfortranarray(lit(marked())), label=marked())
    picture = drawn(flagged(tmp_path, ["a.npz:image"], ["a.npz:label"]))
    assert len(picture.views) == 3 and all(overlap(view) > 0.9 for view in picture.views)
    assert picture.notes == ("The file has no spacing: axis 2 is stretched 1.5 times.",)


def test_a_plugins_format_is_drawn(tmp_path):
    (tmp_path / "plugin.py").write_text(
        "import numpy, preflight\n"
        "@preflight.file_format('acme', extensions=['.acme'])\n"
        "def read(path):\n"
        "    values = numpy.fromfile(path, 'uint8')\n"
        "    yield preflight.Stream(preflight.Volume(shape=(40, 30, 10), dtype='uint8'), [values])\n"
    )
    (tmp_path / "data").mkdir()
    marked().tofile(tmp_path / "data" / "a.acme")
    run = run_cli("scan", tmp_path / "data", "--no-env", "--plugin", tmp_path / "plugin.py", "--format", "html")
    assert "data:image/png" in run.stdout


def test_a_label_that_lies_beyond_its_image_is_said_to_be_cut_off(tmp_path):
    picture = picture_of(tmp_path, lit(marked())[:20, :15], marked())
    assert not any(view.overlay and tinted(view).any() for view in picture.views)
    assert any("another shape" in note for note in picture.notes)
    assert not any("another shape" in note for note in picture_of(tmp_path, lit(marked()), marked()).notes)
