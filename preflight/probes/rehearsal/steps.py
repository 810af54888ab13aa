"""Watch the networks, the backward passes, the optimizers and the checkpoints of a training script."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Mapping
from typing import Any, Callable

from ..imports import when_imported, wrap, wrap_when_imported
from ..loader import events
from .losses import Losses
from .passes import Passes

_CHECKPOINT_ENDINGS = (".pt", ".pth", ".ckpt", ".safetensors", ".pth.tar")
_MOST_SKIPPED = 24
"""A GradScaler halves its scale with each step that it skips. After so many, the scale is not the cause."""
_WEIGHTS_COMPARED = 4096
"""Of each parameter, so that comparing takes little memory."""


class Steps:
    def __init__(self, passes: Passes, stop: Callable[[str], None]) -> None:
        self._passes, self._stop = passes, stop
        self.count = self.updates = 0
        self.saved_at: int | None = None
        """The count of steps at the first checkpoint."""
        self._pid, self._thread = os.getpid(), threading.get_ident()
        self._depth = self._stepping = self._skipped = 0
        self._networks: Any = weakref.WeakValueDictionary()
        self._optimizers: dict[int, dict[str, Any]] = {}
        self._sent: set[str] = set()
        self._losses = Losses(self._on_loss, self._is_active)
        self.torch: Any = None
        when_imported("torch", self._change)
        when_imported("torch.nn.functional", self._losses.watch)
        wrap_when_imported("safetensors.torch", "save_file", self._save)
        sys.addaudithook(self._audit)

    def _change(self, torch: Any) -> None:
        self.torch = torch
        wrap(torch.nn.Module, "__call__", self._forward)
        wrap(torch.autograd, "backward", self._backward)
        wrap(torch.optim.Optimizer, "__init__", self._make_optimizer)
        wrap(getattr(torch.amp, "GradScaler", None) if hasattr(torch, "amp") else None, "step", self._scaled_step)
        wrap(torch, "save", self._save)
        wrap(torch.jit, "save", self._save)
        wrap(torch, "compile", self._compile)

    def _is_active(self) -> bool:
        """Not in a worker, in a thread of DataParallel, in a dataset's transform, or while a graph is traced."""
        here = threading.get_ident() == self._thread and os.getpid() == self._pid and self.torch
        loading = any(state.latest and state.latest.loading == self._thread for state in self._passes.states.values())
        return bool(here and not loading and not self.torch._C._get_tracing_state())

    def _send_once(self, event: str, **facts: Any) -> None:
        if repr((event, facts)) not in self._sent:
            self._sent.add(repr((event, facts)))
            events.send(event, **facts)

    def _compile(self, original: Any, *arguments: Any, **options: Any) -> Any:
        self._send_once("compiles")
        return original(*arguments, **options)

    def _forward(self, original: Any, module: Any, /, *arguments: Any, **options: Any) -> Any:
        if threading.get_ident() != self._thread:
            return original(module, *arguments, **options)
        if "Loss" in type(module).__name__ and self._is_active():
            self._losses.look_at_module(module, arguments)
        is_network = not self._depth and self._is_active() and next(module.parameters(), None) is not None
        self._depth += is_network
        try:
            output = original(module, *arguments, **options)
        finally:
            self._depth -= is_network
        if is_network:
            self._on_network(module, output)
        return output

    def _on_network(self, module: Any, output: Any) -> None:
        self._networks[id(module)] = module
        while isinstance(output, (list, tuple, Mapping)) and output:
            output = next(iter(output.values())) if isinstance(output, Mapping) else output[0]
        current = self._passes.current
        if current:
            current.used = True
            shape: Any = output.shape if isinstance(output, self.torch.Tensor) else ()
            self._send_once("network", loader=current.state.entry.number, outputs=shape[1] if shape[1:] else None)

    def _on_loss(self, **facts: Any) -> None:
        current = self._passes.current
        number = current.state.entry.number if current else None
        if not facts["values"]:
            self._send_once("loss", loader=number, **facts)
            return
        indices = current.indices if current else []
        events.send("odd_labels", loader=number, indices=indices, stack=events.stack_here(), **facts)
        if facts["certain"]:  # on a GPU, the loss would fail later and less clearly
            self._stop("fault")

    def _backward(self, original: Any, tensors: Any, *arguments: Any, **options: Any) -> Any:
        if self._is_active():
            current = self._passes.current
            for each in self._passes.recent:  # loaders may be read side by side
                if each is current or (each.iterator() is not None and not each.ended and not each.used):
                    each.used, each.state.steps = True, each.state.steps + 1
                    self._send_once("trains", loader=each.state.entry.number)
            for loss in tensors if isinstance(tensors, (list, tuple)) else [tensors]:
                if isinstance(loss, self.torch.Tensor) and not loss.isfinite().all():
                    self._not_finite("the loss", loss)
            self.count += 1
            events.send("step")
        return original(tensors, *arguments, **options)

    def _not_finite(self, what: str, tensor: Any) -> None:
        current = self._passes.current
        place = {"loader": current.state.entry.number, "indices": current.indices} if current else {}
        value = "NaN" if tensor.isnan().any() else "Inf"
        events.send("not_finite", what=what, value=value, stack=events.stack_here(), **place)
        self._stop("fault")

    def _make_optimizer(self, original: Any, optimizer: Any, *arguments: Any, **options: Any) -> None:
        original(optimizer, *arguments, **options)
        kind = type(optimizer)
        optimizer._preflight_number = len(self._optimizers)
        self._optimizers[len(self._optimizers)] = {"name": kind.__name__, "stack": events.stack_here()}
        if not hasattr(kind.step, "_preflight_watched"):
            wrap(kind, "step", self._step)
            kind.step._preflight_watched = True

    def _step(self, original: Any, optimizer: Any, *arguments: Any, **options: Any) -> Any:
        number = vars(optimizer).get("_preflight_number")
        if self._stepping or number is None or not self._is_active():
            return original(optimizer, *arguments, **options)
        known = self._optimizers[number]
        weights = _weights(optimizer)
        before = [] if known.get("changed") else list(map(_some_of, weights))
        self._stepping += 1
        try:
            result = original(optimizer, *arguments, **options)
        finally:
            self._stepping -= 1
        if not self.count:  # warm-up schedulers ask for an empty step
            return result
        self.updates += 1
        # Afterwards, since Lightning runs the backward pass inside the step.
        with_gradient = [weight for weight in weights if weight.grad is not None]
        if getattr(optimizer, "found_inf", None) is None:  # a fused optimizer skips such a step itself
            self._require_finite(with_gradient)
        if not known.get("changed"):
            known["changed"] = any(not old.equal(_some_of(weight)) for old, weight in zip(before, weights))
            used = {id(weight) for network in self._networks.values() for weight in network.parameters()}
            facts = {
                "in_network": not used or not used.isdisjoint(map(id, weights)),
                "has_gradients": any(weight.grad.is_sparse or bool(weight.grad.any()) for weight in with_gradient),
                "rate": max((float(group.get("lr") or 0) for group in optimizer.param_groups), default=0),
            }
            events.send("update", optimizer=number, **known, **facts)
        return result

    def _scaled_step(self, original: Any, scaler: Any, optimizer: Any, *arguments: Any, **options: Any) -> Any:
        updates = self.updates
        result = original(scaler, optimizer, *arguments, **options)
        self._skipped = self._skipped + 1 if self.updates == updates else 0
        if self._skipped > _MOST_SKIPPED and self._is_active():
            self._require_finite([weight for weight in _weights(optimizer) if weight.grad is not None])
        return result

    def _require_finite(self, weights: list[Any]) -> None:
        weights = [weight for weight in weights if not weight.grad.is_sparse]
        # One question to the device, and not one for each parameter.
        finite = [weight.grad.isfinite().all().to(weights[0].device) for weight in weights]
        if finite and not self.torch.stack(finite).all():
            weight = next(weight for weight, good in zip(weights, finite) if not good)
            named = (name for net in self._networks.values() for name, each in net.named_parameters() if each is weight)
            self._not_finite(f"the gradient of {next(named, 'a weight')}", weight.grad)

    def _save(self, original: Any, *arguments: Any, **options: Any) -> Any:
        path = arguments[1] if arguments[1:] else options.get("f", options.get("filename"))
        try:
            result = original(*arguments, **options)
        except Exception as error:
            if self._is_active() and isinstance(path, (str, os.PathLike)):
                self._on_failed_save(os.fspath(path), events.describe(error))
            raise
        self._on_saved()
        return result

    def _on_failed_save(self, path: str, error: str) -> None:
        folder = os.path.dirname(path)
        missing = folder if folder and not os.path.isdir(folder) else None
        self._send_once("unsaved", path=path, missing=missing, error=error, stack=events.stack_here())

    def _on_saved(self) -> None:
        if self.count and self.saved_at is None and self._is_active():
            self.saved_at = self.count
            events.send("saved")

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """A checkpoint that is written by pickle."""
        if event == "open" and str(arguments[0]).endswith(_CHECKPOINT_ENDINGS) and "w" in str(arguments[1]):
            self._on_saved()


def _weights(optimizer: Any) -> list[Any]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def _some_of(weight: Any) -> Any:
    flat = weight.detach().flatten()
    return flat[:: flat.numel() // _WEIGHTS_COMPARED + 1].clone()
