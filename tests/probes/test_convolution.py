"""The reference, and the convolution, soak and all-reduce probes as far as a CPU can take them."""

import os
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.faults import alarming, run_probe, said, status
from tests.support.running import json_report

SHAPES = [
    ((2, 3, 9, 8, 7), 4, (3, 3, 3), (1, 1, 1), (1, 1, 1)),
    ((1, 2, 5, 9, 8), 3, (1, 3, 2), (1, 2, 3), (0, 1, 0)),
    ((2, 2, 11, 1), 2, (5, 3), (2, 1), (4, 1)),
]


def customised(folder, code):
    (folder / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": str(folder)}


@pytest.fixture
def pretend_gpu(tmp_path, monkeypatch):
    for name in list(os.environ):  # libraries that other tests import set these, and a retry would unset them
        if name.startswith(("CUBLAS_", "KMP_", "MKL_", "TORCH", "PYTORCH_")):
            monkeypatch.delenv(name)
    shutil.copy(Path(__file__).parents[1] / "support" / "pretend_gpu.py", tmp_path / "sitecustomize.py")
    return {"PYTHONPATH": str(tmp_path)}


@pytest.fixture
def probes(monkeypatch, tmp_path):
    """The probes' modules, in this process."""
    monkeypatch.setenv("PREFLIGHT_PROBE_SCRATCH", str(tmp_path))
    import torch

    from preflight.probes import conv_case, convolution, reference

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # on a busy machine they would wait for one another
    yield SimpleNamespace(**{**vars(conv_case), **vars(convolution), "reference": reference})
    torch.set_num_threads(threads)


@pytest.fixture
def every_shape_is_large(probes, monkeypatch):
    monkeypatch.setattr(probes.reference, "_MOST_PRODUCTS_IN_FLOAT64", 0)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("piece", [None, 100, 10**6], ids=["in float64", "in many pieces", "in one piece"])
def test_the_reference_agrees_with_torch_and_sees_each_result(probes, monkeypatch, shape, piece):
    if piece:
        monkeypatch.setattr(probes.reference, "_MOST_PRODUCTS_IN_FLOAT64", 0)
        monkeypatch.setattr(probes.reference, "_PIECE", piece)
    case = probes.ConvCase(*shape, "fp32")
    operands = probes.make_operands(case, "cpu")
    results = probes.convolve(case, operands)

    def errors(results):
        return [found.error for found in probes.reference.differences(results, operands).values()]

    assert max(errors(results)) < 1e-5
    assert min(errors([result * 1.1 for result in results])) > 0.09
    results[1].view(-1)[3] = float("nan")
    assert errors(results)[1] == float("inf")


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize(("index", "name"), list(enumerate(["output", "input gradient", "weight gradient"])))
def test_a_few_dozen_values_three_deviations_off_fail(probes, every_shape_is_large, dtype, index, name):
    case = probes.cubic((2, 24, 12, 20, 20), 24, dtype)
    operands = probes.make_operands(case, "cpu")
    # Rounded afterwards, since half precision is slow on most CPUs.
    results = [each.to(probes.DTYPES[dtype]) for each in probes.convolve(case._replace(dtype="fp32"), operands)]
    assert probes.describe_error(case, probes.reference.differences(results, operands), "cuda:0") is None
    results[index].view(-1)[5000:5024] += 3 * results[index].float().std()
    assert name in probes.describe_error(case, probes.reference.differences(results, operands), "cpu")


def test_wrong_matrix_products_are_not_taken_for_the_truth(probes, every_shape_is_large, monkeypatch):
    import torch

    right = torch.Tensor.__matmul__
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda left, other: right(left, other) * 1.01)
    result = probes._test(probes.ConvCase(*SHAPES[0], "fp32"), "cpu")
    assert (result["outcome"], result["fault"]) == (
        "wrong",
        "even plain matrix products are off by 1.0% on this device",
    )


def test_a_wrong_tile_fails_a_large_convolution_on_the_cpu(probes, monkeypatch):
    import torch

    right, case = torch.nn.functional.conv3d, probes.cubic((2, 16, 32, 48, 48), 16, "fp32")

    def spoiled(*operands):
        output = right(*operands)
        output.data.view(-1)[1234567 : 1234567 + 24] += 3
        return output

    monkeypatch.setattr(torch.nn.functional, "conv3d", spoiled)
    assert probes._test(case, "cpu")["fault"].startswith("some values of the output are off by up to 3.")


def test_the_training_size_shrinks_to_the_memory():
    from preflight.probes.conv_case import TRAINING_SIZE

    assert TRAINING_SIZE.within(16 * 2**30).input == (4, 128, 64, 48, 48)
    assert TRAINING_SIZE.within(2**30).input == [1, 128, 64, 48, 48]
    assert TRAINING_SIZE.within(0).input == [1, 128, 16, 12, 12]


def test_a_wrong_weight_gradient_is_caught_and_the_remedy_proved(torch_python, tmp_path):
    code = """
import sys
if "stack" in sys.argv:
    import torch
    right = torch.nn.functional.conv3d
    def wrong(input, weight, *rest):
        if torch.backends.mkldnn.enabled:
            weight.register_hook(lambda gradient: gradient.flip(-1))
        return right(input, weight, *rest)
    torch.nn.functional.conv3d = wrong
"""
    report = json_report("env", "--python", torch_python, env=customised(tmp_path, code))
    assert (report["verdict"], alarming(report)) == ("fail", {"torch-convolution"})
    assert "the weight gradient is off by" in said(report, "torch-convolution")[1]
    assert "mkldnn.enabled = False; preflight tried that" in said(report, "torch-convolution")[1]


def test_a_gpu_gets_the_training_size_and_memory_is_no_fault(torch_python, pretend_gpu):
    shapes = "--conv-shape", "7x2x8x8x8,dtype=fp16", "--conv-shape", "5x2x8x8x8,dtype=fp16"
    report = json_report("env", "--python", torch_python, *shapes, env=pretend_gpu)
    (run,) = report["facts"]["environment"]["convolutions"]
    outcomes = [(result["source"], result["outcome"]) for result in run["results"] if "source" in result]
    assert outcomes == [("training", "right")] * 2 + [("user", "out-of-memory")] * 4
    assert (said(report, "gpu-memory")[0], status(report, "torch-convolution")) == ("error", "skipped")
    assert report["facts"]["environment"]["memory_tests"][0]["trial"]["outcome"] == "passed"


def test_a_full_gpu_is_one_finding_and_gets_no_soak(torch_python, pretend_gpu):
    report = json_report("env", "--python", torch_python, "--soak", "1", env={**pretend_gpu, "PRETEND_FAULT": "full"})
    assert (alarming(report), status(report, "torch-soak")) == ({"gpu-memory"}, "skipped")


def test_each_job_of_a_soak_keeps_to_its_share_of_the_memory(monkeypatch, tmp_path):
    monkeypatch.setenv("PREFLIGHT_PROBE_SCRATCH", str(tmp_path))
    import torch

    from preflight.probes import soak

    fractions = []
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=2**34))
    monkeypatch.setattr(torch.cuda, "set_per_process_memory_fraction", fractions.append)
    for free, jobs in ((2**34, 4), (2**34, 1), (None, 4), (2**30, 4)):
        soak._keep_to_share("cuda:0", {"devices": {"cuda:0": free}, "jobs": jobs})
    assert fractions == [7 / 32]


def test_a_failure_in_benchmark_mode_says_what_helped(torch_python, pretend_gpu, monkeypatch):
    for name, value in {**pretend_gpu, "PRETEND_FAULT": "benchmark"}.items():
        monkeypatch.setenv(name, value)
    trial = run_probe("stack", torch_python, shapes=[], compile=False)["convolution cuda:0"].trial
    assert "CUDNN_STATUS_EXECUTION_FAILED" in trial.detail
    assert trial.attempts[0].remedy == "CUDA_LAUNCH_BLOCKING=1"
    assert trial.cures == ("torch.backends.cudnn.benchmark = False", "torch.backends.cudnn.enabled = False")


def test_the_soak_catches_a_result_that_goes_wrong_later(torch_python, tmp_path, monkeypatch):
    code = """
import sys
if "--multiprocessing-fork" in sys.argv:
    import itertools, torch
    right, calls = torch.nn.functional.conv3d, itertools.count(1)
    torch.nn.functional.conv3d = lambda *operands: right(*operands) + (next(calls) == 5)
"""
    monkeypatch.setenv("PYTHONPATH", customised(tmp_path, code)["PYTHONPATH"])
    trial = run_probe("soak", torch_python, devices={"cpu": None}, jobs=1, seconds=600, shapes=[])["soak"].trial
    assert trial.outcome == "failed"
    assert "in round 5" in trial.detail


@pytest.mark.skipif(sys.platform != "linux", reason="the all-reduce runs on Linux only")
def test_the_all_reduce_sums_over_two_processes(torch_python, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    step = run_probe("all_reduce", torch_python, devices=["cpu", "cpu"])["all-reduce"]
    assert step.trial.passed
    assert step.facts["all_reduce_seconds"] > 0


def test_a_variable_that_hides_the_kernels_is_found_among_others(torch_python, pretend_gpu):
    variables = {"CUDA_FORCE_PTX_JIT": "1", "TORCH_SHOW_CPP_STACKTRACES": "0"}
    report = json_report("env", "--python", torch_python, env={**pretend_gpu, **variables})
    assert alarming(report) == {"torch-convolution"}
    assert "Run with CUDA_FORCE_PTX_JIT unset; preflight tried that" in said(report, "torch-convolution")[1]


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is enforced on Linux only")
def test_a_limit_on_addresses_is_not_taken_for_a_full_gpu(torch_python, pretend_gpu):
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (2**35, before[1]))
    try:
        report = json_report("env", "--python", torch_python, env={**pretend_gpu, "PRETEND_FAULT": "addresses"})
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
    assert alarming(report) == {"limit-address-space"}
    assert "Run with `ulimit -v unlimited`; preflight tried that" in said(report, "limit-address-space")[1]


@pytest.mark.parametrize("fault", [None, "a stuck bit", "two blocks at one address"])
def test_the_pattern_test_of_memory(probes, monkeypatch, fault):
    import torch

    from preflight.probes import gpu_memory

    monkeypatch.setattr(gpu_memory, "emit", (facts := {}).update)
    one_block, right = torch.empty(1000, dtype=torch.int32), torch.Tensor.bitwise_xor_

    def stuck(block, other):
        right(block, other)
        if isinstance(other, int):
            block[7] |= 4
        return block

    if fault == "a stuck bit":
        monkeypatch.setattr(torch.Tensor, "bitwise_xor_", stuck)
    elif fault:
        monkeypatch.setattr(torch, "empty", lambda *_, **__: one_block)
    with pytest.raises(probes.StepFailure, match="not read back") if fault else nullcontext():
        gpu_memory.test_blocks("cpu", 3, words=1000)
    assert facts == {"bytes_tested": 12_000}


def test_the_pattern_test_leaves_memory_to_another_job(probes):
    from preflight.probes.gpu_memory import bytes_to_test

    assert [bytes_to_test(free * 2**30, 81 * 2**30) / 2**30 for free in (80, 70, 0)] == [72, 1, 0]
