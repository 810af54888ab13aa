"""Facts that preflight recorded on a real NVIDIA H200. Each scenario holds what differs from the healthy machine."""

import json
from pathlib import Path

import msgspec
import pytest

from preflight import Environment
from tests.support.machines import verdicts, words

RECORDED = json.loads(Path(__file__).with_name("h200.json").read_text(encoding="utf-8"))


def recorded(name):
    return msgspec.convert(RECORDED["sound"] | RECORDED[name], Environment)


def faults(environment):
    """Several scenarios ran side by side on the one GPU."""
    return {check: severity for check, severity in verdicts(environment).items() if check != "gpu-shared"}


@pytest.mark.parametrize("name", ["sound", "visible_by_uuid", "soak_three_jobs"])
def test_the_healthy_machine_is_quiet(name):
    assert faults(recorded(name)) == {}


@pytest.mark.parametrize(
    ("name", "check", "text"),
    [
        ("allocator_typo", "cuda-driver", "PYTORCH_CUDA_ALLOC_CONF='expandable_segments:true'"),
        ("cudnn_engine_lost", "cudnn-version", "libcudnn_engines_precompiled never loaded"),
        ("cudnn_engine_lost", "cudnn-version", "--force-reinstall --no-deps nvidia-cudnn-cu13==9.19.0.56"),
        ("cudnn_graph_lost", "cudnn-version", "9.14.0 is loaded from /usr/lib/libcudnn_graph.so.9.14.0"),
        ("cudnn_graph_lost", "cudnn-version", "torch's own /env/nvidia/cudnn/lib/libcudnn_graph.so.9 did not load"),
        ("no_kernel_image", "torch-convolution", "Unset CUDA_FORCE_PTX_JIT"),
        ("output_one_nan", "torch-convolution", "NaN"),
        ("output_scaled", "torch-convolution", "off by"),
        ("stub_driver", "cuda-driver", "stubs folder"),
        ("visible_absent", "cuda-visible-devices", "the GPUs here are 0"),
        ("visible_twice", "cuda-visible-devices", "Name each GPU once: '0'"),
    ],
)
def test_one_error_names_the_cause(name, check, text):
    assert faults(recorded(name)) == {check: "error"}
    assert text in words(recorded(name))
    assert "reinstall the driver" not in words(recorded(name))


def test_hidden_gpus_fail_where_one_is_required():
    assert faults(recorded("visible_none")) == {"gpu-required": "error", "cuda-visible-devices": "warning"}


def test_launch_blocking_is_a_warning():
    assert faults(recorded("launch_blocking_left_on")) == {"cuda-variables": "warning"}


@pytest.mark.parametrize("part", ["graph", "engines_precompiled"])
def test_an_empty_part_of_cudnn_is_an_error_even_where_the_convolution_passes(part):
    """The recordings do not hold the state of the files, so it is added as the probe now reports it."""
    path = f"/env/nvidia/cudnn/lib/libcudnn_{part}.so.9"
    machine = recorded("cudnn_graph_lost" if part == "graph" else "cudnn_engine_lost")
    machine = msgspec.structs.replace(machine, damaged_cudnn={path: "empty"})
    assert faults(machine) == {"cudnn-version": "error"}
    assert f"{path} is empty" in words(machine)


def test_one_cache_explains_both_failures():
    """The recording does not hold the folders, so they are added as the probe now reports them."""
    folders = dict.fromkeys(("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"), "/proc/none")
    machine = msgspec.structs.replace(recorded("compile_cache_unwritable"), unwritable_caches=folders)
    assert faults(machine) == {"torch-compile-cache": "error"}
    assert "Set TORCHINDUCTOR_CACHE_DIR and TRITON_CACHE_DIR" in words(machine)


def test_the_recorded_errors_are_far_below_the_tolerances():
    from preflight.environment.steps import parse_conv_shape
    from preflight.probes.conv_case import ConvCase

    for result in recorded("sound").convolutions[0].results:
        case = ConvCase(**msgspec.structs.asdict(parse_conv_shape(result.shape)))
        assert all(10 * error < case.tolerance(name, "cuda:0") for name, error in result.errors.items())
