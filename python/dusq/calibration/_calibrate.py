"""Measuring how much each weight of a model matters."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .._native import InputError
from .._options import StrPath
from . import _file
from ._check import Check, correct
from ._fisher import Fisher, Sensitivity
from ._floors import floor_lines, floor_tensors
from ._gradients import Gradients
from ._running import Forward, Runner, in_evaluation, shown
from ._weights import Weight, Weights

# One batch in so many is held out of the fit, to check it by.
_CHECKED_EVERY = 5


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
        gradients = Gradients(model, weights, Runner(outputs, forward), mixed_precision)
        with in_evaluation(model), gradients.watching(), torch.enable_grad():
            found = _measure(gradients, weights.weights, batches)
        label = Path(getattr(model, "name_or_path", "")).name or type(model).__name__
        _file.write(staged, label, found, weights.weights)
    return Path(path)


def _measure(
    gradients: Gradients, weights: Mapping[str, Weight], batches: Iterable[Any]
) -> dict[str, Sensitivity]:
    held_out: list[Any] = []

    def fitted_on() -> Iterator[Any]:
        for number, batch in enumerate(shown(batches, "Calibrating")):
            if number % _CHECKED_EVERY == _CHECKED_EVERY // 2:
                held_out.append(batch)
            else:
                yield batch

    fishers = {name: Fisher(rank) for name, rank in _file.choose_ranks(weights).items()}
    count = gradients.add_to(fishers, fitted_on())
    if count == 0:
        raise InputError("there are no batches to calibrate on")
    measured = {}
    for name in shown(list(fishers), "Fitting"):
        if entry := fishers.pop(name).finish(count):
            measured[name] = entry
    if not measured:
        raise InputError("the outputs depend on none of the model's weights")

    found = floor_lines(measured, weights, gradients.classes)
    checks = {name: Check(entry) for name, entry in found.items()}
    correct(found, checks, weights, gradients.add_to(checks, shown(held_out, "Checking")))
    floor_tensors(found, weights)
    return found
