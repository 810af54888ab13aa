import sys

import psutil
import pytest

from preflight.loader import full_pass
from tests.support.loaders import alarms, forks, messages, notebook, on_linux, only, passed, plain, run_loader, script


@on_linux
@pytest.mark.parametrize("workers", [0, 2])
def test_one_run_names_every_bad_sample_with_its_file_and_stack(tmp_path, workers):
    for number in range(12):
        (tmp_path / f"case{number}.dat").touch()
    body = f"""
        with open({str(tmp_path)!r} + f"/case{{i}}.dat"):
            if i == 0: raise KeyError("label")
            if i == 3: ctypes.string_at(0)
            if i in (4, 6): os.kill(os.getpid(), signal.SIGKILL)
            if i == 7: time.sleep(3600)
            if i == 9: os._exit(0)
            if i == 11: return [float("nan")]
    """
    report = run_loader(plain(tmp_path, body), timeout=2, workers=workers)
    expected = {0: "KeyError", 3: "SIGSEGV", 4: "SIGKILL", 6: "SIGKILL", 7: "hung", 9: "exit status 0"}
    for index, word in expected.items():
        (finding,) = (f for f in report.findings if f.message.startswith(f"sample {index} "))
        assert word in finding.message
        assert "in __getitem__" in finding.message
        assert finding.files == (str(tmp_path / f"case{index}.dat"),)
    assert only(report, "loader-non-finite").message.startswith("sample 11 has 1 NaN")
    assert report.summary.cases == 12
    assert report.unchecked == ()


@on_linux
def test_a_file_that_native_code_has_open_is_seen_at_a_crash(tmp_path):
    volume = tmp_path / "volume.raw"
    volume.touch()
    body = f"if i == 5: ctypes.CDLL(None).open({bytes(volume)!r}, 0); os.abort()"
    finding = only(run_loader(plain(tmp_path, body)), "loader-crash")
    assert "SIGABRT" in finding.message
    assert finding.files == (str(volume),)


def test_every_index_is_visited_once_an_epoch(tmp_path):
    with notebook() as (notes, setup):
        report = run_loader(plain(tmp_path, "note(i)", setup), epochs=2, limit=9)
    assert sorted(map(int, notes)) == sorted([*range(9)] * 2)
    assert report.verdict == "pass"
    assert report.unchecked == ("--limit 9: 3 of 12 samples not checked",)
    assert {"loader-exception", "loader-crash", "loader-hang", "loader-setup", "loader-empty"} <= passed(report)


def test_a_random_failure_is_found_over_epochs_and_repeats_without_workers(tmp_path):
    path = plain(tmp_path, "if i == 5 and random.random() < 0.2: raise ValueError('empty crop')", "import random")
    assert "fails without workers too" in only(run_loader(path, epochs=30), "loader-exception").message


def test_a_fault_in_every_sample_is_one_finding(tmp_path):
    report = run_loader(plain(tmp_path, "raise OSError(f'no volume {i}')", length=300))
    assert "300 in all, at the indices 0-299" in only(report, "loader-exception").message
    assert "loader-non-finite" not in passed(report)


def test_a_hang_in_every_sample_ends_the_run_and_says_what_is_left(tmp_path, monkeypatch):
    monkeypatch.setattr(full_pass, "_GIVE_UP_SECONDS", 0)
    report = run_loader(plain(tmp_path, "time.sleep(3600)", length=500), timeout=0.3)
    assert alarms(report) == {"loader-hang"}
    assert "of 500 not checked" in report.unchecked[0]


def test_an_empty_dataset_fails(tmp_path):
    assert alarms(run_loader(plain(tmp_path, length=0))) == {"loader-empty"}


def test_labels_are_compared_with_the_classes_in_nested_samples(tmp_path):
    body = "return {'image': [7.5], 'target': {'boxes': [40], 'labels': [{2: 255, 3: 0.5}.get(i, 1)]}}"
    found = messages(run_loader(plain(tmp_path, body), classes=(0, 1, 2)), "loader-labels")
    assert found == [
        f"sample {index} has the label value {value} in part 'target.labels.0'; --classes allows 0 to 2"
        for index, value in ((2, 255), (3, 0.5))
    ]


def test_labels_that_cannot_be_found_are_not_passed(tmp_path):
    path = plain(tmp_path, "return {'scan': 9, 'organs': 1}")
    assert "labels not checked" in run_loader(path, classes=(0, 1)).unchecked[0]
    assert "loader-labels" in passed(run_loader(path, classes=(0, 1), label_keys=("organs",)))


def test_shapes_that_all_differ_only_warn_where_no_loader_is_known(tmp_path):
    report = run_loader(plain(tmp_path, "return [0] * (100 + i)"))
    assert (report.verdict, alarms(report)) == ("pass", {"loader-collate"})


@on_linux
def test_memory_and_descriptors_that_keep_growing(tmp_path):
    growth = {"loader-memory-growth", "loader-descriptor-growth"}
    leak = "kept.append((b'x' * 3_000_000, open(os.devnull)))"
    assert alarms(run_loader(plain(tmp_path, leak, "kept = []", length=40), workers=1)) == growth
    report = run_loader(plain(tmp_path, f"if len(kept) < 20: {leak}", "kept = []", length=40), workers=1)
    assert alarms(report) == set()
    assert growth <= passed(report)


@forks
def test_a_leak_that_uses_up_the_descriptors_is_still_reported(tmp_path):
    setup = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)); kept = []"
    report = run_loader(plain(tmp_path, "kept.append(open(os.devnull))", setup, length=80), workers=1)
    assert "Too many open files" in report.findings[0].message
    assert "ulimit -n" in report.findings[0].fix


def test_a_generator_is_followed_up_to_its_failure(tmp_path):
    source = """
        def samples():
            for i in range(9):
                yield (float("inf") if i == 2 else 1 / (5 - i), 0)
    """
    report = run_loader(script(tmp_path, source), "samples")
    assert only(report, "loader-exception").message.startswith("sample 5 raised ZeroDivisionError")
    assert only(report, "loader-non-finite").message.startswith("sample 2 has 1 Inf")
    assert "later samples not checked" in report.unchecked[0]


def test_an_endless_stream_is_cut(tmp_path):
    report = run_loader(script(tmp_path, "import itertools; dataset = itertools.count()"), limit=50)
    assert (report.verdict, report.summary.cases) == ("pass", 50)
    assert "rest of the stream not checked" in report.unchecked[0]


@on_linux
def test_no_process_outlives_the_run(tmp_path):
    body = """
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"], start_new_session=True)
        note(child.pid)
        if i == 1: os.kill(os.getpid(), signal.SIGKILL)
    """
    with notebook() as (notes, setup):
        run_loader(plain(tmp_path, body.replace("=True)", "=True, env={} if i == 0 else None)"), setup, length=2))
    pids = list(map(int, notes))
    assert len(pids) >= 2
    _, alive = psutil.wait_procs([p for p in psutil.process_iter() if p.pid in pids and _runs(p)], timeout=3)
    assert not any(map(_runs, alive))


def _runs(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_child_that_the_dataset_lets_crash_is_not_blamed_on_it(tmp_path):
    body = """
        if (child := os.fork()) == 0: ctypes.string_at(0)
        os.waitpid(child, 0)
    """
    assert run_loader(plain(tmp_path, body, length=2)).findings == ()


@on_linux
def test_a_crash_is_still_a_crash_where_the_script_enables_faulthandler(tmp_path):
    path = plain(tmp_path, "if i == 1: ctypes.string_at(0)", "import faulthandler; faulthandler.enable()", length=2)
    assert "SIGSEGV" in only(run_loader(path, workers=0, timeout=20), "loader-crash").message


@forks
def test_crashes_in_quick_succession_are_each_traced_to_their_sample(tmp_path):
    report = run_loader(plain(tmp_path, "if i < 24: ctypes.string_at(0)", length=26), workers=4)
    assert "24 in all, at the indices 0-23" in only(report, "loader-crash").message


@on_linux
def test_the_fix_for_a_crash_follows_its_signal(tmp_path):
    body = """
        if i == 0: os.kill(os.getpid(), signal.SIGKILL)
        if i == 1: os._exit(3)
        if i == 2: ctypes.string_at(0)
    """
    report = run_loader(plain(tmp_path, body, length=4), workers=1)
    assert [fault["signal"] for fault in report.facts["loader"]["faults"]] == ["SIGKILL", None, "SIGSEGV"]
    fixes = {finding.message.split()[1]: finding.fix for finding in report.findings}
    assert "out-of-memory" in fixes["0"] and "now exits" in fixes["1"] and "Native code" in fixes["2"]
