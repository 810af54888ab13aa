"""The rules for hardware, mounts and limits that the tests cannot have, on recorded facts."""

import pytest
from msgspec.structs import replace

from preflight import Case, Dataset, Device, Mount, Trial, Volume
from preflight.model.environment import Hdf5Library, Toolchain, Writer
from preflight.model.gpu import Cudnn, Driver, GpuProcess, Library, MemoryTest, Nvml, Soak, TorchBuild
from preflight.model.trial import Attempt
from tests.support.machines import (
    BUSY,
    CUBLAS,
    DOCKER_SHM,
    GIB,
    HDF5,
    NFS,
    NNUNET,
    NO_ROOM,
    PASSED,
    RIGHT,
    SHM_FULL,
    WHEELS,
    driver,
    failed,
    gpu,
    gpus,
    limited,
    locking,
    machine,
    ran,
    report_on,
    status,
    verdicts,
    visible,
    words,
)
from tests.support.running import judge_facts

WORKING = {
    "a kernel ran": machine(convolutions=ran(RIGHT), packages=NNUNET, require_gpu=True, variables=visible("0")),
    "a lower minor release of the driver": machine(driver=driver(cuda=(12, 0))),
    "forward compatibility": machine(cuda="13.0", version="535.104.05", driver=driver(cuda=(13, 0))),
    "a kernel outranks the driver table": machine(cuda="13.0", version="535.104.05", convolutions=ran(RIGHT)),
    "a kernel outranks the architectures": machine(archs="50", convolutions=ran(RIGHT)),
    "a login node with the driver's libraries": machine(cc=None, driver=driver(status=100), nvml=Nvml(status=9)),
    "a later minor release of cuDNN": replace(machine(), cudnn=Cudnn(compiled=(9, 16, 2), loaded=(9, 17, 0))),
    "another job's GPU": machine(nvml=gpus(gpu(), gpu(1, processes=BUSY, uncorrected_errors=4, compute_mode=3))),
    "other slices of a MIG GPU": machine(nvml=gpus(gpu(mig=True, processes=BUSY))),
    "a remote desktop": machine(nvml=gpus(gpu(processes=(GpuProcess(7, 400 * 2**20),)))),
    "the multi-process service under an old torch": machine(
        devices=(Device(id="cuda:0"),),
        nvml=gpus(gpu(compute_mode=3, processes=(GpuProcess(7, 2**25),))),
        convolutions=ran(RIGHT),
    ),
    "ROCm searching for its kernels": replace(
        machine(cudnn=None, convolutions=ran(RIGHT, trial=Trial("hung"))),
        torch=TorchBuild(version="2.9.0+rocm6.4", hip="6.4"),
    ),
    "another job's MIG GPU": machine(
        devices=(Device(id="cuda:0"),),
        variables=visible("MIG-a"),
        nvml=gpus(gpu(mig=True, mig_uuids=("MIG-a",)), gpu(1, mig=True, mig_uuids=("MIG-b",), uncorrected_errors=1)),
    ),
    "the link of an idle GPU": machine(nvml=gpus(gpu(link_width=1, full_link_width=16, slowdowns=("heat",)))),
    "an address space with room": machine(limits=limited(address_space=200 * GIB), convolutions=ran(RIGHT)),
    "a damaged cuDNN that is not the one in use": machine(
        damaged_cudnn={"/env/libcudnn_cnn.so.9": "empty"}, libraries=(Library("/usr/lib/libcudnn.so.9", "the system"),)
    ),
    "a free exclusive GPU": machine(nvml=gpus(gpu(compute_mode=3))),
    "ROCm": replace(
        machine(cudnn=None, driver=driver(status=803), convolutions=ran(RIGHT), require_gpu=True),
        torch=TorchBuild(version="2.9.0+rocm6.4", hip="6.4"),
    ),
    "Apple": machine(cuda=None, cudnn=None, platform="darwin", driver=Driver(), nvml=None, devices=(Device(id="mps"),)),
    "torch 2.9.1 with cuDNN 9.15": machine("2.9.1", cudnn=(9, 15, 0)),
    "a real compile outranks a lack": machine(packages=NNUNET, toolchain=Toolchain(), trials={"compile": PASSED}),
    "a soak and an all-reduce": machine(soak=Soak(trial=PASSED, jobs=2), trials={"all-reduce": PASSED}),
    "a network mount without locks": machine(mounts=NFS, variables=locking("FALSE"), **HDF5),
    "workers that fit the CPUs": machine(limits=limited(cpus=2), packages=NNUNET, variables={"nnUNet_n_proc_DA": "2"}),
    "a debugger on a newer Python": machine(debugger="pydevd"),
}

FAULTS = [
    ("cuda-driver error", "stub", machine(cc=None, driver=driver(status=34))),
    ("cuda-driver error", "error 100", machine(cc=None, driver=driver(status=100))),
    ("cuda-driver error", "NVIDIA_DRIVER_CAPABILITIES", machine(cc=None, driver=Driver())),
    ("cuda-driver error", "modprobe", machine(cc=None, driver=driver(status=100, cards=1), nvml=Nvml(status=9))),
    ("cuda-driver error", "up to 10.1", machine(cuda="10.2", cc=None, driver=driver(cuda=(10, 1)), require_gpu=True)),
    ("cuda-driver error", "CUDA unknown error", machine(cc=None, cuda_error="CUDA unknown error")),
    ("cuda-visible-devices error", "here are 0", machine(cc=None, driver=driver(status=100), variables=visible("3"))),
    ("cuda-visible-devices warning", "hides", machine(cc=None, driver=driver(status=100), variables=visible(""))),
    ("cuda-visible-devices warning", "names 2 GPUs", machine(variables=visible("0,1"))),
    ("torch-build error", "CPU-only", machine(cuda=None, cudnn=None, cc=None, require_gpu=True)),
    ("gpu-required error", "--gpus", machine(cc=None, driver=Driver(), nvml=None, require_gpu=True)),
    ("cuda-architecture error", "PTX", machine(archs="70 compute_70", driver=driver(cuda=(12, 2)))),
    ("cuda-architecture error", "needs 7.5", machine(cc=(7, 0))),
    (
        "cudnn-version error",
        "3009",
        replace(machine(), cudnn=Cudnn(compiled=(9, 24), loaded=(9, 24), refusals={"cnn": 3009})),
    ),
    (
        "cudnn-version warning",
        "adv with status 3009",
        replace(
            machine(convolutions=ran(RIGHT)), cudnn=Cudnn(compiled=(9, 24), loaded=(9, 24), refusals={"adv": 3009})
        ),
    ),
    (
        "gpu-shared warning",
        "pid 7",
        machine(devices=(Device(id="cuda:0", memory=16 * GIB, memory_free=GIB),), nvml=gpus(gpu(processes=BUSY))),
    ),
    (
        "gpu-memory error",
        "no convolution fits",
        machine(
            convolutions=ran(replace(NO_ROOM, source="small")),
            packages={**NNUNET, "nndet": "0.1"},
            trials=dict.fromkeys(("compile", "nndetection"), Trial("failed", "CUDA error: out of memory")),
        ),
    ),
    ("cuda-libraries warning", "LD_LIBRARY_PATH", machine(libraries=CUBLAS)),
    ("cuda-libraries info", "libcublas", machine(libraries=CUBLAS, convolutions=ran(RIGHT))),
    ("cuda-wheels warning", "nvidia-nccl-cu11 and nvidia-nccl-cu12", machine(packages=WHEELS)),
    (
        "torch-import error",
        "pip uninstall nvidia-nccl-cu11 nvidia-nccl-cu12",
        machine(None, cc=None, packages=WHEELS, trials={"torch": Trial("failed", "undefined symbol: ncclMemFree")}),
    ),
    ("torch-numpy error", "numpy<2", machine("2.2.2", trials={"numpy": Trial("failed", "Numpy is not available")})),
    ("torch-release warning", "without cuDNN", machine("2.9.0")),
    ("torch-release warning", "without cuDNN", machine("2.9.1", cudnn=(9, 10, 2))),
    (
        "torch-release warning",
        "without cuDNN",
        machine(convolutions=ran(replace(RIGHT, source="training", backend="Slow3d"))),
    ),
    ("torch-release info", "bf16", machine("2.8.0", cudnn=(9, 10, 2))),
    ("torch-compile error", "no C compiler", machine(packages=NNUNET, toolchain=Toolchain())),
    (
        "torch-compile error",
        "ldconfig",
        machine(packages=NNUNET, toolchain=Toolchain(compiler="cc", links_libcuda=False)),
    ),
    (
        "torch-compile error",
        "-lcuda",
        machine(packages=NNUNET, trials={"compile": Trial("failed", "cannot find -lcuda")}),
    ),
    ("torch-compile info", "python3-dev", machine(toolchain=Toolchain(compiler="cc", compiler_error="no Python.h"))),
    *(
        (
            "gpu-health error",
            "1 uncorrected",
            machine(
                devices=(Device(id="cuda:0"),),
                variables=visible(name),
                nvml=gpus(gpu(mig=True, mig_uuids=slices, uncorrected_errors=1), gpu(1)),
            ),
        )
        for name, slices in (("MIG-a", ("MIG-a",)), ("MIG-a", ()), ("MIG-GPU-0/1/0", ()))
    ),
    (
        "gpu-throttling warning",
        "too hot",
        machine(nvml=gpus(gpu(slowdowns=("hardware", "heat"))), convolutions=ran(RIGHT)),
    ),
    (
        "gpu-pcie-link warning",
        "4 of its 16",
        machine(nvml=gpus(gpu(link_width=4, full_link_width=16)), convolutions=ran(RIGHT)),
    ),
    (
        "gpu-pcie-link info",
        "8 of its 16",
        machine(nvml=gpus(gpu(link_width=8, full_link_width=16)), convolutions=ran(RIGHT)),
    ),
    (
        "gpu-memory-test error",
        "3 words",
        machine(memory_tests=(MemoryTest(device="cuda:0", trial=Trial("failed", "3 words")),)),
    ),
    (
        "limit-address-space warning",
        "12.0 GiB",
        machine(limits=limited(address_space=12 * GIB), convolutions=ran(RIGHT)),
    ),
    (
        "limit-address-space error",
        "ulimit -v unlimited",
        machine(cc=None, limits=limited(address_space=GIB), driver=driver(status=2)),
    ),
    (
        "gpu-memory error",
        "no convolution fits",
        machine(
            limits=limited(address_space=200 * GIB),
            nvml=gpus(gpu(memory_free=2**27)),
            convolutions=failed("out of memory", replace(NO_ROOM, source="small")),
        ),
    ),
    ("gpu-health warning", "reset", machine(nvml=gpus(gpu(repair_pending=True)))),
    (
        "gpu-health error",
        "1 uncorrected",
        machine(nvml=gpus(gpu(uncorrected_errors=1)), convolutions=failed("ECC error")),
    ),
    (
        "gpu-compute-mode error",
        "pid 7",
        machine(nvml=gpus(gpu(compute_mode=3, processes=BUSY)), convolutions=failed("is/are busy or unavailable")),
    ),
    ("gpu-memory error", "8x32x256x256x256", machine(convolutions=ran(RIGHT, NO_ROOM))),
    ("gpu-memory error", "no convolution fits", machine(convolutions=ran(replace(NO_ROOM, source="small")))),
    ("gpu-memory warning", "1.0 GiB", machine(devices=(Device(id="cuda:0", memory=16 * GIB, memory_free=GIB),))),
    (
        "gpu-all-reduce warning",
        "NCCL_P2P_DISABLE=1; preflight tried",
        machine(trials={"all-reduce": Trial("hung", attempts=(Attempt("NCCL_P2P_DISABLE=1", True),))}),
    ),
    ("torch-convolution error", "comes and goes", machine(convolutions=ran(trial=Trial("failed", intermittent=True)))),
    ("torch-soak error", "--gpu-jobs 1", machine(soak=Soak(trial=Trial("failed", "launch failure"), jobs=3))),
    ("torch-soak warning", "fit in memory", machine(soak=Soak(trial=PASSED, jobs=9, out_of_memory=True))),
    ("workers-delivery error", "page file", machine(trials={"workers": Trial("failed", "[WinError 1455]")})),
    ("workers-shm error", "--shm-size", machine(limits=DOCKER_SHM, trials=SHM_FULL)),
    ("workers-shm warning", "128 MiB", machine(limits=limited(shm_free=2**27))),
    ("workers-tmpdir warning", "1 MiB free", machine(limits=limited(tmpdir_free=2**20))),
    ("workers-debugger warning", "3.12.7", machine(debugger="pydevd", python_version=(3, 12, 3))),
    ("limit-cpus warning", "nnUNet_n_proc_DA=1", machine(limits=limited(cpus=1), packages=NNUNET)),
    ("limit-cpus info", "1.5 of the host's 16", machine(limits=limited(cpus=1.5))),
    ("limit-memory warning", "2.0 GiB", machine(limits=limited(memory=2 * GIB))),
    ("limit-processes warning", "40 more", machine(limits=limited(tasks_left=40))),
    ("hdf5-locking-mount warning", "HDF5_USE_FILE_LOCKING=FALSE", machine(mounts=NFS, **HDF5)),
    ("hdf5-writer error", "another host", machine(mounts=NFS, writers=(Writer(files=("/data/a.h5",)),), **HDF5)),
    (
        "hdf5-locking-variable warning",
        "HDF5 1.12.0 ignores",
        machine(
            mounts=(replace(NFS[0], type="ext4"),),
            variables=locking("0"),
            **{**HDF5, "hdf5": Hdf5Library(version=(1, 12, 0))},
        ),
    ),
    ("hdf5-writer error", "3 of 8,000", machine(mounts=(replace(NFS[0], conflicts=3),), **HDF5)),
    ("hdf5-import warning", "dtype size", machine(trials={"h5py": Trial("failed", "numpy.dtype size changed")})),
]


@pytest.mark.parametrize("environment", WORKING.values(), ids=WORKING)
def test_what_only_looks_like_a_fault(environment):
    assert verdicts(environment) == {}


@pytest.mark.parametrize(("verdict", "text", "environment"), FAULTS, ids=[f"{v}: {t}" for v, t, _ in FAULTS])
def test_one_cause_gives_one_finding(verdict, text, environment):
    check, severity = verdict.split()
    assert verdicts(environment) == {check: severity}
    assert text in words(environment)


@pytest.mark.parametrize(
    ("archs", "cc", "cuda", "served"),
    [
        ("86", (8, 9), "12.8", True),
        ("86", (8, 0), "12.8", False),
        ("100", (10, 3), "12.8", True),
        ("100", (12, 0), "12.8", False),
        ("compute_80", (12, 0), "12.8", True),
        ("compute_90", (8, 6), "12.8", False),
        ("90a", (9, 0), "12.8", True),
        ("100a compute_100a", (10, 3), "12.8", False),
        ("100f", (10, 3), "13.0", True),
        ("compute_100f", (12, 0), "13.0", False),
        ("80", (8, 7), "13.0", False),
        ("80", (8, 7), "13.2", True),
        ("101", (11, 0), "13.0", True),
    ],
)
def test_machine_code_and_ptx(archs, cc, cuda, served):
    assert ("cuda-architecture" not in verdicts(machine(archs=archs, cc=cc, cuda=cuda))) == served


def test_dockers_shm_is_only_a_warning_for_small_images():
    case = Case(id="a", images=(Volume(shape=(256, 256), dtype="float32"),))
    slices = Dataset(root="/data", name="slices", layout="hdf5", title="HDF5", cases=(case,))
    assert verdicts(machine(limits=DOCKER_SHM, trials=SHM_FULL), slices) == {"workers-shm": "warning"}


def test_a_mount_too_slow_for_enough_opens_is_not_passed():
    slow = machine(mounts=(Mount(path="/data", opens=300),), convolutions=ran(RIGHT), **HDF5)
    assert report_on(slow).unchecked == ("/data allowed only 300 opens in time: rare lock failures not checked",)


BUSY_GPU = failed("is/are busy or unavailable")
LONG_TMPDIR = {"workers": Trial("failed", "OSError: AF_UNIX path too long")}
NO_LOCKS = (replace(NFS[0], failures={37: 8000}, trial=Trial("failed")),)
OLD_NUMPY = dict.fromkeys(("numpy", "torchvision"), Trial("failed", "Numpy is not available"))
NCCL_CLASH = {"torch": Trial("failed", "undefined symbol: ncclMemFree")}


@pytest.mark.parametrize(
    ("cause", "effect", "environment"),
    [
        ("workers-shm", "workers-delivery", machine(limits=DOCKER_SHM, trials=SHM_FULL)),
        ("workers-shm", "workers-delivery", machine(trials={"workers": Trial("crashed", signal="SIGBUS")})),
        ("workers-tmpdir", "workers-delivery", machine(trials=LONG_TMPDIR)),
        ("cuda-driver", "gpu-required", machine(cc=None, driver=driver(status=803), require_gpu=True)),
        ("torch-build", "gpu-required", machine(cuda=None, cudnn=None, cc=None, require_gpu=True)),
        ("torch-import", "gpu-required", machine(None, cc=None, trials=NCCL_CLASH, require_gpu=True)),
        ("torch-import", "cuda-wheels", machine(None, cc=None, trials=NCCL_CLASH, packages=WHEELS)),
        ("torch-numpy", "torch-torchvision", machine(trials=OLD_NUMPY)),
        ("cuda-architecture", "torch-convolution", machine(archs="50", convolutions=failed("no kernel image"))),
        ("gpu-compute-mode", "torch-convolution", machine(nvml=gpus(gpu(compute_mode=2)), convolutions=BUSY_GPU)),
        ("gpu-compute-mode", "gpu-shared", machine(nvml=gpus(gpu(compute_mode=3, processes=BUSY)))),
        (
            "torch-convolution",
            "torch-compile",
            machine(packages=NNUNET, convolutions=failed("launch failure"), trials={"compile": Trial("failed")}),
        ),
        ("hdf5-locking", "hdf5-locking-mount", machine(mounts=NO_LOCKS, **HDF5)),
        (
            "hdf5-locking",
            "hdf5-locking-variable",
            machine(mounts=(replace(NO_LOCKS[0], type="ext4"),), variables=locking("false"), **HDF5),
        ),
    ],
)
def test_an_effect_is_hidden_only_while_its_cause_stands(cause, effect, environment):
    assert set(verdicts(environment)) == {cause}
    assert status(environment, effect) == "skipped"
    assert set(verdicts(environment, ignore=(cause,))) == {effect}


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        (
            machine(None, cc=None, packages=WHEELS, trials={"torch": Trial("crashed", signal="SIGILL")}),
            {"torch-import", "cuda-wheels"},
        ),
        (
            machine(packages=NNUNET, toolchain=Toolchain(), convolutions=failed("launch failure")),
            {"torch-convolution", "torch-compile"},
        ),
        (
            machine(nvml=gpus(gpu(uncorrected_errors=1)), convolutions=failed("CUDNN_STATUS_EXECUTION_FAILED")),
            {"gpu-health", "torch-convolution"},
        ),
    ],
)
def test_independent_faults_are_both_reported(environment, expected):
    assert set(verdicts(environment)) == expected


def test_workers_that_fail_are_reported_where_the_limits_cannot_be_read():
    assert verdicts(machine(limits=limited(tmpdir=""), trials=LONG_TMPDIR)) == {"workers-delivery": "error"}


def test_a_closed_gpu_beside_a_free_one_stays_a_warning():
    two = machine(
        devices=tuple(Device(id=f"cuda:{n}", uuid=f"GPU-{n}") for n in (0, 1)),
        nvml=gpus(gpu(compute_mode=2), gpu(1)),
        convolutions=BUSY_GPU + ran(RIGHT, device="cuda:1"),
    )
    assert verdicts(two) == {"gpu-compute-mode": "warning"}


def test_a_fault_on_one_node_explains_nothing_on_another():
    too_new = machine(archs="50", convolutions=failed("no kernel image"), host="a")
    broken = machine(convolutions=failed("launch failure"), host="b")
    found = judge_facts(too_new, broken).findings
    assert sorted(finding.check for finding in found) == ["cuda-architecture", "torch-convolution"]
    assert any("launch failure" in finding.message for finding in found)


@pytest.mark.parametrize(
    "search",
    [{"writers": (Writer(pid=7, files=("/data/a.h5",), locks=False),)}, {"trials": {"writers": Trial("hung")}}],
    ids=["beside a writer without a lock", "where the search for writers hung"],
)
def test_opens_that_met_a_lock_are_an_error(search):
    report = report_on(machine(mounts=(replace(NFS[0], conflicts=3),), **HDF5 | search))
    assert (report.verdict, report.findings[0].check) == ("fail", "hdf5-writer")


V100 = gpus(gpu(capability=(7, 0)))


def failing_in(dtype, source="small", **facts):
    (run,) = failed("the output holds NaN or Inf", RIGHT)
    return machine(
        convolutions=(replace(run, failed_shape=f"2x16x24x20,dtype={dtype}", failed_source=source),), **facts
    )


def test_a_users_shape_that_takes_too_long_is_not_checked():
    (run,) = ran(RIGHT, trial=Trial("hung"))
    slow = replace(run, failed_shape="9x9x9x9", failed_source="user")
    assert "from 9x9x9x9 on not checked" in report_on(machine(convolutions=(slow,))).unchecked[0]
    assert verdicts(machine(convolutions=(replace(slow, failed_source="training"),))) == {"torch-convolution": "error"}


@pytest.mark.parametrize(
    ("text", "environment"),
    [
        ("more memory", machine(None, cc=None, trials={"torch": Trial("crashed", signal="SIGKILL")})),
        ("not in fp32: train in fp32", failing_in("fp16")),
        ("Try another GPU", failing_in("fp32")),
        ("Try another GPU", failing_in("fp16", "training")),
        ("built for CUDA 12.6", failing_in("fp32", cc=(7, 0), cudnn=(9, 10, 0), driver=driver(cuda=(13, 0)))),
        ("build for CUDA 12.6.", machine(cuda=None, cc=None, driver=driver(cuda=(13, 0)), nvml=V100)),
        (
            "build for CUDA 13.",
            machine(cuda=None, cc=None, driver=driver(cuda=(13, 0)), nvml=gpus(gpu(capability=(9, 0)))),
        ),
        ("Install a torch built for CUDA 12.6.", machine(cuda="13.0", cc=None, driver=driver(cuda=(12, 2)), nvml=V100)),
        ("Update the driver to 580", machine(cuda="13.0", cc=None, driver=driver(cuda=(12, 2)))),
    ],
)
def test_the_fix_follows_from_facts(text, environment):
    assert text in words(environment)
