"""Whether the training interpreter can read the dataset's HDF5 files at all."""

from collections.abc import Iterator

from preflight import Dataset, Environment, Finding, Severity, Skip, environment_check
from preflight_checks.environment.wording import advice, ending

_FILTER_NAMES = {307: "bzip2", 32001: "Blosc", 32004: "LZ4", 32008: "bitshuffle", 32015: "Zstandard", 32026: "Blosc2"}


@environment_check("hdf5-import")
def h5py_import(env: Environment) -> Iterator[Finding]:
    """h5py imports in the training interpreter.

    An h5py that was built for NumPy 1 fails beside NumPy 2 with "numpy.dtype size changed". Without HDF5 files, that
    is a warning, and so is an h5py that is absent where there are some.

    Fix: install or update h5py there.
    """
    trial, needed = env.trials.get("h5py"), any(mount.holds_hdf5 for mount in env.mounts)
    if trial is None and not needed:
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

    Fix: install hdf5plugin in the training environment, and import it before the first file is read.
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
            fix = "Run `pip install --upgrade hdf5plugin` there, and `import hdf5plugin` in the training code."
            yield Finding(f"compressed with {name}, which {env.python} cannot decode", *paths, fix=fix)
        elif env.hdf5.filters[id]:
            message = f"compressed with {name}, which h5py decodes only after `import hdf5plugin`"
            yield Finding(message, *paths, fix="Make sure that the training code imports it.", severity=Severity.INFO)
