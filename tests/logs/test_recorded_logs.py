"""Logs recorded on an NVIDIA H200, each named after the fault that was caused."""

from pathlib import Path

import pytest

from tests.support.logs import diagnosed

RECORDED = Path(__file__).with_name("recorded")
ADVICE = {
    "address_space_limit": "ulimit -v",
    "allocator_typo": "PYTORCH_CUDA_ALLOC_CONF",
    "bce_nan_image": "1. The prediction is NaN",
    "bce_target_255": "mask of 0 and 255",
    "channel_count": "in_channels",
    "compile_cache_unwritable": "TORCHINDUCTOR_CACHE_DIR",
    "cuda_in_forked_worker": "forked worker",
    "double_image": "float32",
    "float_label": "label.long()",
    "image_left_on_cpu": "x.to(device)",
    "label_beyond_classes": "beyond the number of classes",
    "label_beyond_one_hot": "beyond the number of classes",
    "no_kernel_image": "CUDA_FORCE_PTX_JIT",
    "out_of_memory": "Lower the batch",
    "pinned_cuda_tensor": "pin_memory",
    "skip_size_mismatch": "total stride",
    "stub_driver": "`stubs` folder",
    "visible_absent": "CUDA_VISIBLE_DEVICES is empty or names",
    "visible_none": "CUDA_VISIBLE_DEVICES is empty or names",
    "visible_twice": "names a GPU twice",
    "wrong_device_number": "numbered from 0",
}


@pytest.mark.parametrize("path", sorted(RECORDED.iterdir()), ids=lambda path: path.stem)
def test_the_cause_and_the_users_line_are_named(tmp_path, path):
    first, *others = diagnosed(tmp_path, path.read_bytes()).findings
    assert ADVICE[path.stem] in f"{first.message} {first.fix}"
    assert "in your code at /project/" in first.message
    assert {finding.check for finding in others} <= {"log-consequence"}
