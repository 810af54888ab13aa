"""The CPUs, memory, processes and descriptors that a job is allowed."""

from collections.abc import Iterator

from preflight import Dataset, Environment, Finding, Severity, Skip, environment_check
from preflight_checks.environment import state
from preflight_checks.environment.state import GIB, size

_NNUNET_WORKERS = 12
_MOST_WORKERS_A_CPU = 2
_THREADS_A_CPU = 2
"""torch and NumPy each keep one."""
_PLENTY_OF_FILES = 65536


@environment_check("limit-cpus", severity=Severity.WARNING)
def cpus(env: Environment, dataset: Dataset | None) -> Iterator[Finding]:
    """The job has CPUs for the workers that will start.

    nnU-Net and many scripts go by the host's core count, which ignores affinity, cgroup quotas and Slurm. A job with
    one core on a large node then starts a dozen workers, and epochs crawl. It is a warning where nnU-Net would start
    more than two workers for each CPU, and otherwise a note.

    Fix: Ask for more CPUs, or set nnUNet_n_proc_DA or num_workers to those that you have.
    """
    limits = _readable(env).limits
    if limits.cpus >= limits.host_cpus:
        return
    asked = env.variables.get("nnUNet_n_proc_DA", "")
    workers = min(int(asked) if asked.isdecimal() else _NNUNET_WORKERS, limits.host_cpus)
    allowed = f"{limits.cpus_set_by} allows {limits.cpus:g} of the host's {limits.host_cpus} CPUs"
    fitting = max(1, int(limits.cpus))
    if not state.trains_with_nnunet(env, dataset):
        fix = f"Keep num_workers and OMP_NUM_THREADS at about {fitting}."
        yield Finding(f"{allowed}, but os.cpu_count() says {limits.host_cpus}", fix=fix, severity=Severity.INFO)
    elif workers > _MOST_WORKERS_A_CPU * fitting:
        fix = f"Ask for {workers} CPUs, or set nnUNet_n_proc_DA={fitting}."
        yield Finding(f"{allowed}, but nnU-Net would start {workers} workers", fix=fix, explained_by="nnunet-workers")


@environment_check("limit-memory", severity=Severity.WARNING)
def memory(env: Environment, *, min_gib: float = 3.0) -> Iterator[Finding]:
    """The job may use enough memory for a trainer and its workers.

    Importing torch alone takes half a gibibyte, and shared memory counts against a cgroup's limit. A worker that the
    kernel kills leaves no message of its own. `free` shows the host, not the job's limit.

    Fix: Ask for more memory (sbatch --mem, docker run --memory), or use fewer workers.
    """
    limits = _readable(env).limits
    if limits.memory is not None and limits.memory < min_gib * GIB:
        allowed = f"{limits.memory_set_by} allows {size(limits.memory)} of memory"
        yield Finding(f"{allowed}; training needs {min_gib:g} GiB or more")


@environment_check("limit-processes", severity=Severity.WARNING)
def processes(env: Environment, *, min_tasks: int = 128) -> Iterator[Finding]:
    """Enough processes and threads may still start.

    Threads count against the limit too, and each worker has several. Past it, training fails with "can't start new
    thread" or "libgomp: Thread creation failed".

    Fix: Raise the limit (ulimit -u, docker run --pids-limit), or set OMP_NUM_THREADS=1 and use fewer workers.
    """
    limits = _readable(env).limits
    needed = min_tasks + _THREADS_A_CPU * int(limits.cpus)
    if limits.tasks_left is not None and limits.tasks_left < needed:
        yield Finding(
            f"{limits.tasks_set_by} leaves room for {limits.tasks_left} more processes and threads; "
            f"a trainer with its workers needs about {needed}",
        )


@environment_check("limit-open-files", severity=Severity.WARNING)
def open_files(env: Environment, *, min_files: int = 1024) -> Iterator[Finding]:
    """A process may open enough files.

    Each tensor that a worker has delivered holds a descriptor for as long as it is kept. Past the limit, training
    fails with "Too many open files" or "received 0 items of ancdata". macOS shares tensors in another way.

    Fix: Raise the limit with `ulimit -n` before training.
    """
    limits = _readable(env).limits
    if env.platform != "linux":
        raise Skip("tensors hold descriptors on Linux only")
    if limits.open_files is not None and limits.open_files < min_files:
        most = min(limits.open_files_hard or _PLENTY_OF_FILES, _PLENTY_OF_FILES)
        fix = f"Run `ulimit -n {most}` before training."
        if most < min_files:
            fix = "Have the hard limit raised (docker run --ulimit nofile=65536, or limits.conf)."
        yield Finding(f"a process may open {limits.open_files} files; workers need {min_files} or more", fix=fix)


def _readable(env: Environment) -> Environment:
    if "limits" not in env.trials:
        state.require_finished(env, "machine", "limits")
    if "limits" in env.trials and not env.trials["limits"].passed:
        raise Skip(f"they could not be read ({env.trials['limits'].detail})", unchecked="limits")
    return env
