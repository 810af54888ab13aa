"""Machines from public bug reports, each with the verdict that it deserves. What a report leaves out is in order."""

import pytest
from msgspec.structs import replace

from preflight import Dataset, Trial
from preflight.model.environment import Toolchain
from preflight.model.gpu import Cudnn, Driver, GpuProcess, Library, Nvml
from tests.support.machines import GIB, NNUNET, RIGHT, failed, gpu, machine, ran, report_on, verdicts, words

OLD = "37 50 60 70 75 80 86"
CU126 = "50 60 70 75 80 86 90"
NNDETECTION = Dataset(root="/data", name="Task", layout="nndetection", title="nnDetection", trainer="nndetection")
NO_KERNEL = failed("RuntimeError: CUDA error: no kernel image is available for execution on the device")
OWN_CUDNN = Library("/env/nvidia/cudnn/lib/libcudnn.so.9", "the environment")
SYSTEM_PART = Library("/usr/lib/libcudnn_engines_tensor_ir.so.9.23.0", "the system")


def nvcc(release):
    return Toolchain(compiler="gcc", nvcc=release)


def with_cudnn(environment, compiled, loaded):
    return replace(environment, cudnn=Cudnn(compiled=compiled, loaded=loaded))


BUSY = Nvml(driver_version="545.23.08", gpus=(gpu(processes=(GpuProcess(7, 9 * GIB), GpuProcess(8, 9 * GIB))),))
BAD_MEMORY = Nvml(driver_version="525.116.04", gpus=(gpu(uncorrected_errors=1),))
CPU_EXTENSION = {"nndetection": Trial("failed", "RuntimeError: Not compiled with GPU support")}
PASCAL = machine("1.10.1+cu111", "11.1", OLD, (8, 0, 5), (6, 0), toolchain=nvcc("11.1"))
P5000 = machine("1.13.1+cu117", "11.7", OLD, (8, 5, 0), (6, 1), toolchain=nvcc("11.7"), trials=CPU_EXTENSION)
ADA = machine("2.0.0+cu117", "11.7", OLD, (8, 5, 0), (8, 9), toolchain=nvcc("11.5"))
NO_NVCC = machine("2.0.1+cu118", "11.8", f"{OLD} 90", (8, 7, 0))
GTX_1080 = machine("2.3.0", "12.1", CU126, (8, 9, 2), (6, 1), packages=NNUNET)
MIXED = machine("2.12.1+cu130", "13.0", cudnn=(9, 20, 0), libraries=(OWN_CUDNN, SYSTEM_PART))
NVJITLINK = Trial("failed", "ImportError: libcusparse.so.12: undefined symbol: __nvJitLinkComplete_12_4")

REPORTS = {
    "Pascal under nnDetection": (PASCAL, {"torch-release": "info"}),
    "the same, with its failing convolution": (
        replace(PASCAL, convolutions=failed("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED", RIGHT)),
        {"torch-release": "info", "torch-convolution": "error"},
    ),
    "ten trainings on three H100": (machine("2.2.0a0", "12.3", "", None, (9, 0), nvml=BUSY), {"gpu-shared": "warning"}),
    "P5000 through sm_60": (P5000, {}),
    "8.9 through sm_86": (ADA, {}),
    "no nvcc": (NO_NVCC, {}),
    "cuDNN 8.0.5": (machine("1.8.0+cu111", "11.1", OLD, (8, 0, 5), (7, 5)), {"torch-release": "info"}),
    "RTX 3090": (machine("1.13.0", "11.7", f"{OLD} 61 compute_37", (8, 5, 0)), {}),
    "CUDA 12.1 on a 12.0 driver": (machine("2.4.0+cu121", "12.1", "", (9, 1, 0), (8, 0), "525.85.12"), {}),
    "A100 with ECC errors": (
        machine("2.0.1+cu117", "11.7", "", None, (8, 0), nvml=BAD_MEMORY),
        {"gpu-health": "error"},
    ),
    "440.100 is after 440.33": (machine("1.5.1", "10.2", "", None, (6, 1), "440.100"), {}),
    "CUDA 12 on driver 570": (machine("2.10.0", "12.8", cc=(8, 9), version="570.195.03"), {}),
    "CUDA 13 on driver 570": (machine("2.11.0", "13.0", cc=None, version="570.195.03"), {"cuda-driver": "error"}),
    "CUDA 12 on driver 470": (machine("2.1.0", "12.1", cc=None, version="470.86"), {"cuda-driver": "error"}),
    "RTX 5090 on cu124": (
        machine("2.7.0.dev+cu124", "12.4", CU126, None, (12, 0), "570.124.06", convolutions=NO_KERNEL),
        {"cuda-architecture": "error"},
    ),
    "RTX 5090 on cu118": (machine("2.0.1", "11.8", f"{OLD} 90", None, (12, 0)), {"cuda-architecture": "error"}),
    "Pascal on cu128": (
        machine("2.8.0+cu128", cudnn=None, cc=(6, 1), convolutions=NO_KERNEL),
        {"cuda-architecture": "error", "torch-compile": "info"},
    ),
    "Pascal on cu126": (machine("2.8.0+cu126", "12.6", CU126, None, (6, 1)), {"torch-compile": "info"}),
    "cuDNN 8.6 for 8.7": (with_cudnn(NO_NVCC, (8, 7, 0), (8, 6, 0)), {"cudnn-version": "error"}),
    "cuDNN 8.0 for 8.3": (with_cudnn(machine("1.12.0", "11.3"), (8, 3, 2), (8, 0, 3)), {"cudnn-version": "error"}),
    "a part of the system's cuDNN": (
        replace(MIXED, convolutions=failed("CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH")),
        {"cudnn-version": "error"},
    ),
    "the same without the system's copy": (replace(MIXED, libraries=(OWN_CUDNN,), convolutions=ran(RIGHT)), {}),
    "an old nvJitLink": (
        machine(None, cudnn=None, cc=None, version="550.90.07", trials={"torch": NVJITLINK}),
        {"torch-import": "error"},
    ),
    "forward compatibility on a GTX 1650": (
        machine("1.10.0", "11.3", cc=None, version="460.80", driver=Driver(library="/compat/libcuda.so", status=804)),
        {"cuda-driver": "error"},
    ),
    "NaN in fp16 on a GTX 1660 Ti": (
        machine("1.11.0", "11.3", OLD, None, (7, 5), convolutions=failed("the output holds NaN or Inf", RIGHT)),
        {"torch-convolution": "error"},
    ),
    "GTX 1080 Ti while nnU-Net compiles": (GTX_1080, {"torch-compile": "error"}),
    "the same with nnUNet_compile=f": (replace(GTX_1080, variables={"nnUNet_compile": "f"}), {}),
}


@pytest.mark.parametrize(("environment", "expected"), REPORTS.values(), ids=REPORTS)
def test_verdict(environment, expected):
    assert verdicts(environment) == expected


@pytest.mark.parametrize(
    ("environment", "severity", "reason"),
    [
        (P5000, "error", "Not compiled with GPU support"),
        (ADA, "warning", "nvcc is 11.5"),
        (NO_NVCC, "error", "no nvcc"),
        (replace(NO_NVCC, toolchain=nvcc("12.1")), "error", "nvcc is 12.1"),
        (PASCAL, None, ""),
    ],
)
def test_nvcc_matters_for_nndetection(environment, severity, reason):
    assert verdicts(environment, NNDETECTION).get("cuda-extension") == severity
    assert reason in words(environment, NNDETECTION)


def test_a_machine_without_a_gpu_passes_and_says_so():
    bare = machine("2.14.1+cu130", "13.0", cudnn=(9, 24, 0), cc=None, driver=Driver(), nvml=None)
    bare = replace(bare, convolutions=ran(RIGHT, device="cpu"))
    assert verdicts(bare) == {}
    assert report_on(bare).unchecked == ("no GPU found: CUDA not checked",)
