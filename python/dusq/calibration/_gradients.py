"""The gradients that random probes of a model's outputs give its weights."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from .._native import InputError
from ._running import Runner, has_fast_bfloat16
from ._weights import Weights

# In values. Probes are made in parts of this size, which stay in the cache.
_PROBE_PART = 1 << 22


class Sum(Protocol):
    def add(self, gradient: Tensor) -> None:
        """Count one batch's gradient of a matrix. Raise `FloatingPointError` if it is not finite."""


class Gradients:
    """Hands on each gradient as soon as it is whole and frees it, so that few are ever held."""

    def __init__(
        self, model: nn.Module, weights: Weights, runner: Runner, mixed_precision: bool
    ) -> None:
        self._model, self._weights, self._runner = model, weights, runner
        self._device = next(iter(weights.parameters.values())).device
        self._is_mixed = mixed_precision and has_fast_bfloat16(self._device)
        self._random = torch.Generator().manual_seed(0)
        self._sums: Mapping[str, Sum] = {}
        self._waiting: dict[str, Tensor] = {}
        # How many classes the outputs chose between, or zero.
        self.classes = 0

    def add_to(self, sums: Mapping[str, Sum], batches: Iterable[Any]) -> int:
        """Run the model, which is being watched, and return the number of its outputs."""
        self._sums, count = sums, 0
        for batch in batches:
            with torch.autocast(self._device.type, torch.bfloat16, enabled=self._is_mixed):
                kind, rows = self._runner(self._model, batch)
            if not rows.requires_grad:
                raise InputError("the outputs have no gradient: does the model use no_grad?")
            parts = rows.detach().split(max(1, _PROBE_PART // rows.shape[-1]))  # type: ignore[no-untyped-call]
            probes = [kind.probe(part.float(), self._random).to(rows.dtype) for part in parts]
            torch.autograd.backward(rows, torch.cat(probes))
            self._end_batch()
            self.classes, count = kind.classes(rows), count + len(rows)
        return count

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Make the weights, and nothing else, take gradients. The model is left as it was found."""
        with ExitStack() as undo:
            for parameter in self._model.parameters():
                undo.callback(setattr, parameter, "grad", parameter.grad)
                undo.callback(parameter.requires_grad_, parameter.requires_grad)
                parameter.requires_grad_(False).grad = None
            for group in self._weights.groups:
                for name in group:
                    weight = self._weights.parameters[name].requires_grad_()
                    take = partial(self._take, name, len(group) == 1)
                    undo.callback(weight.register_post_accumulate_grad_hook(take).remove)  # type: ignore[no-untyped-call]
            yield

    def _end_batch(self) -> None:
        """Count the gradients that could not be converted one at a time."""
        if self._waiting:
            parameters, waiting = self._weights.parameters, self._waiting
            for name in set(self._weights.groups[-1]) - set(waiting):
                waiting[name] = torch.zeros_like(parameters[name])
            self._waiting = {}
            self._add(waiting)

    def _take(self, name: str, stands_alone: bool, parameter: Tensor) -> None:
        gradient, parameter.grad = parameter.grad, None
        if gradient is None:
            return
        if stands_alone:
            self._add({name: gradient.to_dense()})
        else:
            self._waiting[name] = gradient.to_dense()

    def _add(self, gradients: dict[str, Tensor]) -> None:
        for name, gradient in self._weights.convert(gradients).items():
            if name in self._sums:
                dtype = torch.bfloat16 if has_fast_bfloat16(gradient.device) else torch.float32
                try:
                    shape = self._weights.weights[name].shape
                    self._sums[name].add(gradient.reshape(shape).to(dtype))
                except FloatingPointError:
                    raise InputError(
                        f"the gradient of {name!r} is not finite: check the inputs, "
                        "or run the model in float32"
                    ) from None
