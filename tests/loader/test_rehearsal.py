"""Real training scripts. Each probe imports torch anew, so a script holds as many kinds as fit together."""

import sys
import textwrap
from importlib.util import find_spec

import numpy as np
import pytest

from preflight import UsageError
from preflight.loader.options import LoaderOptions, Target
from preflight.loader.rehearsal.command import rehearse
from tests.support.loaders import alarms, gate, messages, only, passed, run_loader, script, snapshot

pytestmark = pytest.mark.skipif(not find_spec("torch"), reason="needs torch")

START = """\
import os, numpy as np, torch
from torch import nn
from torch.utils.data import DataLoader
def pairs(count):
    return [(torch.rand(1, 8, 8), torch.randint(3, (8, 8))) for _ in range(count)]
net = nn.Sequential(nn.Conv2d(1, 3, 2, 2), nn.Upsample(scale_factor=2))
def step(optimizer, image, label):
    optimizer.zero_grad()
    nn.functional.cross_entropy(net(image), label, ignore_index=255).backward()
    optimizer.step()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    return tmp_path


def run(folder, source, *, start=START, seconds=600, target="train.py"):
    script(folder, start + textwrap.dedent(source))
    before = snapshot(folder)
    options = LoaderOptions(Target.script(target, is_module=target == "train"), sys.executable)
    report = rehearse(options, seconds, gate(), print).report
    assert [check for check in report.checks if check.status == "crashed"] == []
    assert snapshot(folder) == before
    return report


def test_faults_that_short_passes_never_draw_are_named_by_file(folder):
    random = np.random.default_rng(0)
    for number in range(60):
        size = 7 if number == 55 else 8
        label = random.integers(3, size=(size, 8))
        label[0, 0] = {40: 3, 41: 255}.get(number, 0)
        np.savez(folder / f"{number}.npz", image=random.random((1, size, 8), "f4"), label=label)
    source = """
        class Files:
            def __init__(self, numbers): self.numbers = numbers
            def __len__(self): return len(self.numbers)
            def __getitem__(self, i): return tuple(np.load(f"{self.numbers[i]}.npz").values())
        train = DataLoader(Files(range(51)))
        val = DataLoader(Files(range(50, 60)))
        optimizer, other = torch.optim.SGD(net.parameters(), 0.1), torch.optim.SGD(nn.Linear(1, 1).parameters(), 0.1)
        for epoch in range(10**6):
            for image, label in train:
                step(optimizer, image, label); other.step()
            if epoch % 10 == 9:
                for image, label in val: net(image).argmax(1) == label
                torch.save(net, "last.pth")
                try: torch.save(net, "absent/best.pth")
                except Exception: pass
    """
    report = run(folder, source)
    assert only(report, "rehearse-labels").files == (str(folder / "40.npz"),)
    assert "value 3, which reaches cross_entropy; the classes are 0 to 2, and the loss ignores 255" in str(
        report.findings
    )
    assert only(report, "rehearse-shape").files == (str(folder / "55.npz"),)
    assert "(1, 7, 8)" in only(report, "rehearse-shape").message
    assert only(report, "rehearse-leak").files == (str(folder / "50.npz"),)
    assert "belong to no network" in only(report, "rehearse-optimizer").message
    assert "'absent' does not exist" in only(report, "rehearse-checkpoint").message
    assert "an epoch of 51 steps" in only(report, "rehearse-speed").message
    assert report.facts["rehearsal"]["memory"][0]["peak"] > 50_000_000
    assert report.unchecked == ()


def test_a_valid_script_that_converts_labels_counts_its_results_and_needs_torchrun(folder):
    source = """
        rank = int(os.environ["LOCAL_RANK"])
        torch.distributed.init_process_group("gloo")
        net = nn.parallel.DistributedDataParallel(net)
        samples = pairs(220)
        samples[210][1][0, 0] = 7
        train, optimizer = DataLoader(samples), torch.optim.SGD(net.parameters(), 0.1)
        for epoch in range(10**6):
            for number, (image, label) in enumerate(train):
                step(optimizer, image, label.clamp(max=2))
                if number == 199:
                    scores = [net(image) for image, _ in DataLoader(pairs(9))]
                    assert len(scores) == 9
                    torch.save(net.state_dict(), "best.pth")
    """
    report = run(folder, source, target="train")
    assert (alarms(report), report.unchecked, report.summary.cases) == (set(), (), 229)
    assert {"rehearse-checkpoint", "rehearse-labels", "rehearse-optimizer", "rehearse-last-batch"} <= passed(report)


def test_a_last_batch_of_one(folder):
    source = """
        optimizer = torch.optim.SGD(net.parameters(), 0.1)
        for image, label in DataLoader(pairs(41), 4, shuffle=True):
            nn.BatchNorm1d(1)(image.mean((2, 3)))
            step(optimizer, image, label)
    """
    report = run(folder, source)
    assert alarms(report) == {"rehearse-last-batch"}
    assert "has 1 sample in place of 4" in only(report, "rehearse-last-batch").message
    assert "never reached and not checked: a checkpoint" in report.unchecked[0]


@pytest.mark.parametrize(
    ("loss", "words"),
    [("net(image).sum() / 0", "the loss is Inf"), ("(net(image) * 0).sqrt().sum()", "the gradient of 0.weight is NaN")],
)
def test_a_loss_or_gradient_that_is_not_finite(folder, loss, words):
    source = f"""
        image, optimizer = torch.ones(1, 1, 8, 8), torch.optim.SGD(net.parameters(), 0.1)
        ({loss}).backward()
        optimizer.step()
    """
    assert only(run(folder, source), "rehearse-non-finite").message.startswith(f"{words} at step 1")


@pytest.mark.skipif(not find_spec("lightning"), reason="needs Lightning")
def test_lightning_reaches_validation_and_its_checkpoint(folder):
    source = """
        import lightning
        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.net = net
            def training_step(self, batch): return nn.functional.cross_entropy(self.net(batch[0]), batch[1])
            def validation_step(self, batch): self.net(batch[0])
            def configure_optimizers(self): return torch.optim.SGD(self.parameters(), 0.1)
        trainer = lightning.Trainer(max_epochs=10**6, check_val_every_n_epoch=10, num_sanity_val_steps=0, devices=2)
        trainer.fit(Model(), DataLoader(pairs(200), 2), DataLoader(pairs(9)))
    """
    report = run(folder, source)
    assert (alarms(report), report.unchecked) == (set(), ())
    assert report.facts["rehearsal"]["saved"] and report.facts["rehearsal"]["steps"] < 100


def test_a_crash_has_the_users_line_and_the_explanation(folder):
    report = run(folder, "def main():\n    import absent_library\nmain()", start="")
    (message,) = messages(report, "rehearse-crash")
    assert "at train.py:2 in main" in message and "your line: import absent_library" in message
    explanation = report.facts["rehearsal"]["crashes"][0]["meaning"]
    assert explanation and explanation in message


@pytest.mark.parametrize(
    ("source", "gap"),
    [("import time\ntime.sleep(99)", "time limit of 1 s ran out at train.py:2"), ("input()", "asks for input")],
)
def test_what_was_never_reached_is_on_the_verdict_line(folder, source, gap):
    report = run(folder, source, start="", seconds=1 if "time" in source else 60)
    assert gap in report.unchecked[0] and "a training step" in report.unchecked[0]
    assert not any(check.startswith("rehearse") for check in passed(report))


def test_missing_arguments_are_a_wrong_call(folder):
    with pytest.raises(UsageError, match=r"required: root.*after --"):
        run(folder, "import argparse; p = argparse.ArgumentParser(); p.add_argument('root'); p.parse_args()", start="")


@pytest.mark.parametrize("name", [None, "main"])
def test_loader_takes_what_the_script_has_made_at_its_first_read(folder, name):
    source = """
        def main():
            train = DataLoader(pairs(3))
            for batch in train:
                os._exit(9)
            test = DataLoader(pairs(1))
        if __name__ == "__main__":
            val = DataLoader([torch.tensor(float("nan"))])
            try: main()
            except BaseException: os._exit(9)
    """
    report = run_loader(script(folder, START + textwrap.dedent(source)), name)
    assert report.summary.cases == (3 if name else 4)
    assert "no --classes given: label values not checked" in report.unchecked
    if not name:
        assert only(report, "loader-non-finite").message.endswith("in the loader val (train.py:18)")
        assert "the DataLoader at line 16 not checked" in report.unchecked[0]
