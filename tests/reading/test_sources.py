"""A source of several files, which are grouped by their content and not by their folders."""

from pathlib import Path

import numpy as np

from preflight.plugins.registry import discover
from preflight.policy.gate import Gate
from preflight.reading.pictures import with_pictures
from preflight.reading.reader import FileReader, ReadOptions
from preflight.reading.task import Plugins
from preflight.scanning import pipeline
from tests.support import slices
from tests.support.phantoms import phantom
from tests.support.running import json_report, read_file
from tests.support.slices import save_slice, series_folder
from tests.support.survival import errors, visits

PLUGIN = ("--no-env", "--plugin", slices.__file__)


def test_a_series_is_measured_and_drawn_like_one_file(tmp_path):
    root, whole = series_folder(tmp_path), tmp_path / "whole" / "a.npy"
    whole.parent.mkdir()
    np.save(whole, phantom(0)[0].T.copy())
    gate, reading = Gate(discover([Path(slices.__file__)])), ReadOptions(workers=1, cache=False)
    outcome, single = (with_pictures(pipeline.scan(folder, gate, reading)) for folder in (root, whole.parent))
    first, second = outcome.dataset.files.values()
    assert {*first.members, *second.members} == {path.relative_to(root).as_posix() for path in root.rglob("*.slice")}
    assert first.volume().stats == read_file(whole).volume().stats
    assert first.size == sum((root / name).stat().st_size for name in first.members)
    assert (len(outcome.dataset.cases), outcome.dataset.unread, outcome.report.summary.files) == (2, (), 44)
    drawn = [next(iter(result.pictures.cases.values())).own[0].views[0].image for result in (outcome, single)]
    assert drawn[0] == drawn[1]


def test_it_is_cached_until_a_member_changes_goes_or_comes(tmp_path):
    root, log = series_folder(tmp_path), tmp_path / "log"

    def series_read():
        log.unlink(missing_ok=True)
        json_report("scan", root, *PLUGIN, env={"SLICES_LOG": str(log), "PREFLIGHT_CACHE_DIR": str(tmp_path / "cache")})
        return sorted(series for series, _ in visits(log))

    assert (series_read(), series_read()) == (["a", "b"], [])
    save_slice(root / "2" / "b5.slice", "b", 5, phantom(2)[0].T[5])
    (root / "2" / "a8.slice").unlink()
    assert series_read() == ["a", "b"]
    save_slice(root / "late.slice", "b", 22, phantom(2)[0].T[5])
    assert series_read() == ["b"]


def test_one_bad_member_costs_one_finding_that_names_it(tmp_path):
    root = series_folder(tmp_path)
    (root / "2" / "a5.slice").write_text("no slice")
    assert errors(json_report("scan", root, *PLUGIN)) == [("file-corrupt", "2/a5.slice")]


def test_members_that_are_named_later_join_and_a_change_to_one_is_noticed(tmp_path):
    root = series_folder(tmp_path)
    with ReadOptions(workers=1).local_workers() as workers:
        reader = FileReader(root, [slices.slices], workers, plugins=Plugins((slices.__file__,), {}))
        reader.read(["1/a1.slice", "2/a2.slice"])
        reader.read(["0/a0.slice", "2/a2.slice"])
    ((name, file),) = reader.files.items()
    assert (name, file.volume().shape[0]) == ("0/a0.slice", 3)
    (root / "2" / "a2.slice").unlink()
    reader.notice_changes()
    assert [problem.detail for problem in reader.files[name].problems] == [
        "its file 2/a2.slice vanished during the scan"
    ]
