import pytest

from tests.support.nnunet import LIGHT, raw_site


@pytest.fixture(scope="session")
def planned(tmp_path_factory):
    """After `preflight nnunet plan`. Tests change copies of it."""
    site = raw_site(tmp_path_factory.mktemp("planned"))
    run = site.preflight("plan", "-d", "4", *LIGHT)
    assert run.returncode == 0, run.stdout + run.stderr
    return site


@pytest.fixture
def site(planned, tmp_path, monkeypatch):
    """A copy of the preprocessed dataset, with nnU-Net's variables pointing at it."""
    copy = planned.copy(tmp_path / "site")
    for name, value in copy.env.items():
        monkeypatch.setenv(name, value)
    return copy
