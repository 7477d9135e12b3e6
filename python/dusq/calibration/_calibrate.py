"""Measuring how much each weight of a model matters."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .._native import InputError
from .._options import StrPath
from . import _file
from ._fisher import Fisher
from ._floors import apply_floors
from ._running import Forward, Runner, has_fast_bfloat16, in_evaluation, shown
from ._weights import Weights

# In values. Probes are made in parts of this size, which stay in the cache.
_PROBE_PART = 1 << 22


def calibrate(
    model: nn.Module,
    batches: Iterable[Any],
    path: StrPath,
    *,
    outputs: str | None = None,
    forward: Forward | None = None,
    mixed_precision: bool = False,
    force: bool = False,
) -> Path:
    """Run `model` on `batches`, and write the statistics that `calibration=` takes to `path`.

    A batch is a tensor, a tuple of arguments or a mapping of keywords, unless `forward(model,
    batch)` makes the call. `outputs` is "logits", "embeddings" or "images", where the result does
    not say. `mixed_precision` multiplies in bfloat16 where that is faster.
    """
    with _file.staged(Path(path), force) as staged:
        weights = Weights(model)
        if not weights.weights:
            raise InputError("the model has no weight matrix that dusq would quantize")
        sums = _Sums(weights)
        device = next(iter(weights.parameters.values())).device
        is_mixed = mixed_precision and has_fast_bfloat16(device)
        runner, random, count = Runner(outputs, forward), torch.Generator().manual_seed(0), 0
        with in_evaluation(model), sums.watching(model), torch.enable_grad():
            for batch in shown(batches, "Calibrating"):
                with torch.autocast(device.type, torch.bfloat16, enabled=is_mixed):
                    kind, rows = runner(model, batch)
                if not rows.requires_grad:
                    raise InputError("the outputs have no gradient: does the model use no_grad?")
                parts = rows.detach().split(max(1, _PROBE_PART // rows.shape[-1]))  # type: ignore[no-untyped-call]
                probes = [kind.probe(part.float(), random).to(rows.dtype) for part in parts]
                torch.autograd.backward(rows, torch.cat(probes))
                sums.end_batch()
                count += len(rows)
        if count == 0:
            raise InputError("there are no batches to calibrate on")

        measured = {}
        for name in shown(list(sums.fishers), "Fitting"):
            if entry := sums.fishers.pop(name).finish(count):
                measured[name] = entry
        if not measured:
            raise InputError("the outputs depend on none of the model's weights")
        label = Path(getattr(model, "name_or_path", "")).name or type(model).__name__
        floored = apply_floors(measured, weights.weights, kind.classes(rows))
        _file.write(staged, label, floored, weights.weights)
    return Path(path)


class _Sums:
    """Takes each gradient as soon as it is whole and frees it, so that few are ever held."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        ranks = _file.choose_ranks(weights.weights)
        self.fishers = {name: Fisher(rank) for name, rank in ranks.items()}
        self._waiting: dict[str, Tensor] = {}

    @contextmanager
    def watching(self, model: nn.Module) -> Iterator[None]:
        """Make the weights, and nothing else, take gradients. The model is left as it was found."""
        with ExitStack() as undo:
            for parameter in model.parameters():
                undo.callback(setattr, parameter, "grad", parameter.grad)
                undo.callback(parameter.requires_grad_, parameter.requires_grad)
                parameter.requires_grad_(False).grad = None
            for group in self._weights.groups:
                for name in group:
                    weight = self._weights.parameters[name].requires_grad_()
                    take = partial(self._take, name, len(group) == 1)
                    undo.callback(weight.register_post_accumulate_grad_hook(take).remove)  # type: ignore[no-untyped-call]
            yield

    def end_batch(self) -> None:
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
            if weight := self._weights.weights.get(name):
                dtype = torch.bfloat16 if has_fast_bfloat16(gradient.device) else torch.float32
                try:
                    self.fishers[name].add(gradient.reshape(weight.shape).to(dtype))
                except FloatingPointError:
                    raise InputError(
                        f"the gradient of {name!r} is not finite: check the inputs, "
                        "or run the model in float32"
                    ) from None
