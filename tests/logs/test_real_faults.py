"""Logs that come from really causing the fault."""

import gzip
import re
import traceback

import h5py
import nibabel
import numpy as np
import pytest
import SimpleITK

from tests.support.loaders import failing_locks, forks, messages
from tests.support.logs import diagnosed, log_of, symptoms
from tests.support.phantoms import nnunet_dataset, rewrite, save_nifti

AUGMENTER = """
    import os, h5py
    from batchgenerators.dataloading.nondet_multi_threaded_augmenter import NonDetMultiThreadedAugmenter
    class Batches:
        def set_thread_id(self, number): pass
        def __next__(self): {fault}
    next(NonDetMultiThreadedAugmenter(Batches(), None, 1))
"""


@pytest.fixture(scope="module")
def lock_log(tmp_path_factory):
    pytest.importorskip("batchgenerators")
    folder = tmp_path_factory.mktemp("locks")
    h5py.File(folder / "case.h5", "w").close()
    source = AUGMENTER.format(fault=f"h5py.File({str(folder / 'case.h5')!r})")
    return log_of(folder, source, LD_PRELOAD=failing_locks(folder)).decode()


FORMS = {
    "plain": lambda log: log,
    "run together": lambda log: re.sub(r"\n *", "", log),
    "joined by spaces": lambda log: " ".join(log.split()),
    "coloured": lambda log: re.sub(r"(\w+Error|lock)", "\x1b[1;31m\\1\x1b[0m", log),
    "ranks": lambda log: re.sub(r"(?m)^", "[rank3]: ", log),
    "srun": lambda log: re.sub(r"(?m)^", " 1: ", log),
    "timestamps": lambda log: re.sub(r"(?m)^", "2025-03-01T10:00:00.1234567Z ", log),
    "utf-16": lambda log: log.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda log: log.encode("utf-16-be"),
    "gzip": lambda log: gzip.compress(log.encode()),
    "after progress bars": lambda log: "".join(f"\r{i % 100}%|██▌ | {i}/9 [00:01<00:09]" for i in range(10**5)) + log,
}


@forks
@pytest.mark.parametrize("form", FORMS)
def test_the_lock_is_the_cause_and_the_dead_worker_follows(tmp_path, lock_log, form):
    report = diagnosed(tmp_path, FORMS[form](lock_log))
    first = report.findings[0]
    assert (first.check, report.verdict) == ("log-cause", "fail")
    assert "errno = 37" in first.message
    assert re.search("HDF5_USE_FILE_LOCKING=FALSE.*To confirm: preflight env", first.fix, re.DOTALL)
    assert any("no longer alive" in message for message in messages(report, "log-consequence"))
    assert messages(report, "log-other-error") == []


@forks
def test_a_killed_worker_is_not_settled_until_the_scheduler_says_why(tmp_path):
    pytest.importorskip("batchgenerators")
    log = log_of(tmp_path, AUGMENTER.format(fault="os.kill(os.getpid(), 9)"))
    first = diagnosed(tmp_path, log).findings[0]
    assert "does not settle" in first.message
    assert "more memory" in first.fix
    first = diagnosed(tmp_path, log + b"slurmstepd: error: Detected 1 oom_kill event in StepId=7.batch.\n").findings[0]
    assert first.message.startswith("the job ran out of memory")


@forks
def test_the_faults_of_a_torch_loader(tmp_path):
    pytest.importorskip("torch")
    source = """
        import ctypes, os, time, traceback, torch
        def run(sample, timeout=0):
            class Samples:
                def __len__(self): return 2
                def __getitem__(self, i): return sample(i)
            for batch in torch.utils.data.DataLoader(Samples(), 2, num_workers=1, timeout=timeout): pass
        for fault in (
            lambda: run(lambda i: {}["label"]),
            lambda: run(lambda i: torch.ones(i + 1)),
            lambda: run(lambda i: ctypes.string_at(0)),
            lambda: run(lambda i: time.sleep(0.5), timeout=0.1),
            lambda: torch.nn.functional.cross_entropy(torch.ones(1, 2), torch.tensor([255])),
        ):
            try: fault()
            except Exception: traceback.print_exc()
            print("=====")
    """
    reports = [diagnosed(tmp_path, log) for log in log_of(tmp_path, source).split(b"=====")[:-1]]
    expected = ["KeyError: 'label'", "differ in shape", "native code crashed", "a worker hung", "label holds a value"]
    for report, words in zip(reports, expected, strict=True):
        assert words in report.findings[0].message
    assert "preflight loader" in reports[0].findings[0].fix
    assert "Caught KeyError" in messages(reports[0], "log-consequence")[0]


def _cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    return str(path)


def _nifti(path):
    save_nifti(path, np.random.default_rng(0).random((16, 16, 16), "f4"))
    return path


def _hdf5(path):
    with h5py.File(path, "w") as file:
        file["image"] = np.ones(5000)
    return path


def _npy(path):
    np.save(path, np.ones(5000))
    return path


def _text(path):
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    return str(path)


def _sheared(path):
    matrix = np.eye(4)
    matrix[0, 1] = 0.3
    image = nibabel.Nifti1Image(np.ones((4, 4, 4), "f4"), None)
    image.set_sform(matrix, 1)
    nibabel.save(image, path)
    return str(path)


@pytest.mark.parametrize(
    ("symptom", "fault"),
    [
        ("gzip-damaged", lambda folder: nibabel.load(_cut(_nifti(folder / "a.nii.gz"))).get_fdata()),
        ("nifti-short", lambda folder: nibabel.load(_cut(_nifti(folder / "a.nii"))).get_fdata()),
        ("wrong-content", lambda folder: nibabel.load(_text(folder / "a.nii.gz"))),
        ("wrong-content", lambda folder: SimpleITK.ReadImage(_text(folder / "a.nii.gz"))),
        ("not-orthonormal", lambda folder: SimpleITK.ReadImage(_sheared(folder / "a.nii.gz"))),
        ("file-missing", lambda folder: SimpleITK.ReadImage(str(folder / "a.nii.gz"))),
        ("file-missing", lambda folder: h5py.File(folder / "a.h5")),
        ("hdf5-damaged", lambda folder: h5py.File(_cut(_hdf5(folder / "a.h5")))),
        ("array-key-missing", lambda folder: h5py.File(_hdf5(folder / "a.h5"))["label"]),
        ("hdf5-opened-twice", lambda folder: [h5py.File(_hdf5(folder / "a.h5")), h5py.File(folder / "a.h5", "r+")]),
        ("hdf5-handle-pickled", lambda folder: h5py.File(_hdf5(folder / "a.h5")).__reduce_ex__(2)),
        ("array-damaged", lambda folder: np.load(_cut(_npy(folder / "a.npy")), mmap_mode="r")),
    ],
)
def test_what_the_readers_say_about_bad_files(tmp_path, symptom, fault):
    with pytest.raises(Exception) as raised:
        fault(tmp_path)
    log = "".join(traceback.format_exception(raised.value))
    assert symptoms(diagnosed(tmp_path, log))[0] == symptom, log


def test_nnunets_verifier_on_an_undeclared_label(tmp_path):
    pytest.importorskip("nnunetv2")
    dataset = nnunet_dataset(tmp_path, cases=2)
    label = next((dataset / "labelsTr").iterdir())
    rewrite(label, lambda voxels: voxels + 40)
    source = f"""
        from nnunetv2.experiment_planning.verify_dataset_integrity import verify_dataset_integrity
        if __name__ == "__main__": verify_dataset_integrity({str(dataset)!r}, 1)
    """
    report = diagnosed(tmp_path, log_of(tmp_path, source))
    assert symptoms(report) == ["nnunet-label-undeclared"]
    assert report.findings[0].files == (str(label),)


def _empty_labels(dataset):
    for label in (dataset / "labelsTr").iterdir():
        rewrite(label, lambda voxels: voxels * 0)


def _images_without_suffix(dataset):
    for image in (dataset / "imagesTr").iterdir():
        image.rename(image.with_name(image.name.replace("_0000", "_scan")))


@pytest.mark.parametrize(
    ("symptom", "damage"),
    [("nnunet-no-foreground", _empty_labels), ("nnunet-case-without-image", _images_without_suffix)],
)
def test_nnunets_fingerprint_on_a_bad_dataset(tmp_path, symptom, damage):
    pytest.importorskip("nnunetv2")
    dataset = nnunet_dataset(tmp_path, cases=2)
    damage(dataset)
    source = f"""
        from nnunetv2.experiment_planning.dataset_fingerprint.fingerprint_extractor import DatasetFingerprintExtractor
        if __name__ == "__main__": DatasetFingerprintExtractor({dataset.name!r}, 1).run()
    """
    log = log_of(tmp_path, source, nnUNet_raw=str(dataset.parent), nnUNet_preprocessed=str(tmp_path / "out"))
    assert symptoms(diagnosed(tmp_path, log))[0] == symptom, log.decode()
