"""Each protection, on folders that the test has made. The scripts need no torch."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from preflight.loader import protection
from tests.support.loaders import run_loader, script, snapshot
from tests.support.running import run_cli

CHANGES = """
    import glob, gzip, logging, os, pathlib, shutil, sqlite3, tarfile, tempfile
    def fails(kind, function, *arguments):
        try: function(*arguments)
        except kind: return True
    def read(path):
        return pathlib.Path(path).read_text()
    with open("runs/log.txt", "a") as log: log.write("new")
    assert read("runs/log.txt") == "oldnew"
    with open("linked/best.pth", "r+") as file: file.write("N")
    assert read("runs/best.pth") == "Nld"
    os.chmod("keep.txt", 0o600); os.utime("keep.txt", (1, 1)); os.truncate("keep.txt", 1)
    assert (os.stat("keep.txt").st_mtime > 0, read("keep.txt")) == (True, "o")
    shutil.copytree("runs", "copy")
    shutil.move("runs", "earlier")
    assert not os.path.exists("runs") and read("earlier/deep/a.txt") == "old"
    shutil.rmtree("earlier"); os.makedirs("earlier/deep")
    assert [entries[1:] for entries in os.walk("earlier")] == [(["deep"], []), ([], [])]
    with tempfile.NamedTemporaryFile("w", dir="copy", delete=False) as file: file.write("atomic")
    os.replace(file.name, "keep.txt")
    assert read("keep.txt") == "atomic"
    pathlib.Path("copy/best.pth").unlink()
    assert sorted(map(os.path.basename, glob.glob("copy/*"))) == ["deep", "log.txt"]
    os.symlink("log.txt", "copy/latest"); assert read("copy/latest") == "oldnew"
    with tarfile.open("code.tar", "w") as archive: archive.add("copy")
    logging.FileHandler("copy/x.log"); gzip.open("copy/x.gz", "wb").close()
    sqlite3.connect("study.db").execute("create table trials (score)")
    os.chdir("copy"); open("here.txt", "w").close()
    assert os.path.basename(os.getcwd()) == "copy" and os.path.isfile("../train.py") and "here.txt" in os.listdir()
    os.chdir("..")
    assert fails(FileNotFoundError, open, "absent/a.txt", "w") and fails(FileNotFoundError, os.remove, "runs/log.txt")
    assert fails(FileExistsError, os.mkdir, "copy") and fails(FileExistsError, open, "train.py", "x")
    assert fails(OSError, os.rmdir, "copy") and fails(OSError, open, "copy", "w")
    assert fails(OSError, os.makedirs, "keep.txt/below")
    dataset = [[1]]
"""
NATIVE = """
    import ctypes, subprocess
    subprocess.run("echo new > keep.txt; rm -r runs", shell=True)
    descriptor = ctypes.CDLL(None).creat(b"native.txt", 0o644)
    dataset = [[1]] * (1 + (open("keep.txt").read() == "new\\n") + (descriptor > 0))
"""


def use(name, monkeypatch):
    if name != "python" and not (sys.platform == "linux" and protection.works(name, sys.executable)):
        pytest.skip(f"{name} does not work here")
    monkeypatch.setenv("PREFLIGHT_PROTECTION", name)


def fill(folder):
    (folder / "runs/deep").mkdir(parents=True)
    for name in ("runs/log.txt", "runs/best.pth", "runs/deep/a.txt", "keep.txt"):
        (folder / name).write_text("old")
    (folder / "linked").symlink_to("runs")
    return folder


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return fill(tmp_path)


def without_trace(folder, source, **options):
    path = script(folder, source)
    before = snapshot(folder)
    report = run_loader(path, **{"workers": 0, **options})
    assert snapshot(folder) == before
    return report


@pytest.mark.parametrize("name", ["overlay", "landlock", "python"])
def test_the_script_sees_its_changes_and_the_files_have_none(project, monkeypatch, name):
    use(name, monkeypatch)
    report = without_trace(project, CHANGES)
    assert (report.verdict, report.summary.cases) == ("pass", 1)


@pytest.mark.parametrize("version", ["3.8", "3.13"])
def test_other_versions_of_python_are_diverted_too(project, monkeypatch, version):
    python = next(Path.home().glob(f".pyenv/versions/{version}*/bin/python"), None) or pytest.skip("not installed")
    use("python", monkeypatch)
    assert without_trace(project, CHANGES, python=str(python)).verdict == "pass"


def test_an_overlay_diverts_native_code_and_child_processes(project, monkeypatch):
    use("overlay", monkeypatch)
    assert without_trace(project, NATIVE).summary.cases == 3


def test_a_write_that_landlock_refuses_is_not_checked(project, monkeypatch):
    use("landlock", monkeypatch)
    report = without_trace(project, NATIVE)
    assert (report.verdict, report.findings) == ("incomplete", ())
    assert "keep.txt" in report.unchecked[0] and report.unchecked[0].endswith("not checked")


@pytest.mark.parametrize("name", ["overlay", "landlock"])
def test_spawned_workers_and_native_libraries_share_the_view(project, monkeypatch, name):
    use(name, monkeypatch)
    source = """
        import h5py, multiprocessing, os
        class Cached:
            def __len__(self): return 1
            def __getitem__(self, i):
                open("keep.txt", "w").close()
                with h5py.File("runs/cache.h5") as file: return [int(file["a"][0])]
        dataset = None
        if not multiprocessing.current_process().name.startswith("Spawn"):
            multiprocessing.set_start_method("spawn", force=True)
            with h5py.File("runs/cache.h5", "w") as file: file["a"] = [1]
            dataset = Cached()
    """
    report = without_trace(project, source, workers=1)
    assert (report.findings, report.summary.cases) == ((), 1)


def test_without_a_guarantee_it_says_so_before_starting(project):
    path = script(project, "import os; os._exit(1)")
    run = run_cli("loader", f"{path}:dataset", env={"PREFLIGHT_PROTECTION": "python"})
    assert "no guarantee" in run.stderr.splitlines()[0]
    assert "cannot load" in run.stderr.splitlines()[1]


def test_trackers_are_switched_off_whatever_the_script_asks_for(project):
    script(project, "def init(mode=None): return mode\ndef login(key): raise OSError('no network')", "wandb.py")
    source = """
        import os, wandb
        assert wandb.login("key") and wandb.init(mode="online") == os.environ["WANDB_MODE"] == "disabled"
        assert os.environ["MLFLOW_TRACKING_URI"].startswith("file:")
        dataset = [[1]]
    """
    assert without_trace(project, source).verdict == "pass"


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() or not shutil.which("setpriv"), reason="needs root")
@pytest.mark.parametrize("name", ["overlay", "landlock"])
def test_for_an_ordinary_user_a_write_that_would_fail_still_fails(name, monkeypatch):
    as_user = ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups", "/usr/bin/python3"]
    with tempfile.TemporaryDirectory() as folder:
        top = fill(Path(folder))
        (top / "runs/best.pth").chmod(0o444)
        # That user may be unable to read the checkout, so the probes are copied.
        shutil.copytree(Path(protection.__file__).parents[1] / "probes", top / "probes")
        source = """
            import json, os, sys, tempfile
            os.environ["PREFLIGHT_PROBE_SCRATCH"] = sys.argv[2]
            from probes import guard
            guard.enter({"protection": sys.argv[1], "dumps": sys.argv[2], "shared_memory": None})
            open("keep.txt", "w").write("new"); os.remove("runs/log.txt")
            try: open("runs/best.pth", "w")
            except PermissionError: print(open("keep.txt").read(), os.path.exists("runs/log.txt"))
        """
        script(top, source)
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run(["chown", "-hR", "54321:54321", folder, scratch], check=True)
            before = snapshot(top)
            run = subprocess.run([*as_user, "-B", "train.py", name, scratch], cwd=top, capture_output=True, text=True)
        if "unshare:" in run.stderr or "syscall:" in run.stderr or "setpriv:" in run.stderr:
            pytest.skip(f"{name} does not work for that user")
        assert (run.stdout, snapshot(top)) == ("new False\n", before), run.stderr
