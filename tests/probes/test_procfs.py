"""Control groups of both versions, laid out in a folder as the kernel shows them."""

import sys

import pytest

from preflight.probes import procfs

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the tables hold POSIX paths")


def lay_out(root, membership, mounts, files):
    lines = [f"1 0 0:1 {top} {root}/{place} rw - {kind} cgroup {options}" for top, place, kind, options in mounts]
    for name, text in {"self/cgroup": membership, "self/mountinfo": "\n".join(lines), **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return str(root)


def test_v2_limits_of_a_group_above_count(tmp_path):
    files = {
        "v2/job/cpu.max": "150000 100000",
        "v2/job/memory.max": "1000",
        "v2/job/memory.current": "900",
        "v2/job/memory.stat": "anon 300\nactive_file 100\ninactive_file 500",
        "v2/job/step/cpu.max": "max 100000",
        "v2/job/step/memory.max": "max",
        "v2/job/step/pids.max": "50",
        "v2/job/step/pids.current": "8",
    }
    proc = lay_out(tmp_path, "0::/job/step", [("/", "v2", "cgroup2", "rw")], files)
    assert list(procfs.cpu_quotas(proc)) == [1.5]
    assert list(procfs.memory_limits(proc)) == [(1000, 700)]
    assert list(procfs.tasks_left(proc)) == [42]


@pytest.mark.parametrize(
    ("quota", "memory", "quotas", "limits"),
    [("200000", "4096", [2], [(4096, 4000)]), ("-1", "9223372036854771712", [], [])],
)
def test_v1_inside_a_container(tmp_path, quota, memory, quotas, limits):
    files = {
        "cpu/cpu.cfs_quota_us": quota,
        "cpu/cpu.cfs_period_us": "100000",
        "memory/memory.limit_in_bytes": memory,
        "memory/memory.usage_in_bytes": "96",
    }
    mounts = [("/docker/a", "cpu", "cgroup", "rw,cpu,cpuacct"), ("/docker/a", "memory", "cgroup", "rw,memory")]
    proc = lay_out(tmp_path, "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a", mounts, files)
    assert (list(procfs.cpu_quotas(proc)), list(procfs.memory_limits(proc))) == (quotas, limits)
