"""Speed and memory, as ratios within one run: `make bench`, or `make bench ROWS="ct hdf5"`.

The data, about 9 GB, is kept in PREFLIGHT_BENCH_DIR or else in the temporary folder. RUNS=1 times each side once
at most. EARLIER names a checkout of another release, which the rows ct, hdf5 and start then time too.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from preflight.processes.cpus import allotted_cpus
from tests.benchmarks import datasets, hdf5_steps
from tests.benchmarks.timing import MOST_RUNS, Side, medians

HERE = Path(__file__).parent
DATA = Path(os.environ.get("PREFLIGHT_BENCH_DIR") or Path(tempfile.gettempdir()) / "preflight-bench")
PREFLIGHT = Path(sys.executable).with_name("preflight")
CORES = allotted_cpus()
EARLIER = os.environ.get("EARLIER")


def scan(root, *flags, env=None):
    return Side([PREFLIGHT, "scan", root, "--no-env", "--no-config", *(flags or ["--no-cache"])], env)


def baseline(name, root):
    return Side([sys.executable, HERE / "baselines.py", name, root, CORES])


def earlier(side):
    """The same command in the other release: one more side, or none."""
    return [Side(side.command, {"PYTHONPATH": f"{EARLIER}{os.pathsep}{EARLIER}/checks"})] if EARLIER else []


def against_earlier(own, before):
    return (f"the earlier release {seconds:.3f} s: now {own / seconds:.2f} of that" for seconds in before)


def ct():
    root = datasets.ct(DATA, 12)
    ours, theirs = scan(root), baseline("verifier", root)
    own, verifier, floor, *before = medians(ours, theirs, baseline("inflate", root), *earlier(ours), runs=3)
    yield f"12 CT cases: {own:.2f} s, nnU-Net's verifier {verifier:.2f} s, bare inflate {floor:.2f} s"
    yield f"{verifier / own:.1f} times as fast as the verifier (target 7)"
    yield from against_earlier(own, before)
    (own, _), (verifier, _) = ours.peaks(), theirs.peaks()
    yield f"largest process {own:.0f} MB against {verifier:.0f} MB: {own / verifier:.2f} of it (target 0.25)"


def html():
    root = datasets.ct(DATA, 12)
    with tempfile.TemporaryDirectory() as folder:
        plain, drawn = medians(scan(root), scan(root, "--no-cache", "--output", Path(folder, "report.html")))
    yield f"12 CT cases: {plain:.2f} s, with the HTML report {drawn:.2f} s: {drawn / plain:.2f} times (target 2)"


def floor():
    root = datasets.ct(DATA, 48)
    own, bare = medians(scan(root), baseline("inflate", root))
    yield f"48 CT cases: {own:.2f} s, bare inflate {bare:.2f} s: {own / bare:.2f} times the floor (target 1.4)"


def small():
    root = datasets.small_mr(DATA, 260)
    own, verifier = medians(scan(root), baseline("verifier", root), runs=3)
    yield f"260 small MR pairs: {own:.2f} s, nnU-Net's verifier {verifier:.2f} s"
    yield f"{verifier / own:.1f} times as fast (target 5)"


def hdf5():
    root = datasets.cardiac(DATA)
    own, loop, *before = medians(scan(root), baseline("h5py_loop", root), *earlier(scan(root)))
    yield f"2,000 HDF5 files: {own:.2f} s, a plain h5py loop {loop:.2f} s: {loop / own:.2f} times as fast (target 2)"
    yield from against_earlier(own, before)
    steps = hdf5_steps.milliseconds_a_file(sorted(root.rglob("*.h5"))[::7], MOST_RUNS or 7)
    yield "ms a file in one process: " + ", ".join(f"{name} {time:.2f}" for name, time in steps.items())


def dicom():
    root = datasets.dicom(DATA, 25)
    ours = scan(root)
    own, loop = medians(ours, baseline("series_loop", root), runs=3)
    yield f"5,000 DICOM slices: {own:.2f} s, SimpleITK's series reader {loop:.2f} s"
    yield f"{loop / own:.2f} times as fast (target 1.5); largest process {ours.peaks()[0]:.0f} MB (target 300)"


def cached():
    root = datasets.cardiac(DATA)
    with tempfile.TemporaryDirectory() as cache:
        again = scan(root, "--format", "text", env={"PREFLIGHT_CACHE_DIR": cache})
        (seconds,) = medians(again)
        yield f"a second scan of 2,000 HDF5 files: {seconds:.2f} s (target 1)"
        if shutil.which("gcc"):
            next(root.glob("slices/*.h5")).touch()
            yield f"after one change: {_slowed(again, root, 0)[1].count('o')} opened (target 1)"


def again():
    with tempfile.TemporaryDirectory() as cache:

        def sides(files):
            second = scan(datasets.pictures(DATA, files), "--format", "text", env={"PREFLIGHT_CACHE_DIR": cache})
            return Side(second.command, second.env, lambda: shutil.rmtree(cache, ignore_errors=True)), second

        more, fewer = sides(40_000), sides(4000)
        first, second = medians(*more, runs=3)
        yield f"40,000 small pictures {first:.1f} s, again {second:.2f} s: {second / first:.2f} of it (target 0.15)"
        small, large = (side.peaks()[0] for side, _ in (fewer, more))
        yield f"largest process {small:.0f} MB for 4,000, {large:.0f} MB for 40,000"
        yield f"{(large - small) / 36:.1f} KB for each further file (target 5)"


def huge():
    for name, root in (("NIfTI", datasets.huge_nifti(DATA)), ("HDF5", datasets.huge_hdf5(DATA))):
        yield f"one 4.3 GB {name} volume: largest process {scan(root).peaks()[0]:.0f} MB (target 300)"


def many():
    sides = scan(datasets.tiny(DATA, 10_000)), scan(datasets.tiny(DATA, 100_000))
    fewer, more = medians(*sides, runs=3)
    yield f"10,000 small files {fewer:.1f} s, 100,000 {more:.1f} s: {more / fewer:.1f} times the time (target 11)"
    yield f"all processes together {sides[1].peaks()[1]:.0f} MB (target 1,500)"


def keys():
    with tempfile.TemporaryDirectory() as folder:
        for title, flags in (("", ()), (" with the HTML report", ("--output", Path(folder, "report.html")))):
            fewer, more = medians(*(scan(datasets.keys(DATA, n), "--no-cache", *flags) for n in (4000, 40_000)), runs=1)
            yield f"4,000 keys{title} {fewer:.1f} s, 40,000 {more:.1f} s: {more / fewer:.1f} times the time (target 11)"


def rows():
    for count in (100_000, 1_000_000):
        side = scan(datasets.stack(DATA, count))
        seconds, (largest, _) = side.run(), side.peaks()
        yield f"{count:,} rows of 28x28 with masks: {seconds:.1f} s, largest process {largest:.0f} MB (target 300)"


def lists():
    fewer, more = medians(*(scan(datasets.noted_cases(DATA, count)) for count in (240, 2400)), runs=3)
    yield f"240 case folders with a text file {fewer:.1f} s, 2,400 {more:.1f} s: {more / fewer:.1f} times (target 11)"


def start():
    ours = Side([PREFLIGHT, "--help"])
    sides = ours, Side([sys.executable, "-c", "import typer"]), *earlier(ours)
    own, typer, *before = map(statistics.median, zip(*(medians(*sides, runs=1) for _ in range(21)), strict=True))
    yield f"--help {1000 * own:.0f} ms, import typer {1000 * typer:.0f} ms: {own / typer:.2f} times (target 2)"
    yield from against_earlier(own, before)


def latency():
    if not shutil.which("gcc"):
        yield "injected latency needs gcc"
        return
    for name, root in (("NIfTI", datasets.small_mr(DATA, 260)), ("HDF5", datasets.cardiac(DATA))):
        files = sum(path.suffix in (".gz", ".h5") for path in root.rglob("*"))
        (quick, _), (slow, calls) = (_slowed(scan(root), root, delay) for delay in (0, 2000))
        opens, stats = (calls.count(letter) / files for letter in "os")
        yield f"{files} {name} files: {opens:.2f} opens and {stats:.2f} stats a file"
        yield f"with 2 ms on each: {slow:.2f} s against {quick:.2f} s; in turn they would add {len(calls) / 500:.1f} s"


def fix():
    root = datasets.turned_ct(DATA, 12)
    with tempfile.TemporaryDirectory(dir=DATA) as out:
        flags = ("--accept", "geometry-orientation", "--no-cache", "--no-config")
        command = [PREFLIGHT, "fix", root, Path(out, root.name), *flags]
        ours = Side(command, before=lambda: shutil.rmtree(command[3], ignore_errors=True))
        own, loop = medians(ours, baseline("reorient", root), runs=3)
        largest, volume = ours.peaks()[0], 512 * 512 * 170 * 2 / 1e6
        assert Path(out, root.name, "preflight_repairs.json").read_text().count("geometry-orientation") == 24
    yield f"12 CT cases scanned, reoriented and scanned again: {own:.2f} s, a nibabel loop {loop:.2f} s"
    yield f"{loop / own:.1f} times as fast (target 2)"
    yield f"largest process {largest:.0f} MB: {largest / volume:.1f} times a decoded volume (target 3)"


def _slowed(side, root, microseconds):
    """The time of a run with latency injected, and a letter for each call that waited."""
    with tempfile.TemporaryDirectory() as scratch:
        shim, log = Path(scratch, "latency.so"), Path(scratch, "calls")
        subprocess.run(["gcc", "-shared", "-fPIC", HERE / "latency.c", "-o", shim, "-ldl"], check=True)
        slow = {"LD_PRELOAD": shim, "SLOW_FOLDER": root, "SLOW_LOG": log, "SLOW_MICROSECONDS": microseconds}
        seconds = Side(side.command, {**(side.env or {}), **{name: str(value) for name, value in slow.items()}}).run()
        return seconds, log.read_text()


ROWS = {
    row.__name__: row
    for row in (ct, html, floor, small, hdf5, dicom, cached, again, huge, many, keys, rows, lists, start, latency, fix)
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(ROWS):
        sys.exit(f"unknown rows {sorted(unknown)}; there are: {' '.join(ROWS)}")
    print(f"{CORES} cores, Python {sys.version.split()[0]}; medians of whole processes, run in turn")
    for row in sys.argv[1:] or ROWS:
        started = time.monotonic()
        for line in ROWS[row]():
            print(f"{row:8}{line}", flush=True)
        print(f"{row:8}(this row took {time.monotonic() - started:.0f} s)", flush=True)
