"""Real torch, MONAI and TorchIO. Each probe imports them anew, so a test plants as much as it can in one run."""

import sys
from importlib.util import find_spec

import numpy as np
import pytest

from preflight.loader import command
from preflight.loader.options import LoaderOptions, Target
from preflight.loader.runner import LoaderRunner
from tests.support.loaders import alarms, forks, messages, only, passed, run_loader, script
from tests.support.phantoms import save_nifti

pytestmark = pytest.mark.skipif(not all(map(find_spec, ("torch", "monai", "torchio"))), reason="needs the dev extra")

TORCH = "import sys, time, torch\nfrom torch.utils.data import *\n"


def torch_script(folder, source):
    path = script(folder, source)
    path.write_text(TORCH + path.read_text())
    return path


@pytest.fixture
def volumes(tmp_path):
    for number in range(5):
        image = np.arange(512, dtype="f4").reshape(8, 8, 8)
        image[0, 0, 0] = np.nan if number == 3 else 0
        save_nifti(tmp_path / f"image{number}.nii.gz", image)
        save_nifti(tmp_path / f"label{number}.nii.gz", np.full((8, 8, 8), 7 if number == 4 else 1, "u1"))
    return [{part: str(tmp_path / f"{part}{number}.nii.gz") for part in ("image", "label")} for number in range(5)]


def test_shuffling_would_batch_what_the_visit_does_not(tmp_path):
    source = """
        class Pairs(Dataset):
            def __len__(self): return 9
            def __getitem__(self, i):
                return torch.zeros(3 if i == 8 else 4, dtype=torch.float64 if i == 2 else None), torch.tensor(i % 2)
        loader = DataLoader(Pairs(), batch_size=4, shuffle=True, num_workers=2)
    """
    report = run_loader(torch_script(tmp_path, source), "loader", classes=(0, 1))
    assert only(report, "loader-collate").message.startswith("sample 8 has the shape (3,) in part '0'; other samples")
    assert only(report, "loader-dtype").message.startswith("sample 2 has the dtype torch.float64")
    assert {"loader-labels", "loader-non-finite", "loader-cuda", "loader-pickle"} <= passed(report)


def test_the_users_own_sampler_collate_function_and_worker_init_are_used(tmp_path):
    source = """
        class Ragged(Dataset):
            def __len__(self): return 7
            def __getitem__(self, i):
                return torch.full([i + 1], torch.nan if i == 6 else self.value)
        def init(worker): get_worker_info().dataset.value = 1.0
        def pad(samples): return torch.nn.utils.rnn.pad_sequence(samples)
        batches = [[0, 5], [1, 4], [2, 3]]
        loader = DataLoader(Ragged(), batch_sampler=batches, collate_fn=pad, worker_init_fn=init, num_workers=2)
    """
    report = run_loader(torch_script(tmp_path, source), "loader")
    assert (report.verdict, alarms(report)) == ("pass", {"loader-non-finite"})
    assert "sampler never draws this index" in only(report, "loader-non-finite").message
    assert {"loader-collate", "loader-dtype"} <= passed(report)


def test_an_iterable_dataset_that_is_shared_out(tmp_path):
    source = """
        class Stream(IterableDataset):
            def __iter__(self):
                worker = get_worker_info()
                for i in range(worker.id, 20, worker.num_workers):
                    yield {"x": {"deep": torch.zeros(2 if i == 7 else 3)}}
        loader = DataLoader(Stream(), batch_size=5, num_workers=2)
    """
    report = run_loader(torch_script(tmp_path, source), "loader")
    assert only(report, "loader-collate").message.startswith("sample 3 of worker 1 has the shape (2,) in part 'x.deep'")
    assert (report.summary.cases, report.unchecked) == (20, ())


@pytest.mark.parametrize("guard", ["", "if __name__ == '__main__': "])
def test_spawned_workers_need_a_main_guard(tmp_path, guard):
    source = f"""
        class Numbers(Dataset):
            def __len__(self): return 2
            def __getitem__(self, i): return torch.ones(2)
        loader = DataLoader(Numbers(), num_workers=1, multiprocessing_context="spawn")
        def go(): return list(loader)
        {guard}go()
    """
    report = run_loader(torch_script(tmp_path, source), "loader")
    assert alarms(report) == (set() if guard else {"loader-main-guard"})
    assert report.summary.cases == 2


def test_a_dataset_that_touches_cuda_and_a_sample_that_is_none(tmp_path):
    source = """
        class Samples(Dataset):
            def __len__(self): return 8
            def __getitem__(self, i):
                if i == 5: torch.ones(1, device="cuda:99")
                return None if i == 2 else torch.ones(1)
        loader = DataLoader(Samples(), batch_size=16, drop_last=False)
    """
    report = run_loader(torch_script(tmp_path, source), "loader")
    assert "touches CUDA: sample 5" in only(report, "loader-cuda").message
    assert only(report, "loader-collate").message.startswith("collating sample 2 raised TypeError")


def test_monai(tmp_path, volumes):
    truncated = tmp_path / "image1.nii.gz"
    truncated.write_bytes(truncated.read_bytes()[:-20])
    source = f"""
        from monai import data, transforms as t
        keys = ["image", "label"]
        steps = t.Compose([t.LoadImaged(keys, image_only=False, ensure_channel_first=True),
                           t.RandSpatialCropSamplesd(keys, 8, num_samples=2)])
        loader = data.DataLoader(data.Dataset({volumes!r}, steps), batch_size=2, shuffle=True)
    """
    report = run_loader(script(tmp_path, source), "loader", classes=(0, 1))
    assert alarms(report) == {"loader-exception", "loader-non-finite", "loader-labels"}
    assert only(report, "loader-exception").files == (str(truncated),)
    assert "train.py:6 in <module>" in only(report, "loader-exception").message
    assert "applying transform" not in only(report, "loader-exception").message
    assert only(report, "loader-non-finite").files[0] == volumes[3]["image"]
    assert [message[:32] for message in messages(report, "loader-labels")] == ["sample 4 has the label value 7 i"]


def test_a_torchio_queue_is_visited_by_subject(tmp_path, volumes):
    source = f"""
        import torchio as tio
        subjects = [tio.Subject(ct=tio.ScalarImage(v["image"]), organs=tio.LabelMap(v["label"])) for v in {volumes!r}]
        queue = tio.Queue(tio.SubjectsDataset(subjects), 8, 2, tio.UniformSampler(4), num_workers=2)
        loader = tio.SubjectsLoader(queue, batch_size=4)
    """
    report = run_loader(script(tmp_path, source), "loader", classes=(0, 1))
    assert alarms(report) == {"loader-labels"}  # SimpleITK reads NaN as 0
    assert only(report, "loader-labels").message.startswith("sample 4 ")
    assert volumes[4]["label"] in only(report, "loader-labels").files


@forks
def test_only_no_workers_fix_a_loader_over_a_queue_with_workers(tmp_path):
    source = """
        import torchio as tio
        subjects = [tio.Subject(t1=tio.ScalarImage(tensor=torch.rand(1, 8, 8, 8))) for _ in range(2)]
        patches = tio.UniformSampler(4)
        loader = DataLoader(tio.Queue(tio.SubjectsDataset(subjects), 2, 1, patches, num_workers=1), num_workers=1)
    """
    report = run_loader(torch_script(tmp_path, source), "loader", timeout=30)
    assert only(report, "loader-setup").fix.startswith("Give the DataLoader num_workers=0.")


@forks
def test_tuning_measures_each_count_through_a_real_loader(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "TUNE_SECONDS", 0.2)
    monkeypatch.setattr(command, "_MOST_WORKERS", 1)
    source = """
        class Slow(Dataset):
            def __len__(self): return 3
            def __getitem__(self, i): return time.sleep(0.02) or i
        loader = DataLoader(Slow(), batch_size=2)
    """
    target = Target.parse(f"{torch_script(tmp_path, source)}:loader")
    rates, problem = command.measure_rates(LoaderRunner(LoaderOptions(target, sys.executable), "python"))
    assert (list(rates), problem) == ([0, 1], None)
    assert all(0 < rate < 60 for rate in rates.values())  # the sleep allows 50


def test_one_fault_of_a_sample_does_not_hide_another(tmp_path):
    source = """
        class Odd(Dataset):
            def __len__(self): return 6
            def __getitem__(self, i):
                return torch.zeros(3, dtype=torch.float64) if i == 5 else torch.zeros(4)
        loader = DataLoader(Odd(), batch_size=2)
    """
    report = run_loader(torch_script(tmp_path, source), "loader")
    assert only(report, "loader-collate").message.startswith("sample 5 has the shape (3,)")
    assert only(report, "loader-dtype").message.startswith("sample 5 has the dtype torch.float64")


def test_a_bad_label_does_not_hide_a_nan_from_the_collate_function(tmp_path):
    source = """
        samples = [(torch.ones(1), 7), (torch.full([1], torch.inf), 0)]
        loader = DataLoader(samples, collate_fn=lambda batch: batch[0][0] * torch.nan)
    """
    report = run_loader(torch_script(tmp_path, source), "loader", classes=(0, 1))
    assert only(report, "loader-labels").message.startswith("sample 0 ")
    own, collated = sorted(messages(report, "loader-non-finite"), reverse=True)
    assert own.startswith("sample 1 has 1 Inf")
    assert collated.startswith("sample 0 has 1 NaN value, which the collate function put there")
