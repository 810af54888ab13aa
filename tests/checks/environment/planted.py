"""Recorded machines, each with the fault of one check and the second fault that is most likely to hide it."""

import h5py
import numpy as np
from msgspec.structs import replace

from preflight import Cluster, Device, Trial
from preflight.model.environment import Hdf5Library, Node, Toolchain, Writer
from preflight.model.gpu import Cudnn, Library, MemoryTest, Soak
from tests.checks.environment.test_readers import datalist, with_packages
from tests.support.machines import (
    BUSY,
    DOCKER_SHM,
    GIB,
    HDF5,
    NFS,
    NNUNET,
    NO_ROOM,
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
    visible,
)
from tests.support.planted import facts, plants
from tests.support.running import scan_data

FAILED = Trial("failed", "CUDA error: unspecified launch failure")
NO_LOCKS = (replace(NFS[0], failures={37: 8000}, trial=Trial("failed")),)
WRITERS = (Writer(pid=7, files=("/data/a.h5",)),)
OLD_CUDNN = Library("/opt/cuda/libcudnn.so.9", "LD_LIBRARY_PATH", "/env/libcudnn.so.9")


def both(first, second, *subjects):
    """Each of the two checks must report beside the other."""
    plants(first, beside=second)(lambda _: facts(*subjects))
    plants(second, beside=first)(lambda _: facts(*subjects))


def with_old_cudnn(environment):
    return replace(environment, cudnn=Cudnn(compiled=(9, 16, 0), loaded=(9, 1, 0), path=OLD_CUDNN.path))


both("cuda-driver", "gpu-required", machine(cc=None, driver=driver(status=803), require_gpu=True))
both(
    "cuda-driver",
    "torch-convolution",
    machine(cc=None, driver=driver(status=803), convolutions=ran(trial=Trial("crashed"), device="cpu")),
)
both("torch-build", "gpu-required", machine(cuda=None, cudnn=None, cc=None, require_gpu=True))
both(
    "cuda-visible-devices",
    "gpu-required",
    machine(cc=None, driver=driver(status=100), variables=visible("3"), require_gpu=True),
)
both(
    "torch-import",
    "cuda-wheels",
    machine(None, cc=None, packages=WHEELS, trials={"torch": Trial("failed", "undefined symbol: ncclMemFree")}),
)
both("torch-numpy", "torch-torchvision", machine("2.2.2", trials={"numpy": FAILED, "torchvision": FAILED}))
both("torch-release", "cudnn-version", with_old_cudnn(machine("2.9.0")))
both("cuda-libraries", "cudnn-version", with_old_cudnn(machine(libraries=(OLD_CUDNN,))))

both("torch-convolution", "cudnn-version", with_old_cudnn(machine(convolutions=ran(trial=FAILED))))
both("torch-convolution", "cuda-architecture", machine(archs="50", convolutions=failed("no kernel image")))
both("torch-convolution", "gpu-health", machine(nvml=gpus(gpu(uncorrected_errors=1)), convolutions=failed("ECC error")))
both(
    "torch-convolution",
    "gpu-compute-mode",
    machine(nvml=gpus(gpu(compute_mode=2)), convolutions=failed("busy or unavailable")),
)
both(
    "torch-convolution",
    "torch-compile",
    machine(packages=NNUNET, toolchain=Toolchain(), convolutions=ran(trial=FAILED)),
)
both(
    "cuda-extension",
    "gpu-memory",
    machine(packages={"nndet": "0.1"}, convolutions=ran(NO_ROOM), trials={"nndetection": FAILED}),
)
both("gpu-shared", "gpu-compute-mode", machine(nvml=gpus(gpu(compute_mode=3, processes=BUSY))))
both(
    "gpu-shared",
    "gpu-memory",
    machine(devices=(Device(id="cuda:0", memory=16 * GIB, memory_free=GIB),), nvml=gpus(gpu(processes=BUSY))),
)
both(
    "torch-soak",
    "gpu-all-reduce",
    machine(convolutions=ran(RIGHT), soak=Soak(trial=FAILED, jobs=2), trials={"all-reduce": Trial("hung")}),
)
both(
    "gpu-throttling",
    "gpu-pcie-link",
    machine(convolutions=ran(RIGHT), nvml=gpus(gpu(slowdowns=("heat",), link_width=1, full_link_width=16))),
)
both(
    "gpu-memory-test",
    "cuda-variables",
    machine(memory_tests=(MemoryTest(device="cuda:0", trial=FAILED),), variables={"CUDA_LAUNCH_BLOCKING": "1"}),
)
both(
    "limit-address-space",
    "torch-compile-cache",
    machine(limits=limited(address_space=GIB), unwritable_caches={"TRITON_CACHE_DIR": "/cache"}),
)

both("workers-delivery", "workers-shm", machine(limits=DOCKER_SHM, trials=SHM_FULL))
both("workers-delivery", "workers-tmpdir", machine(trials={"workers": Trial("failed", "AF_UNIX path too long")}))
both(
    "workers-fork",
    "workers-debugger",
    machine(debugger="pydevd", python_version=(3, 11, 0), trials={"fork": Trial("hung")}),
)
both(
    "limit-open-files",
    "workers-delivery",
    machine(limits=limited(open_files=32), trials={"workers": Trial("failed", "Too many open files")}),
)
both(
    "limit-memory",
    "torch-import",
    machine(None, cc=None, limits=limited(memory=GIB // 4), trials={"torch": Trial("crashed", signal="SIGKILL")}),
)
both("limit-cpus", "limit-processes", machine(packages=NNUNET, limits=limited(cpus=1, tasks_left=40)))

both("hdf5-locking", "hdf5-locking-mount", machine(mounts=NO_LOCKS, **HDF5))
both("hdf5-locking", "hdf5-locking-variable", machine(mounts=NO_LOCKS, variables=locking("false"), **HDF5))
both("hdf5-locking", "hdf5-import", machine(mounts=NO_LOCKS, trials={"h5py": Trial("failed", "dtype size changed")}))
both("hdf5-writer", "hdf5-locking-mount", machine(mounts=NFS, writers=WRITERS, **HDF5))
both("hdf5-writer", "hdf5-locking-variable", machine(mounts=NFS, writers=WRITERS, variables=locking("false"), **HDF5))

NODES = (
    Node(name="a", environment=machine()),
    Node(name="b", environment=machine(python_version=(3, 9, 2)), blind="no such folder"),
    Node(name="c", failure="its worker was lost", blind="no such folder"),
)
both("node-data", "node-probes", Cluster(NODES))
both("node-data", "node-differs", Cluster(NODES))


@plants("hdf5-filters", beside="hdf5-locking")
def a_filter_that_training_lacks(folder):
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_dataset("image", data=np.arange(512.0).reshape(8, 8, 8), compression="lzf")
    without_lzf = machine(mounts=NO_LOCKS, hdf5=Hdf5Library(version=(1, 14, 6)))
    return facts(without_lzf, dataset=scan_data(folder, select=("file-*",)).dataset)


@plants("package-reader", beside="hdf5-locking")
def monai_without_itk(folder):
    dataset = scan_data(datalist(folder, ".mha"), select=("file-*",)).dataset
    return facts(with_packages("monai", mounts=NO_LOCKS, **HDF5), dataset=dataset)
