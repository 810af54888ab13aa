"""Arrangements that no word explains, and that the values and grids of the files do."""

import shlex

import numpy as np
import pytest
import SimpleITK

from tests.support.arranging import Scan, build, image, label, save

SIZE = (48, 48)
PEOPLE = ("anna", "bruno", "chen", "dara")


def disc(x=24, y=24, radius=9):
    rows, columns = np.indices(SIZE)
    return ((rows - y) ** 2 + (columns - x) ** 2 < radius**2).astype(np.uint8) * 255


def draw(root, images, masks, ids=range(1, 6)):
    """`masks` gives the array for each pattern."""
    build(root, images, ids=ids, shape=SIZE)
    for pattern, array in masks.items():
        for id in ids:
            save(root / pattern.format(id), array)
    return root


def cases(scan):
    return {tuple(v.path for v in case.images): [v.path for v in case.labels] for case in scan.dataset.cases}


def left_out(scan):
    return {item.path: item.kind for item in scan.dataset.left_out}


# The images, the training labels, and masks that are no training labels.
ARRANGEMENTS = {
    "two raters in one folder": ("E_{}L.jpg", {"E_{}L_1stObs.png": disc()}, {"E_{}L_2ndObs.png": disc(25)}),
    "a folder a rater": ("fundus/{}.png", {"A/{}.png": disc()}, {"B/{}.png": disc(25)}),
    "numbered raters": ("img/{}_x.png", {"1st_manual/{}_manual1.gif": disc()}, {"2nd_manual/{}_manual2.gif": disc(25)}),
    "only the ending differs": ("s{}.jpg", {"s{}.png": disc()}, {}),
    "the ending, in a folder named for the task": ("Segmentation/s{}.jpg", {"Segmentation/s{}.png": disc()}, {}),
    "the ending, in a folder of images": ("images/s{}.jpg", {"images/s{}.png": disc()}, {}),
    "compressed masks": ("a/s{}.jpg", {"b/s{}.jpg": disc()}, {}),
    "masks that count from one": ("a/s{}.jpg", {"b/s{}.png": disc() // 255 + 1}, {}),
    "a word before and after": ("frames/n{}od_d.png", {"drawn/bw_n{}od_d_black.png": disc()}, {}),
    "a drawing beside a field of view": ("e/{}.png", {"vessels/{}.png": disc()}, {"mask/{}_mask.png": disc(radius=23)}),
    "both called masks": ("e{}.png", {"e{}_vessel_mask.png": disc()}, {"e{}_fov_mask.png": disc(radius=23)}),
    "named after the finding": ("K{0}/K{0}_Photo_Image/K{0}.bmp", {"K{0}/K{0}_lesion/K{0}_lesion.bmp": disc()}, {}),
    "a folder a side": ("cxr/{}.png", {"leftMask/{}.png": disc(12), "rightMask/{}.png": disc(36)}, {}),
    "a cup within its disc": ("images/{}.png", {"gt/{}_cup.png": disc(radius=5), "gt/{}_disc.png": disc()}, {}),
    "the structure after the word": ("c{}.png", {"c{}_seg_liver.png": disc(12), "c{}_seg_spleen.png": disc(36)}, {}),
    "structures in unnamed folders": ("ct/{}.png", {"liver/{}.png": disc(12), "spleen/{}.png": disc(36)}, {}),
    "a split's word in the image's name": ("Test_Image_{}.png", {"mask_{}.png": disc()}, {}),
    "gt in every id": ("GT_{}.png", {"GT_{}_seg.png": disc()}, {}),
    "predictions under a model's name": ("images/{}.png", {"labels/{}.png": disc()}, {"unet/{}.png": disc(26)}),
    "numbered folders": ("0{}/t000.tif", {"0{}_GT/SEG/man_seg000.tif": disc()}, {}),
    "raters beside each series": (
        "n{}/images/s-1.png",
        {"n{}/mask-0/s-1.png": disc()},
        {"n{}/mask-1/s-1.png": disc(25)},
    ),
    "input and output": ("input/{}.png", {"output/{}.png": disc()}, {}),
}


@pytest.mark.parametrize("name", ARRANGEMENTS)
def test_each_mask_finds_its_role_and_is_missed_when_gone(tmp_path, name):
    pattern, labels, helpers = ARRANGEMENTS[name]
    scan = Scan(draw(tmp_path, pattern, labels | helpers))
    assert cases(scan) == {(pattern.format(n),): [mask.format(n) for mask in labels] for n in range(1, 6)}
    assert scan.dataset.cases[0].helper_files == tuple(mask.format(1) for mask in helpers)
    assert (scan.alarms, scan.dataset.left_out) == ([], ())
    gone = next(iter(labels)).format(3)
    (tmp_path / gone).unlink()
    scan = Scan(tmp_path)
    assert [check for check, _ in scan.alarms] == ["pair-label-missing"]
    assert [gap.expected for gap in scan.dataset.gaps] == [gone]


@pytest.mark.parametrize("name", ARRANGEMENTS)
def test_a_mask_does_not_settle_for_another_image(tmp_path, name):
    pattern, labels, helpers = ARRANGEMENTS[name]
    (draw(tmp_path, pattern, labels | helpers) / pattern.format(3)).unlink()
    scan = Scan(tmp_path)
    assert [(gap.kind, gap.expected) for gap in scan.dataset.gaps] == [("image", pattern.format(3))]
    assert len(scan.dataset.cases) == 5


@pytest.mark.parametrize("name", ["two raters in one folder", "a cup within its disc", "named after the finding"])
def test_the_flags_in_the_report_give_the_same_pairs(tmp_path, name):
    pattern, labels, helpers = ARRANGEMENTS[name]
    scan = Scan(draw(tmp_path, pattern, labels | helpers))
    words = shlex.split(scan.dataset.inferred[-1].partition(": ")[2])
    flags = list(zip(words[::2], words[1::2], strict=True))
    told = Scan(tmp_path, **{role: [v for flag, v in flags if flag == f"--{role}"] for role in ("images", "labels")})
    assert (told.dataset.certain, cases(told)) == (True, cases(scan))


def test_each_image_has_the_organs_that_it_shows(tmp_path):
    organs = ["liver", "spleen", "left_kidney", "gall_bladder", "colon", "aorta"]
    for n in range(5):
        masks = {f"masks/ct_{{}}_{organ}_000.png": disc(8 * k + 4, radius=4) for k, organ in enumerate(organs)}
        draw(tmp_path, "images/ct_{}.png", dict([*masks.items()][n : n + 2]), ids=[f"{n}_{40 + n}"])
    scan = Scan(tmp_path)
    assert (scan.alarms, {mask.name for mask in scan.dataset.cases[2].labels}) == ([], set(organs[2:4]))
    save(tmp_path / "images/ct_9_49.png", image(shape=SIZE))
    assert Scan(tmp_path).only("pair-label-missing", "warning").files == ("images/ct_9_49.png",)


@pytest.mark.parametrize(("scan", "mask"), [("images/c{}.png", "masks/c{}_%s.png"), ("p{}/ct.png", "p{}/%s.png")])
def test_each_mask_is_named_after_what_it_shows(tmp_path, scan, mask):
    draw(tmp_path, scan, {mask % "nevus": disc()}, range(8))
    result = Scan(draw(tmp_path, scan, {mask % "melanoma": disc()}, (8, 9)))
    assert (result.alarms, [len(case.labels) for case in result.dataset.cases]) == ([], [1] * 10)


def test_a_longer_id_is_not_a_structure_of_a_shorter_one(tmp_path):
    draw(tmp_path, "images/u{}.png", {"labels/u{}_wound.png": disc()}, ids=["1", "1_1", "1_2", "2", "2_1"])
    (tmp_path / "images/u1_2.png").unlink()
    assert Scan(tmp_path).only("pair-image-missing").files == ("labels/u1_2_wound.png",)


def test_a_second_lesion_is_no_fault_but_a_second_version_is(tmp_path):
    draw(tmp_path, "b ({}).png", {"b ({})_mask.png": disc(12)}, range(12))
    assert Scan(draw(tmp_path, (), {"b ({})_mask_1.png": disc(36)}, (3, 4))).alarms == []
    save(tmp_path / "b (7)_mask_final_v2.png", disc(13))
    assert "b (7)_mask.png" in Scan(tmp_path).only("name-ambiguous", "warning").message


def test_a_copy_of_an_image_is_no_case(tmp_path):
    build(tmp_path, "images/c{}.png", "labels/c{}.png")
    scan = Scan(build(tmp_path, "images/c{} (1).png", ids=[2]))
    assert scan.only("name-ambiguous", "warning").files == ("images/c2 (1).png",)


def test_untidy_names_are_told_their_own_partner(tmp_path):
    build(tmp_path, "Scans/P00{}_T1.nii.gz", "Masks/P00{}_seg.nii.gz", ids=range(10))
    (tmp_path / "Scans/P004_T1.nii.gz").rename(tmp_path / "Scans/P004 T1 (1).nii.gz")
    (tmp_path / "Masks/P005_seg.nii.gz").rename(tmp_path / "Masks/P005_seg_final_v2.nii.gz")
    scan = Scan(tmp_path)
    assert [len(case.files) for case in scan.dataset.cases] == [2] * 10
    assert {f.fix.partition("mv ")[2] for f in scan.report.findings if f.severity != "info"} == {
        "'Scans/P004 T1 (1).nii.gz' Scans/P004_T1.nii.gz",
        "Masks/P005_seg_final_v2.nii.gz Masks/P005_seg.nii.gz",
    }


def test_the_other_eye_is_never_suggested(tmp_path):
    build(tmp_path, "images/{}.png", "masks/{}.png", ids=["1L", "1R", "2L", "2R", "3L", "3R"])
    (tmp_path / "masks/2L.png").unlink()
    (tmp_path / "images/2R.png").unlink()
    assert [(gap.expected, gap.nearest) for gap in Scan(tmp_path).dataset.gaps] == [
        ("masks/2L.png", None),
        ("images/2R.png", None),
    ]


def test_a_misspelt_name_without_a_number(tmp_path):
    build(tmp_path, "images/{}.png", "masks/{}.png", ids=[*PEOPLE, "margaret"])
    (tmp_path / "masks/margaret.png").rename(tmp_path / "masks/margret.png")
    assert Scan(tmp_path).only("pair-label-missing").fix.endswith("mv masks/margret.png masks/margaret.png")


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("images/{}.png", "masks/{}.png"),
        ("{}.png", "{}_seg.png"),
        ("{}/t1.png", "{}/seg.png"),
        ("a/{}.png", "b/{}.png"),
    ],
)
def test_words_of_roles_and_splits_within_ids(tmp_path, images, labels):
    ids = ["AB01", "GT01", "GT02", "GT03", "LAB01", "test_04", "seg-05", "VAL06", "TS_07"]
    scan = Scan(build(tmp_path, images, labels, ids=ids))
    assert cases(scan) == {(images.format(id),): [labels.format(id)] for id in ids}
    assert (scan.alarms, scan.dataset.splits) == ([], ())


def nrrd(path, array, origin=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    volume = SimpleITK.GetImageFromArray(array)
    volume.SetOrigin((origin, 0, 0))
    SimpleITK.WriteImage(volume, path)


def test_slicer_names_in_a_folder_a_case(tmp_path):
    scans = ["2 AX T1.nrrd", "301 Abdomen 5mm.nrrd", "5 Unnamed Series.nrrd", "7 t1_vibe.nrrd"]
    masks = ["Segmentation.seg.nrrd", "Segmentation_1.seg.nrrd", "Segmentation-label.nrrd", "Segmentation.seg.nrrd"]
    for person, scan, mask in zip(PEOPLE, scans, masks, strict=True):
        nrrd(tmp_path / person / scan, image(person))
        nrrd(tmp_path / person / mask, label())
    save(tmp_path / "anna/2024-01-05-Scene.png", image(shape=SIZE))
    nrrd(tmp_path / "chen/1 Localizer.nrrd", image(shape=(3, 9, 9)))
    scan = Scan(tmp_path)
    assert cases(scan) == {(f"{p}/{s}",): [f"{p}/{m}"] for p, s, m in zip(PEOPLE, scans, masks, strict=True)}
    assert (scan.alarms, tuple(case.id for case in scan.dataset.cases)) == ([], PEOPLE)
    (tmp_path / "dara/Segmentation.seg.nrrd").unlink()
    assert Scan(tmp_path).only("pair-label-missing").case == "dara"


def test_slicer_names_in_one_folder_pair_by_their_grids(tmp_path):
    masks = ["Segmentation.seg.nrrd", *(f"Segmentation_{n}.seg.nrrd" for n in (1, 2, 3))]
    for origin, (person, mask) in enumerate(zip(PEOPLE, masks, strict=True)):
        nrrd(tmp_path / f"{person}.nrrd", image(person), origin)
        nrrd(tmp_path / mask, label(), origin)
    scan = Scan(tmp_path)
    assert cases(scan) == {(f"{person}.nrrd",): [mask] for person, mask in zip(PEOPLE, masks, strict=True)}
    assert (scan.alarms, scan.dataset.certain) == ([], False)


def test_grids_do_not_undo_a_mix_up_of_names(tmp_path):
    for n in range(4):
        nrrd(tmp_path / f"images/c{n}.nrrd", image(n), n)
        nrrd(tmp_path / f"labels/c{n}.nrrd", label(), (n + 1) % 4)
    assert Scan(tmp_path).paths() == (["images/c0.nrrd"], ["labels/c0.nrrd"])


@pytest.mark.parametrize(
    ("images", "mask"),
    [
        (["c{}_flair.nii", "c{}_t1_ce.nii"], "c{}_seg.nii"),
        (["t1_case{}.nii", "t2_case{}.nii"], "seg_case{}.nii"),
        (["p{0}/DWI.70{0}1/DWI.70{0}1.nii", "p{0}/Flair.70{0}2/Flair.70{0}2.nii"], "p{0}/OT.70{0}5/OT.70{0}5.nii"),
        (["site/p{}/pre/FLAIR.nii", "site/p{}/pre/T1.nii"], "site/p{}/wmh.nii"),
    ],
)
def test_channels_are_found_wherever_their_names_stand(tmp_path, images, mask):
    scan = Scan(build(tmp_path, images, mask))
    assert (scan.alarms, scan.paths()) == ([], ([name.format(0) for name in images], [mask.format(0)]))
    (tmp_path / mask.format(2)).unlink()
    assert [(gap.kind, gap.beside) for gap in Scan(tmp_path).dataset.gaps] == [("label", images[0].format(2))]


def test_a_site_whose_name_sounds_like_an_output(tmp_path):
    build(tmp_path, "Oslo/images/a{}.png", "Oslo/masks/a{}.png")
    assert len(Scan(build(tmp_path, "Vis_Human/images/b{}.png", "Vis_Human/masks/b{}.png")).dataset.cases) == 8


def test_a_folder_of_sequences_for_each_label(tmp_path):
    scan = Scan(build(tmp_path, ["images/p{}/adc.nii", "images/p{}/t2.nii"], "labels/p{}.nii"))
    assert (scan.alarms, scan.paths()) == ([], (["images/p0/adc.nii", "images/p0/t2.nii"], ["labels/p0.nii"]))
    (tmp_path / "images/p2/adc.nii").unlink()
    assert "images/p2/adc.nii" in Scan(tmp_path).only("pair-channel-missing").message


@pytest.mark.parametrize("folder", ["Predictions", "qc"])
def test_volumes_count_before_their_previews(tmp_path, folder):
    build(tmp_path, "p{}.nii.gz", "p{}-msk.nii.gz")
    scan = Scan(draw(tmp_path, f"{folder}/p{{}}-slice.png", {f"{folder}/p{{}}-mask.png": disc()}, range(4)))
    assert (scan.alarms, scan.paths(), len(scan.dataset.cases)) == ([], (["p0.nii.gz"], ["p0-msk.nii.gz"]), 4)
    assert list(left_out(scan).values()) == ["aside"] * 8


def test_overlays_among_the_pairs_are_no_images(tmp_path):
    scan = Scan(build(tmp_path, ["c{}.png", "c{}_overlay.png"], ["c{}_mask.png", "c{}_pred.png"]))
    assert (scan.alarms, scan.paths(), set(left_out(scan).values())) == ([], (["c0.png"], ["c0_mask.png"]), {"aside"})


def test_every_mask_again_in_a_lossy_format(tmp_path):
    scan = Scan(draw(tmp_path, "images/{}.png", {"masks/{}.jpg": disc(), "masks/{}.png": disc()}))
    assert (scan.alarms, scan.paths()[1], left_out(scan)["masks/1.jpg"]) == ([], ["masks/1.png"], "aside")


def test_a_test_set_with_only_its_fields_of_view(tmp_path):
    draw(tmp_path, "training/images/{}.png", {"training/manual/{}.png": disc()}, range(4))
    draw(tmp_path, (), {"training/mask/{}.png": disc(radius=23)}, range(4))
    scan = Scan(draw(tmp_path, "test/images/{}.png", {"test/mask/{}.png": disc(radius=23)}, range(4, 9)))
    assert (scan.alarms, [case.test for case in scan.dataset.cases]) == ([], [True] * 5 + [False] * 4)


def test_pictures_that_look_like_masks_now_and_then_stay_in_their_classes(tmp_path):
    for first, name in enumerate(("healthy", "tremor")):
        build(tmp_path, f"{name}/{{}}.png", ids=range(first, 8, 2))
        build(tmp_path, labels=f"{name}/{{}}.png", ids=range(1 - first, 8, 2))
    assert Scan(tmp_path).dataset.layout == "class-folders"


def test_a_mask_among_the_images_is_a_channel(tmp_path):
    scan = Scan(build(tmp_path, "images/c{}_0000.nii", ["images/c{}_0001.nii", "labels/c{}.nii"]))
    assert scan.paths() == (["images/c0_0000.nii", "images/c0_0001.nii"], ["labels/c0.nii"])


def test_labels_that_hold_intensities_stay_labels(tmp_path):
    assert Scan(build(tmp_path, ["c{}.nii", "c{}_seg.nii"])).paths() == (["c0.nii"], ["c0_seg.nii"])
