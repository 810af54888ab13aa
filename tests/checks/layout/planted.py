"""Each fault of arrangement, beside the one that is most likely to mask it."""

import shutil
import zipfile

import numpy as np

from tests.support.arranging import IDS, build, folds, image, keyed, label, nnunet, save, write
from tests.support.planted import data, plants


def declares(check, beside, **entries):
    plants(check, beside=beside)(lambda root: data(nnunet(root, **entries)))


V1_LABELS = {"0": "air", "1": "organ", "2": "tumour"}
GAP = {"background": 0, "organ": 1, "tumour": 3}
declares("declaration-background", "declaration-keys", labels=V1_LABELS)
declares("declaration-keys", "declaration-background", labels=V1_LABELS)
declares("declaration-consecutive", "declaration-keys", labels={"0": "background", "1": "organ", "3": "tumour"})
declares("declaration-ignore", "declaration-consecutive", labels={**GAP, "ignore": 9})
declares("declaration-regions", "declaration-consecutive", labels={**GAP, "organ": [1, 3]})
declares("declaration-count", "declaration-ending", numTraining=9, file_ending=".nrrd")
declares("declaration-ending", "declaration-keys", file_ending=".nrrd", numTraining=None)
declares("declaration-reader", "declaration-count", overwrite_image_reader_writer="Tiff3DIO", numTraining=9)
declares("declaration-channels", "declaration-keys", channel_names={"1": "MR"}, numTraining=None)
declares("name-folder", "declaration-keys", name="Task7_Tiny", numTraining=None)


@plants("manifest-encoding", beside="manifest-repeated-key")
@plants("manifest-repeated-key", beside="manifest-encoding")
def a_repeated_key_behind_a_bom(root):
    manifest = nnunet(root) / "dataset.json"
    write(manifest, "\ufeff" + manifest.read_text().replace('"organ": 1', '"organ": 1, "organ": 1'))
    return data(manifest.parent)


@plants("manifest-unreadable", beside="manifest-encoding")
def a_cut_manifest_behind_a_bom(root):
    manifest = nnunet(root) / "dataset.json"
    write(manifest, "\ufeff" + manifest.read_text()[:-2])
    return data(manifest.parent)


@plants("layout-empty", beside="layout-unsupported")
@plants("layout-unsupported", beside="layout-empty")
def only_an_archive(root):
    shutil.make_archive(root / "data" / "scans", "zip", build(root / "packed", "{}.nii.gz"))
    return data(root / "data")


@plants("layout-unused", beside="pair-image-missing")
@plants("pair-image-missing", beside="pair-label-missing")
@plants("pair-label-missing", beside="pair-image-missing")
def an_entry_without_files_and_files_without_an_entry(root):
    build(root, "images/c{}.nii.gz", "labels/c{}.nii.gz")
    entries = [{"image": f"images/c{id}.nii.gz", "label": f"labels/c{id}.nii.gz"} for id in (0, 1, 2, 77)]
    return data(write(root / "dataset.json", {"training": entries}))


@plants("setting-unmatched", beside="pair-label-missing")
def a_patient_pattern_that_fits_nothing(root):
    build(root, "images/c{}.nii.gz", "labels/c{}.nii.gz")
    save(root / "images/c9.nii.gz", image())
    return data(root, patient="patient_id")


@plants("pair-names", beside="pair-image-missing")
def crossed_labels(root):
    build(root, "images/c{}.nii.gz", "labels/c{}.nii.gz", ids=range(5))
    entries = [{"image": f"images/c{a}.nii.gz", "label": f"labels/c{b}.nii.gz"} for a, b in ("01", "10", "22", "74")]
    return data(write(root / "dataset.json", {"training": entries}))


@plants("pair-channel-missing", beside="pair-label-missing")
@plants("name-reserved", beside="pair-label-missing")
def a_case_with_one_file(root):
    root = nnunet(root, channels=2)
    save(root / "imagesTr/liver_seg_0000.nii.gz", image())
    return data(root)


@plants("pair-none", beside="file-empty")
def images_alone(root):
    (build(root, "scan{}.nii.gz") / "scan0.nii.gz").write_bytes(b"")
    return data(root)


@plants("name-hidden", beside="name-channel-suffix")
@plants("name-channel-suffix", beside="name-ending")
@plants("name-ending", beside="name-channel-suffix")
def a_case_of_misnamed_files(root):
    root = nnunet(root)
    (root / "imagesTr/case_0_0000.nii.gz").rename(root / "imagesTr/case_0.nii.gz")
    (root / "imagesTr/._case_0_0000.nii.gz").write_bytes(b"\0\5\x16\7" + bytes(80))
    (root / "labelsTr/case_0.nii.gz").unlink()
    save(root / "labelsTr/case_0.nii", label())
    return data(root)


@plants("name-ambiguous", beside="file-empty")
def a_damaged_twin(root):
    (build(root, "images/c{}.nii.gz", "labels/c{}.nii.gz") / "images/c0.nii").touch()
    return data(root)


@plants("key-missing", beside="key-rank")
@plants("key-rank", beside="key-missing")
def a_slice_without_a_label(root):
    save(keyed(root, [f"c{n}.h5" for n in range(5)]) / "c5.h5", image=image(shape=(24, 20)))
    return data(root)


@plants("key-samples", beside="file-trailing-data")
def a_stack_with_too_few_labels(root):
    path = save(root / "set.npz", train_images=image(shape=(30, 20, 20)), train_labels=np.arange(28) % 3)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) + b"padding" for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data(root)


@plants("sidecar-instances", beside="label-not-integer")
def an_undeclared_instance_and_half_a_voxel(root):
    root = build(root / "Task001_A", "raw_splitted/imagesTr/c{}_0000.nii.gz", "raw_splitted/labelsTr/c{}.nii.gz")
    write(root / "dataset.json", {"task": root.name, "dim": 3, "labels": {"0": "lesion"}, "modalities": {"0": "MR"}})
    for id in range(4):
        write(root / f"raw_splitted/labelsTr/c{id}.json", {"instances": {"1": 0, "2": 0}})
    mask = label(values=(1, 2, 3)).astype(np.float32)
    mask[0, 0, 0] = 0.5
    save(root / "raw_splitted/labelsTr/c0.nii.gz", mask)
    return data(root)


@plants("sidecar-spacing", beside="file-empty")
def tiff_without_spacings(root):
    root = nnunet(root, ending=".tif", shape=(6, 12, 12))
    (root / "labelsTr/case_0.tif").write_bytes(b"")
    return data(root)


def with_splits(root, splits, ids=IDS):
    root = nnunet(root, ids=ids)
    write(root / "splits_final.json", splits)
    return root


@plants("split-overlap", beside="split-patient")
@plants("split-patient", beside="split-overlap")
def a_patient_on_both_sides_through_a_case_that_is(root):
    ids = ["p1_a", "p1_b", "p2_a", "p3_a"]
    return data(with_splits(root, [{"train": ids[:3], "val": ["p1_a", "p3_a"]}], ids), patient=r"(p\d)")


@plants("split-folds", beside="split-unknown-case")
@plants("split-unknown-case", beside="split-folds")
def an_empty_split_and_an_unknown_entry(root):
    return data(with_splits(root, [{"train": [*IDS, "gone"], "val": []}, *folds()[1:]]))


@plants("split-stale", beside="file-empty")
def an_unlisted_case_with_a_damaged_file(root):
    root = with_splits(root, folds(), [*IDS, "new"])
    (root / "labelsTr/new.nii.gz").write_bytes(b"")
    return data(root)


@plants("class-missing", beside="class-undeclared")
@plants("class-undeclared", beside="class-missing")
def a_class_too_high_and_an_empty_cell(root):
    build(root, "c{}.png")
    return data(write(root / "cases.csv", "image,label\nc0.png,0\nc1.png,1\nc2.png,2\nc3.png,\n"), classes=2)


@plants("split-class-absent", beside="label-not-integer")
def a_class_in_one_case_with_half_a_voxel(root):
    root = with_splits(root, folds())
    for id in IDS[1:]:
        save(root / f"labelsTr/{id}.nii.gz", label(values=(1,)))
    mask = label().astype(np.float32)
    mask[0, 0, 0] = 0.5
    save(root / "labelsTr/case_0.nii.gz", mask)
    return data(root)
