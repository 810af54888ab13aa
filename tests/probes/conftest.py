import pytest

from tests.support.faults import WITH_H5PY, WITH_TORCH, environment_with


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    return environment_with(tmp_path_factory.mktemp("bare"))


@pytest.fixture(scope="session")
def h5py_python(tmp_path_factory):
    return environment_with(tmp_path_factory.mktemp("h5py"), WITH_H5PY)


@pytest.fixture(scope="session")
def torch_python(tmp_path_factory):
    return environment_with(tmp_path_factory.mktemp("torch"), WITH_TORCH)
