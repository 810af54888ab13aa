import os
import sys
from pathlib import Path

import pytest

from tests.support.faults import WITH_H5PY, WITH_TORCH, environment_with


@pytest.fixture(autouse=True, scope="session")
def _isolated_user(tmp_path_factory):
    """No test meets the developer's cache, CI's summary file or nnU-Net folders."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFLIGHT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        for name in list(os.environ):
            if name.startswith(("GITHUB_", "nnUNet_", "SLURM_")) or name == "HDF5_USE_FILE_LOCKING":
                patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def shared_data():
    """Public datasets that lie beside the checkout and are no part of it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public datasets are not beside this checkout")
    return folder


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under xdist, the tests of a module share one worker and so its fixtures, unless they name a wider group."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}-{item.path.stem}"))


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    return environment_with(tmp_path_factory.mktemp("bare"))


@pytest.fixture(scope="session")
def h5py_python(tmp_path_factory):
    return environment_with(tmp_path_factory.mktemp("h5py"), WITH_H5PY)


@pytest.fixture(scope="session")
def torch_python(tmp_path_factory):
    return environment_with(tmp_path_factory.mktemp("torch"), WITH_TORCH)
