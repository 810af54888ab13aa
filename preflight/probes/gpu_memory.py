"""Write patterns over a GPU's free memory, and read them back."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import torch

from .channel import emit
from .steps import StepFailure

_WORD_BYTES = 4
_BLOCK_BYTES = 2**26
_SHARE_TESTED = 0.9
_LEFT_FREE = 2**29
"""For the comparison itself."""
_OWN_CONTEXT = 2 * 2**30
"""Where more than this is in use, another job is on the GPU."""
_TESTED_BESIDE_A_JOB = 2**30
"""Taking all that is free, even for a second, could end that job."""


def test_device(device: str) -> None:
    torch.cuda.set_device(device)
    torch.cuda.empty_cache()
    try:
        test_blocks(device, bytes_to_test(*torch.cuda.mem_get_info(torch.device(device).index)) // _BLOCK_BYTES)
    except RuntimeError as error:
        if "out of memory" not in str(error):  # another process may take the rest at any moment
            raise
    torch.cuda.empty_cache()


def bytes_to_test(free: int, total: int) -> int:
    most = max(0, min(int(free * _SHARE_TESTED), free - _LEFT_FREE))
    return min(most // 2, _TESTED_BESIDE_A_JOB) if total - free > _OWN_CONTEXT else most


def test_blocks(device: str, count: int, words: int = _BLOCK_BYTES // _WORD_BYTES) -> None:
    """Each word holds its own address, and then the inverse, so that stuck bits and crossed addresses both show."""
    offsets = torch.arange(words, dtype=torch.int32, device=device)
    wrong = torch.zeros(1, dtype=torch.int64, device=device)
    wrong += (offsets != offsets).sum()  # loads the kernels, and leaves their scratch memory in torch's cache
    blocks: list[Any] = []
    with suppress(RuntimeError):  # less could be had than was free
        while len(blocks) < count:
            blocks.append(torch.empty(words, dtype=torch.int32, device=device))
    keys = [(0x55555555 + number * 0x9E3779B1) % 2**31 for number in range(len(blocks))]
    for pattern in (keys, [~key for key in keys]):
        for block, key in zip(blocks, pattern):
            block.copy_(offsets).bitwise_xor_(key)
        for block, key in zip(blocks, pattern):
            wrong += (block.bitwise_xor_(offsets) != key).sum()
    wrong_words = int(wrong)
    emit(bytes_tested=len(blocks) * words * _WORD_BYTES)
    if wrong_words:
        raise StepFailure(f"{wrong_words:,} words were not read back as they were written")
