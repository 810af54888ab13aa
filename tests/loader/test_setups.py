import h5py
import pytest

from tests.support.loaders import (
    alarms,
    failing_locks,
    forks,
    library,
    notebook,
    only,
    passed,
    plain,
    run_loader,
    script,
)

OPENMP = """
int count_threads(void) {
    int threads = 0;
    #pragma omp parallel reduction(+ : threads)
    threads++;
    return threads;
}
"""

HDF5 = """
    import glob, h5py
    class Slices:
        paths = sorted(glob.glob({pattern!r}))
        def __len__(self):
            return len(self.paths)
        def __getitem__(self, i):
            with h5py.File(self.paths[i], "r") as file:
                return file["image"][:8, :8].astype("f4"), file["label"][:8, :8]
"""


@pytest.fixture
def slices(tmp_path):
    for number in range(6):
        with h5py.File(tmp_path / f"{number}.h5", "w") as file:
            file["image"] = [[float("nan") if number == 4 else 0.5]]
            file["label"] = [[1]]
    return script(tmp_path, HDF5.format(pattern=str(tmp_path / "*.h5")))


@forks
def test_a_hang_after_openmp_is_fixed_and_the_samples_are_still_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    setup = f"native = ctypes.CDLL({library(tmp_path, OPENMP, '-fopenmp')!r}); native.count_threads()"
    report = run_loader(plain(tmp_path, "native.count_threads(); assert i != 10", setup), timeout=1.5)
    assert "it works: OMP_NUM_THREADS=1" in only(report, "loader-setup").message
    assert only(report, "loader-exception").message.startswith("sample 10 ")
    assert report.unchecked == ()


@forks
def test_a_real_opencv_hang_after_fork_and_its_remedy(tmp_path, monkeypatch):
    pytest.importorskip("cv2")
    monkeypatch.setenv("OPENCV_FOR_THREADS_NUM", "8")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    setup = """
        import cv2, numpy
        blur = lambda: cv2.resize(cv2.blur(numpy.ones((900, 900), "u1"), (9, 9)), (2000, 2000))
        blur(); time.sleep(0.3)
    """
    report = run_loader(plain(tmp_path, "cv2.setNumThreads(1); blur()", setup, length=4), timeout=3)
    finding = only(report, "loader-setup")
    assert "tried, and it still fails: OMP_NUM_THREADS=1\ntried, and it works: cv2.setNumThreads(0)" in finding.message
    assert alarms(report) == {"loader-setup"}
    fixed = setup.replace("import cv2, numpy", "import cv2, numpy; cv2.setNumThreads(0)")
    assert run_loader(plain(tmp_path, "blur()", fixed, length=4)).findings == ()


@forks
def test_a_lock_that_a_thread_held_at_the_fork_needs_spawn(tmp_path):
    setup = """
        import threading
        lock = threading.Lock()
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release)
    """
    report = run_loader(plain(tmp_path, "with lock: pass", setup, length=4), timeout=1)
    assert "it works: spawn" in only(report, "loader-setup").message


@forks
def test_a_remedy_that_passes_its_trial_by_luck_is_taken_back(tmp_path):
    body = "assert not (os.getpid() != parent and i == (39 if os.getenv('OMP_NUM_THREADS') == '1' else i))"
    report = run_loader(plain(tmp_path, body, "parent = os.getpid()", length=2000), timeout=30)
    assert "it works: spawn" in only(report, "loader-setup").message


@forks
def test_a_remedy_that_brings_another_failure_does_not_count(tmp_path):
    body = """
        if os.getpid() != parent and os.getenv("OMP_NUM_THREADS") == "1": raise KeyError(i)
        assert os.getpid() == parent
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("OMP_NUM_THREADS", raising=False)
        report = run_loader(plain(tmp_path, body, "parent = os.getpid()", length=4))
    assert "still fails: OMP_NUM_THREADS=1\ntried, and it works: spawn" in only(report, "loader-setup").message


def test_a_failure_that_does_not_recur_gets_no_remedy(tmp_path):
    with notebook() as (_, setup):
        path = plain(tmp_path, "if i == 7 and note(i) == 1: raise OSError('hiccup')", setup)
        message = only(run_loader(path), "loader-setup").message
    assert "did not fail again" in message
    assert "it works" not in message


def test_failing_locks_get_their_remedy(slices, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", failing_locks(tmp_path))
    report = run_loader(slices, "Slices")
    assert "errno = 37" in only(report, "loader-setup").message
    assert "it works: HDF5_USE_FILE_LOCKING=FALSE" in only(report, "loader-setup").message
    assert only(report, "loader-non-finite").files == (str(tmp_path / "4.h5"),)


def test_failing_locks_under_the_acdc_slices(shared_data, tmp_path, monkeypatch):
    path = script(tmp_path, HDF5.format(pattern=str(shared_data / "acdc" / "data" / "slices" / "*.h5")))
    monkeypatch.setenv("LD_PRELOAD", failing_locks(tmp_path))
    report = run_loader(path, "Slices", classes=(0, 1, 2, 3))
    assert alarms(report) == {"loader-setup", "loader-labels-empty"}  # the script takes a corner of each slice
    assert "HDF5_USE_FILE_LOCKING=FALSE" in only(report, "loader-setup").fix
    assert "loader-labels" in passed(report)


def test_a_live_writer_is_no_reason_to_switch_locks_off(slices, tmp_path):
    with h5py.File(tmp_path / "2.h5", "r+", locking=True):
        finding = only(run_loader(slices, "Slices"), "loader-exception")
    assert finding.files == (str(tmp_path / "2.h5"),)
    assert finding.fix.startswith("Close the writer")


@pytest.mark.parametrize(("method", "severity"), [pytest.param("fork", "info", marks=forks), ("spawn", "error")])
def test_the_attribute_that_cannot_be_pickled_is_named(tmp_path, method, severity):
    path = plain(tmp_path, setup=f"multiprocessing.set_start_method({method!r}, force=True)")
    path.write_text(path.read_text() + "dataset.handles = {'log': open(os.devnull)}\n")
    report = run_loader(path)
    assert "dataset.handles['log']" in only(report, "loader-pickle").message
    assert only(report, "loader-pickle").severity == severity
    assert report.summary.cases == 12


def test_a_bare_dataset_with_a_pool_of_its_own_only_warns(tmp_path):
    report = run_loader(plain(tmp_path, "with multiprocessing.Pool(1) as pool: pool.map(abs, [1])", length=2))
    assert report.verdict == "pass"
    assert "it works: num_workers=0" in only(report, "loader-setup").message
