import pytest

from preflight.processes.cpus import allotted_cpus


@pytest.mark.parametrize(("quota", "expected"), [("250000", 3), ("50000", 1), ("max", 6), ("6400000", 6)])
def test_cpus_follow_affinity_and_the_quota_of_a_group_above(tmp_path, monkeypatch, quota, expected):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: set(range(6)), raising=False)
    files = {
        "self/cgroup": "0::/job/step",
        "self/mountinfo": f"30 25 0:26 / {tmp_path}/groups rw - cgroup2 cgroup2 rw",
        "groups/job/cpu.max": f"{quota} 100000",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert allotted_cpus(str(tmp_path)) == expected
