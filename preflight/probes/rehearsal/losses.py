"""See which label values reach a loss, and which it allows."""

from __future__ import annotations

import re
import sys
from typing import Any, Callable

from ..imports import wrap

_CLASS_LOSS = re.compile(r"Dice|Focal|Tversky|Jaccard|IoU|Lovasz|CE(?![a-z])|CrossEntropy|Seg")
_MOST_VALUES = 8
_OVERSHOOT = 0.5
"""Cubic resampling leaves a mask a little outside 0 to 1."""


class Losses:
    """Calls `report` with each loss's name, classes, ignored values and odd values, and whether those are certain."""

    def __init__(self, report: Callable[..., None], is_active: Callable[[], bool]) -> None:
        self._report, self._is_active = report, is_active

    def watch(self, functional: Any) -> None:
        for name in ("cross_entropy", "nll_loss"):
            wrap(functional, name, self._by_class)
        for name in ("binary_cross_entropy", "binary_cross_entropy_with_logits"):
            wrap(functional, name, self._binary)
        wrap(functional, "one_hot", self._one_hot)

    def _by_class(self, original: Any, input: Any, target: Any, *arguments: Any, **options: Any) -> Any:
        if self._is_active() and _is_tensor(target) and not target.is_floating_point() and input.ndim > 1:
            ignored = arguments[2] if arguments[2:] else options.get("ignore_index", -100)
            if target.ndim == input.ndim - 1:
                self._compare(original.__name__, target, input.shape[1], [ignored], certain=True)
        return original(input, target, *arguments, **options)

    def _binary(self, original: Any, input: Any, target: Any, *arguments: Any, **options: Any) -> Any:
        masked = options.get("reduction") == "none" or (arguments or [options.get("weight")])[0] is not None
        if self._is_active() and _is_tensor(target) and not masked:
            self._compare(original.__name__, target, 2, [], certain=True)
        return original(input, target, *arguments, **options)

    def _one_hot(self, original: Any, *arguments: Any, **options: Any) -> Any:
        classes = arguments[1] if arguments[1:] else options.get("num_classes", -1)
        if self._is_active() and arguments and _is_tensor(arguments[0]) and classes > 0:
            self._compare("one_hot", arguments[0], int(classes), [], certain=True)
        return original(*arguments, **options)

    def look_at_module(self, module: Any, arguments: tuple[Any, ...]) -> None:
        """A loss class of the user or of a library. It may deal with odd values itself, so they are not certain."""
        name, tensors = type(module).__name__, list(filter(_is_tensor, arguments[:2]))
        if "Loss" not in name or not _CLASS_LOSS.search(name) or type(module).__module__.startswith("torch."):
            return
        if len(tensors) == 2 and tensors[0].ndim > 1 and tensors[0].is_floating_point():
            scores, target = tensors
            if target.numel() * scores.shape[1] == scores.numel():
                settings = [item for part in module.modules() for item in vars(part).items()]
                ignored = [value for key, value in settings if "ignor" in key and type(value) is int]
                self._compare(name, target, max(2, scores.shape[1]), ignored, certain=False)

    def _compare(self, loss: str, target: Any, classes: int, ignored: list[int], *, certain: bool) -> None:
        plain = target.detach().as_subclass(sys.modules["torch"].Tensor)
        outside = plain[(plain < -_OVERSHOOT) | (plain > classes - 1 + _OVERSHOOT)]
        odd = [value for value in outside.unique().tolist() if value not in ignored][-_MOST_VALUES:]
        self._report(loss=loss, classes=int(classes), ignored=ignored, values=odd, certain=certain)


def _is_tensor(value: Any) -> bool:
    return isinstance(value, sys.modules["torch"].Tensor)
