"""Stand-ins for NVIDIA's libraries, loaded by the real torch and the real NVML bindings."""

from importlib.metadata import requires

import pytest

from tests.support.faults import alarming, environment_with, packages_of, said, shim
from tests.support.running import json_report


@pytest.fixture
def driver(tmp_path):
    shim("libcuda", tmp_path, "libcuda.so.1")
    return lambda status, cuda=13000: {
        "LD_LIBRARY_PATH": str(tmp_path),
        "SHIM_STATUS": str(status),
        "SHIM_CUDA": str(cuda),
    }


@pytest.mark.parametrize(("code", "words"), [(802, "fabricmanager"), (803, "Reboot"), (999, "999"), (-11, "SIGSEGV")])
def test_a_broken_driver_is_an_error_even_without_torch(driver, bare_python, code, words):
    report = json_report("env", "--python", bare_python, "--require-gpu", env=driver(code))
    assert (report["verdict"], alarming(report)) == ("fail", {"cuda-driver"})
    assert words in said(report, "cuda-driver")[1]


def test_an_old_driver_and_a_preloaded_cudnn(driver, torch_python, tmp_path):
    if not any("cudnn" in requirement for requirement in requires("torch")):
        pytest.skip("torch is no CUDA build")
    cudnn = shim("cudnn", tmp_path)
    report = json_report("env", "--python", torch_python, env={**driver(35, cuda=10010), "LD_PRELOAD": str(cudnn)})
    assert alarming(report) == {"cuda-driver", "cudnn-version"}
    assert "CUDA up to 10.1" in said(report, "cuda-driver")[1]
    assert f"7.3.1 is loaded from {cudnn}" in said(report, "cudnn-version")[1]
    assert "LD_PRELOAD unset; preflight tried that" in said(report, "cudnn-version")[1]


def test_nvml_readings(driver, bare_python, tmp_path):
    shim("nvml", tmp_path, "libnvidia-ml.so.1")
    report = json_report("env", "--python", bare_python, env={**driver(0), "CC": "false"})
    assert [finding["message"] for finding in report["findings"]] == [
        "GPU 1 (Test GPU) has 2 uncorrected ECC errors",
        "GPU 2 has fallen off the bus",
        "the compute mode of GPU 1 (Test GPU) is exclusive, and pid 4242 (12.0 GiB) has it",
    ]
    toolchain = report["facts"]["environment"]["toolchain"]
    assert (toolchain["compiler_error"], toolchain["links_libcuda"]) == ("exit status 1", True)
    assert (
        alarming(json_report("env", "--python", bare_python, env={**driver(0), "CUDA_VISIBLE_DEVICES": "0"})) == set()
    )
    mismatched = json_report("env", "--python", bare_python, env={**driver(0), "SHIM_NVML_STATUS": "18"})
    assert "version mismatch" in said(mismatched, "cuda-driver")[1]


def test_a_gpu_that_is_named_twice(driver, bare_python):
    report = json_report("env", "--python", bare_python, env={**driver(0), "CUDA_VISIBLE_DEVICES": "0,0"})
    assert alarming(report) == {"cuda-visible-devices"}
    assert "Run with CUDA_VISIBLE_DEVICES=0; preflight tried that" in said(report, "cuda-visible-devices")[1]


def test_a_remedy_that_only_hides_the_driver_has_not_worked(driver, bare_python):
    report = json_report("env", "--python", bare_python, env=driver(999))
    assert "still failed with LD_LIBRARY_PATH unset" in said(report, "cuda-driver")[1]


def test_clocks_and_links_are_watched_while_the_probes_run(driver, tmp_path):
    shim("nvml", tmp_path, "libnvidia-ml.so.1")
    python = environment_with(tmp_path / "env")
    (packages_of(python) / "torch.py").write_text("import time; time.sleep(4); raise ImportError")
    gpus = json_report("env", "--python", python, env=driver(0))["facts"]["environment"]["nvml"]["gpus"]
    readings = [(gpu["slowdowns"], gpu["link_width"], gpu["full_link_width"], gpu["capability"]) for gpu in gpus]
    assert readings == [([], 16, 16, [7, 0]), (["heat"], 4, 16, [7, 0]), (None, None, None, None)]
