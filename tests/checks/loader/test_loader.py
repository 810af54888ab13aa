"""The rules that need a GPU or a long measurement, from recorded facts. tests/loader runs the others."""

import pytest

from preflight import LoaderRun, Skip
from preflight.model.loader import LoaderSample, SampleFlaw
from preflight_checks.loader.failures import cuda
from preflight_checks.loader.resources import tune
from preflight_checks.loader.samples import empty


def run(**facts):
    return LoaderRun(dataset="Patches", is_loader=True, visited=3, loaded=3, **facts)


def test_the_smallest_count_that_is_about_as_fast_is_named():
    (finding,) = tune(run(rates={0: 10.0, 1: 11.0, 2: 38.0, 4: 40.0, 8: 35.0}))
    assert finding.message.startswith("num_workers=2 ")


def test_speed_that_was_not_measured_is_a_gap():
    with pytest.raises(Skip, match="samples fail"):
        list(tune(run(rates={}, untuned="samples fail to load")))


def test_cuda_tensors_matter_only_in_workers():
    flaws = (
        SampleFlaw(
            kind="cuda", part="", samples=(LoaderSample("0", detail="has a CUDA tensor"),), indices="0", count=1
        ),
    )
    assert len(list(cuda(run(flaws=flaws, workers=2)))) == 1
    assert list(cuda(run(flaws=flaws, workers=0))) == []


def test_drop_last_may_leave_no_batch():
    assert len(list(empty(run(length=3, batch_size=4, drop_last=True)))) == 1
    assert list(empty(run(length=3, batch_size=3, drop_last=True))) == []
