import os

import pytest

from preflight.processes import launch
from preflight.processes.workers import Workers


@pytest.fixture
def ahead(monkeypatch):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    monkeypatch.setattr(launch, "allotted_cpus", lambda: 2)
    launch.start_ahead()
    ((child, _),) = launch._waiting
    yield child
    launch.end_unused()


def variable_in_a_worker(name):
    os.environ.pop("PYTEST_CURRENT_TEST", None)  # pytest changes it between a fixture and its test
    with Workers(1) as workers:
        ((_, encoded),) = (event for event in workers.events("os:getenv", [name]) if isinstance(event[1], bytes))
        return encoded, workers._lanes[0]._child


def test_a_worker_that_started_ahead_takes_the_first_task(ahead):
    value, child = variable_in_a_worker("HDF5_USE_FILE_LOCKING")
    assert b"FALSE" in value
    assert child is ahead


def test_it_is_replaced_once_the_variables_have_changed(ahead, monkeypatch):
    monkeypatch.setenv("SET_BY_A_PLUGIN", "since")
    assert b"since" in variable_in_a_worker("SET_BY_A_PLUGIN")[0]
    assert ahead.poll() is not None


def test_an_unused_one_is_ended(ahead):
    launch.end_unused()
    assert ahead.poll() is not None
