"""Whether training can open the HDF5 files: h5py, its filters, file locks and live writers."""

import os
import re
from collections.abc import Iterator
from itertools import filterfalse

from preflight import Dataset, Environment, Finding, Mount, Severity, Skip, environment_check, shell
from preflight_checks.analysis.phrases import counted
from preflight_checks.environment.state import advice, dotted, ending, require_finished

VARIABLE = "HDF5_USE_FILE_LOCKING"
_TURN_OFF = f"{VARIABLE}=FALSE"
_CONDITION = "Set it before Python starts, and only while nothing writes to these files."
_REMOTE = re.compile(r"nfs|cifs|smb|lustre|gpfs|beegfs|ceph|gluster|panfs|weka|dvs|afs|9p|virtiofs|vboxsf|.*fuse")
_ENOUGH_OPENS = 2500
"""To catch a failure of one in 500 more than 99 times in 100."""
_FIRST_TO_LOCK, _FIRST_WITH_ALL_VALUES = (1, 10), (1, 10, 7)
_FILTER_NAMES = {307: "bzip2", 32001: "Blosc", 32004: "LZ4", 32008: "bitshuffle", 32015: "Zstandard", 32026: "Blosc2"}


@environment_check("hdf5-import")
def h5py_import(env: Environment) -> Iterator[Finding]:
    """h5py imports in the training interpreter.

    An h5py that was built for NumPy 1 fails beside NumPy 2 with "numpy.dtype size changed". Without HDF5 files, that
    is a warning, and so is an h5py that is absent where there are some.

    Fix: Install or update h5py there.
    """
    trial, needed = env.trials.get("h5py"), any(mount.holds_hdf5 for mount in env.mounts)
    if trial is None and not needed:
        require_finished(env, "locks", "h5py")
        raise Skip("h5py is not installed")
    if trial is None:
        fix = "Install h5py there, unless training reads the files with another library."
        yield Finding(f"the data is HDF5, but {env.python} has no h5py", fix=fix, severity=Severity.WARNING)
    elif not trial.passed and env.hdf5 is None:
        fix = advice(trial, "Run `pip install --upgrade h5py`.")
        yield Finding(f"`import h5py` {ending(trial)}", fix=fix, severity=None if needed else Severity.WARNING)


@environment_check("hdf5-filters")
def filters(env: Environment, dataset: Dataset | None) -> Iterator[Finding]:
    """The training interpreter can decode the compression of every HDF5 file.

    Blosc, Zstandard, LZ4 and others are plugins. preflight brings its own, so it reads files that training cannot.

    Fix: Run `pip install --upgrade hdf5plugin` in the training environment, and `import hdf5plugin` in the code.
    """
    if dataset is None or env.hdf5 is None or not env.mounts:
        raise Skip("no HDF5 file to test, or no h5py to test it with")
    users: dict[int, dict[str, None]] = {}
    for file in dataset.files.values():
        for volume in file.volumes:
            for id in volume.filters:
                users.setdefault(id, {})[file.path] = None
    for id, paths in users.items():
        name = f"the filter {id} ({_FILTER_NAMES[id]})" if id in _FILTER_NAMES else f"the filter {id}"
        if id not in env.hdf5.filters:
            yield Finding(f"compressed with {name}, which {env.python} cannot decode", *paths)
        elif env.hdf5.filters[id]:
            message = f"compressed with {name}, which h5py decodes only after `import hdf5plugin`"
            yield Finding(message, *paths, fix="Make sure that the training code imports it.", severity=Severity.INFO)


@environment_check("hdf5-locking")
def locking(env: Environment) -> Iterator[Finding]:
    """HDF5 can lock the dataset's files on every mount that holds them.

    HDF5 locks a file even to read it. Some network mounts refuse always, and some once in hundreds of times, so that
    a plain loop over the files passes and training dies in epoch 62. preflight opens real files 8,000 times from four
    processes, and then tries the settings that might prevent a failure.

    Fix: Set HDF5_USE_FILE_LOCKING=FALSE before Python starts, which is safe while nothing writes to the files, or
    copy them to a local disk.
    """
    if not env.mounts:
        require_finished(env, "locks", "locks")
        broke = "locks" in env.trials
        raise Skip("the lock probe broke" if broke else "no HDF5 file to test", unchecked="locks" if broke else None)
    for mount in filter(_fails, env.mounts):
        severity = None if mount.holds_hdf5 else Severity.WARNING
        yield Finding(_failure(env, mount), fix=_fix_for_locks(env, mount), severity=severity)
    for mount in filterfalse(_fails, env.mounts):
        if not mount.trial.passed:
            raise Skip(f"the lock probe {ending(mount.trial)}", unchecked="locks")
        if mount.opens < _ENOUGH_OPENS and not _locks_are_off(env):
            raise Skip(f"{mount.path} allowed only {mount.opens:,} opens in time", unchecked="rare lock failures")
    require_finished(env, "locks", "locks")


@environment_check("hdf5-locking-mount", severity=Severity.WARNING)
def remote_mount(env: Environment) -> Iterator[Finding]:
    """HDF5 files on a network or FUSE mount are read without locks.

    Such a mount can pass every test today and fail one lock next week, under another load. Readers need no lock.

    Fix: For data that is only read, set HDF5_USE_FILE_LOCKING=FALSE. Do that before Python starts, and only while
    nothing writes to these files.
    """
    if not env.mounts:
        raise Skip("no HDF5 file to test")
    for mount in env.mounts:
        if _REMOTE.match(mount.type) and not _locks_are_off(env):
            just_now = "" if _fails(mount) else "; none did just now"
            yield Finding(
                f"{mount.path} is a {mount.type} mount, where HDF5's locks can fail at any time{just_now}",
                severity=None if mount.holds_hdf5 else Severity.INFO,
                explained_by=_lock_faults(env, mount),
            )


@environment_check("hdf5-locking-variable", severity=Severity.WARNING)
def variable(env: Environment) -> Iterator[Finding]:
    """HDF5_USE_FILE_LOCKING has a value that this HDF5 understands.

    HDF5 knows FALSE, TRUE, 0, 1 and BEST_EFFORT, in capitals, and silently ignores all else: with `false`, locks
    stay on. Before 1.10.7, and in 1.12.0, it knows FALSE alone.

    Fix: Write HDF5_USE_FILE_LOCKING=FALSE exactly to turn locks off, or else unset it.
    """
    if VARIABLE not in env.variables:
        raise Skip(f"{VARIABLE} is not set")
    if ignored := _ignored_value(env):
        severity = None if env.mounts else Severity.INFO
        yield Finding(ignored, severity=severity, explained_by=_lock_faults(env, *env.mounts))


@environment_check("hdf5-writer")
def writer(env: Environment, dataset: Dataset | None) -> Iterator[Finding]:
    """No process has an HDF5 file of the dataset open for writing.

    A writer's lock makes every reader fail with errno 11. It is often a notebook that opened a file with "r+" or "a".
    Turning locks off would only let training read a file that is changing. A writer that holds no lock is a warning.

    Fix: Let that process finish, or close the file in it. Leave HDF5's locks on: they guard the data.
    """
    if "writers" not in env.trials:
        raise Skip("no HDF5 file to test")
    windows = env.platform == "win32"  # it does not tell who holds a lock
    error = "GetLastError() = 33" if windows else "errno 11"
    unknown = "another process" if windows else "a process on another host or in another container"
    for mount in () if any(found.locks for found in env.writers) else env.mounts:
        if mount.conflicts:
            yield Finding(
                f"{mount.conflicts:,} of {mount.opens:,} opens on {mount.path} met the lock of a process that writes "
                f"now and then ({error})",
                fix="Find the job that writes to the dataset, also on other hosts, and let it finish.",
            )
    for found in env.writers:
        who = f"the process with pid {found.pid}" if found.pid else unknown
        who += f" ({found.command})" if found.command else ""
        what = "it" if len(found.files) == 1 else counted(len(found.files), "file")
        blocks = found.locks and not _locks_are_off(env)
        effect = f"so readers fail with {error}" if blocks else "so the data may change during training"
        yield Finding(
            f"{who} has {what} open for writing, {effect}",
            *(_relative(path, dataset) for path in found.files),
            severity=None if found.locks else Severity.WARNING,
        )
    if not env.trials["writers"].passed:
        raise Skip(f"the search {ending(env.trials['writers'])}", unchecked="live writers")


def _lock_faults(env: Environment, *mounts: Mount) -> list[str]:
    """The checks whose advice on the locks comes first. While a process writes, they must stay on."""
    found = {"hdf5-writer": _has_writer(env), "hdf5-locking": any(map(_fails, mounts))}
    return [check for check, faulty in found.items() if faulty]


def _has_writer(env: Environment) -> bool:
    return bool(env.writers) or any(mount.conflicts for mount in env.mounts)


def _fails(mount: Mount) -> bool:
    """A hang counts only where turning locks off ends it."""
    return bool(mount.failures or mount.trial.cures)


def _failure(env: Environment, mount: Mount) -> str:
    place = f"the mount {mount.path} ({mount.type})" if mount.type else f"the mount {mount.path}"
    if mount.failures:
        reasons = " and ".join(f"errno {number} ({os.strerror(number)})" for number in mount.failures)
        failed = sum(mount.failures.values())
        rate = f", about 1 in {mount.opens / failed:.0f}" if mount.opens >= 2 * failed else ""
        message = f"HDF5 cannot lock files on {place}: {failed:,} of {mount.opens:,} opens failed{rate}, with {reasons}"
    else:
        message = f"locking files on {place} {ending(mount.trial)}"
    return "; ".join(filter(None, [message, _ignored_value(env)]))


def _fix_for_locks(env: Environment, mount: Mount) -> str:
    if _has_writer(env):
        return "Let the process that is writing to the dataset finish, then run preflight again for the remedy."
    if not mount.trial.cures:
        return advice(mount.trial, "Copy the files to a local disk, or update h5py.")
    if env.hdf5 is None:
        command = shell.set_variable(VARIABLE, "FALSE")
        return f"Run `{command}`; without h5py here, preflight could not try that. {_CONDITION}"
    tried = any(each.cured and each.variables.get(VARIABLE) == "FALSE" for each in mount.trial.attempts)
    also = "" if tried else f" {_TURN_OFF} would turn locks off altogether."
    return f"{advice(mount.trial, '')}{also} {_CONDITION}"


def _understood(env: Environment) -> tuple[str, ...]:
    version = env.hdf5.version if env.hdf5 else (2,)
    if version == (1, 10, 0):
        return ()
    if version < _FIRST_WITH_ALL_VALUES or version == (1, 12, 0):
        return "FALSE", "TRUE", "1"  # these lock anyway, so the last two do what they say
    return "FALSE", "0", "TRUE", "1", "BEST_EFFORT"


def _locks_are_off(env: Environment) -> bool:
    value = env.variables.get(VARIABLE)
    never_locks = env.hdf5 is not None and env.hdf5.version < _FIRST_TO_LOCK
    return never_locks or (value in ("FALSE", "0") and value in _understood(env))


def _ignored_value(env: Environment) -> str | None:
    value = env.variables.get(VARIABLE)
    if value is None or value in _understood(env) or _locks_are_off(env):
        return None
    library = f"HDF5 {dotted(env.hdf5.version)}" if env.hdf5 else "HDF5"
    return f"{library} ignores {VARIABLE}={value!r}, so locks stay on"


def _relative(path: str, dataset: Dataset | None) -> str:
    root = os.path.join(dataset.root, "") if dataset else None
    return path.removeprefix(root).replace(os.sep, "/") if root else path
