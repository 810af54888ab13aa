"""Cases, classes and patients of a DICOM study."""

import json

import numpy as np
import pytest
from PIL import Image
from pydicom import uid

from preflight import UsageError
from preflight.model.dataset_settings import DatasetSettings
from tests.support import dicom
from tests.support.dicom import box, ct, rtstruct, save, series, study, tags
from tests.support.phantoms import save_nifti
from tests.support.running import alarms, findings, run_cli, scan_data


def scan(root, **settings):
    return scan_data(root, dataset=DatasetSettings(**settings))


def named(root, *cases):
    """A patient for each list of structures."""
    for number, names in enumerate(cases):
        slices = series(ct(number), f"id{number}")
        drawn = {name: [(4, box(12 + 5 * n, 12, 16 + 5 * n, 22 + number - n))] for n, name in enumerate(names)}
        save(root / f"P{number}", *slices, rtstruct(slices, drawn))
    return root


def test_other_objects_are_accounted_for(tmp_path):
    first = series(ct(1), "id1")[0]
    scout = series(ct(7)[:1], "id1", "scout", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    scout += series(ct(8)[:2], "id1", "pilot", SeriesDescription="3-Plane Localizer")
    scout[-1].ImageOrientationPatient = [0, 1, 0, 0, 0, -1]
    others = ((uid.RTPlanStorage, "RTPLAN"), (uid.BasicTextSRStorage, "SR"), (uid.RTDoseStorage, "RTDOSE"))
    save(study(tmp_path) / "P1/CT", *scout, *(dicom.other_object(first, *kind) for kind in others), name="X{}")
    outcome = scan(tmp_path)
    reasons = " ".join(item.reason for item in outcome.dataset.left_out if item.kind == "aside")
    assert all(word in reasons for word in ("localiser", "RT Plan", "SR", "RT Dose"))
    assert ([case.id for case in outcome.dataset.cases], alarms(outcome)) == (["P0", "P1", "P2"], set())


def test_spellings_are_joined_and_sides_are_not(tmp_path):
    root = named(tmp_path, ["Liver", "Kidney_L"], ["Liver", "Kidney_R"], ["LIVER_", "Kidney Left"])
    outcome = scan(root)
    assert sorted(outcome.dataset.classes.values()) == ["Kidney Left", "Kidney_L", "Kidney_R", "Liver", "background"]
    spelt, alike = sorted((f.message for f in findings(outcome, "dicom-structure-names")), key=lambda m: "Kid" in m)
    assert "'Liver' in 2 cases, 'LIVER_' in 1 case" in spelt and "Kidney Left" in alike and "Kidney_R" not in alike
    with pytest.raises(UsageError, match="left and right"):
        scan(root, structures="kidney=Kidney*")


@pytest.mark.parametrize(
    "given",
    [
        ("organ=liver", "left=Kidney L*"),
        "organ=Liver,left=Kidney_L,Kidney Left",
        {"organ": "Liver", "left": ("Kidney_L*",)},
    ],
)
def test_names_are_mapped_to_classes(tmp_path, given):
    outcome = scan(named(tmp_path, ["Liver", "Kidney_L", "Couch"], ["LIVER_", "Kidney Left"]), structures=given)
    assert outcome.dataset.classes == {0: "background", 1: "organ", 2: "left"} and not alarms(outcome)
    assert [[label.name for label in case.labels] for case in outcome.dataset.cases] == [["organ", "left"]] * 2


def test_a_series_is_picked_and_takes_the_labels_of_its_frame(tmp_path):
    for number in range(3):
        pet = series(np.abs(ct(number + 5)), f"id{number}", "b", Modality="PT", SeriesDescription="WB corrected")
        save(tmp_path / f"P{number}" / "CT", *pet, name="PT{}")
    assert alarms(scan(study(tmp_path))) == {"dicom-series-mixed"}
    for picked, channels in (("PET", ("PT",)), ("corrected", ("PT",)), (("CT", "PT"), ("CT", "PT"))):
        outcome = scan(tmp_path, series=picked)
        assert (outcome.dataset.channels, alarms(outcome)) == (channels, set())
        assert [len(case.labels) for case in outcome.dataset.cases] == [1, 1, 1]
    assert "WB corrected" in findings(scan(tmp_path, series="MR"), "setting-unmatched")[0].message


@pytest.mark.parametrize("name", ["P{}/seg.nii.gz", "labels/P{}.nii.gz"])
def test_a_nifti_label_pairs_in_any_orientation(tmp_path, name):
    for number in range(4):
        save(tmp_path / f"P{number}/CT", *series(ct(number), f"id{number}"))
        mask = (ct(number) > -500).T.astype(np.uint8)
        matrix = np.array([[-7, 0, 0, 100], [0, 6, 0, 80 - 6 * (mask.shape[1] - 1)], [0, 0, 9, 40], [0, 0, 0, 1]])
        if number != 2:
            save_nifti(tmp_path / name.format(number), mask[:, ::-1], matrix)
    outcome = scan(tmp_path)
    assert [case.label and case.label.path for case in outcome.dataset.cases] == [
        None if number == 2 else name.format(number) for number in range(4)
    ]
    assert alarms(outcome) == {"pair-label-missing"}


def test_a_datalist_names_the_folders(tmp_path):
    for number in range(3):
        save(tmp_path / f"P{number}", *series(ct(number), f"id{number}"))
    (tmp_path / "P1/IM004").unlink()
    (tmp_path / "list.json").write_text(json.dumps({"training": [{"image": f"P{n}"} for n in range(3)]}))
    for target in (tmp_path, tmp_path / "list.json"):
        outcome = scan(target)
        assert (outcome.dataset.layout, alarms(outcome)) == ("datalist", {"dicom-slice-missing"})
        assert [case.images[0].shape[2] for case in outcome.dataset.cases] == [10, 9, 10]


def test_slices_with_masks_or_rows_of_their_own_are_pictures(tmp_path):
    (tmp_path / "a/masks").mkdir(parents=True)
    for root in (tmp_path / "a", tmp_path / "b"):
        save(root / "images", *series(), name="s{}.dcm")
    for number, plane in enumerate(ct()):
        Image.fromarray((plane > 20).astype(np.uint8)).save(tmp_path / f"a/masks/s{number}.png")
    (tmp_path / "b/train.csv").write_text("image,class\n" + "".join(f"images/s{n}.dcm,{n % 2}\n" for n in range(10)))
    for root in (tmp_path / "a", tmp_path / "b"):
        dataset = scan(root).dataset
        assert np.array_equal([dicom.voxels(dataset, case.images[0]) for case in dataset.cases], ct())
        assert all(case.labels or case.category for case in dataset.cases)


def test_series_beside_converted_pairs_are_checked_too(tmp_path):
    study(tmp_path / "dicom", change=lambda slices, _: slices.pop(4))
    for number in range(3):
        save_nifti(tmp_path / f"images/c{number}.nii.gz", ct(number + 3).T)
        save_nifti(tmp_path / f"labels/c{number}.nii.gz", (ct(number + 3).T > 20).astype(np.uint8))
    outcome = scan(tmp_path)
    assert [case.id for case in outcome.dataset.cases] == ["c0", "c1", "c2"] and "dicom-slice-missing" in alarms(
        outcome
    )


@pytest.mark.parametrize(("ids", "leaks"), [("abca", 1), ("abcd", 0), ("aaaa", 0)])
def test_a_patient_in_two_splits_is_an_error(tmp_path, ids, leaks):
    for number, id in enumerate(ids):
        slices = series(ct(number), f"own{number}", PatientID=f"secret-{id}")
        save(tmp_path / ("val" if number == 3 else "train") / f"case{number}", *slices)
    found = findings(scan(tmp_path), "split-patient")
    assert [(f.severity, "case3" in f.message, "secret" in f.message) for f in found] == [
        ("error", True, False)
    ] * leaks


def test_x_rays_pair_with_pictures_and_have_patients(tmp_path):
    for number, split in enumerate(["train"] * 3 + ["val"]):
        pixels = ct(number)[4]
        save(tmp_path / split / "images", dicom.xray(pixels, f"id{number % 3}", number), name=f"c{number}.dcm")
        (tmp_path / split / "masks").mkdir(exist_ok=True)
        Image.fromarray((pixels > -500).astype(np.uint8)).save(tmp_path / split / f"masks/c{number}.png")
    outcome = scan(tmp_path)
    assert (outcome.dataset.layout, alarms(outcome)) == ("pairs", {"split-patient"})


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"PatientName": "Anonymous^Anon", "PatientBirthDate": "19500101", "OperatorsName": "JB"}, None),
        ({"PatientName": "LUNG1-001", "BurnedInAnnotation": "NO"}, None),
        ({"SpecificCharacterSet": "ISO_IR 192", "PatientName": "Müller^Jörg"}, "PatientName"),
        ({"BurnedInAnnotation": "YES"}, "BurnedInAnnotation"),
        ({"RequestAttributesSequence": [tags(ContentSequence=[tags(PatientAddress="1 Elm St")])]}, "PatientAddress"),
    ],
)
def test_identifying_tags_are_found_at_any_depth(tmp_path, values, named):
    slices = series()
    slices[6].update(tags(**values))
    found = findings(scan(save(tmp_path, *slices)), "dicom-identifying")
    assert [finding.message.rpartition(" ")[2] for finding in found] == ([named] if named else [])


def test_no_report_or_cache_holds_an_identifying_value(tmp_path):
    secrets = {"PatientName": "Zzyzx^Quux", "PatientID": "MRN7741", "PatientBirthDate": "19570314"}

    def change(slices, label):
        label.StructureSetROISequence[0].ROIName = "Liver Zzyzx"
        for one in (*slices, label):
            one.update(tags(SeriesDescription="CT of Quux, MRN7741", **secrets))

    root, out = study(tmp_path / "study", change=change), tmp_path / "out"
    out.mkdir()
    for name in ("report.html", "report.json"):
        run_cli("scan", root, "--no-env", "--workers", 1, "-o", out / name, env={"PREFLIGHT_CACHE_DIR": str(out)})
    written = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert b"PatientBirthDate" in written and b"data:image" in written and list(out.rglob("*.facts"))
    assert not [secret for secret in (b"Zzyzx", b"Quux", b"MRN7741", b"19570314") if secret in written]
