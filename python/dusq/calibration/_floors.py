"""Floors under the sensitivities, so that what the inputs seldom reached still gets bits."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor

from ._fisher import Sensitivity, quantile, usual
from ._weights import Weight

# A row or column that no input reached is as sensitive as this quantile of the others.
_UNREACHED = 0.1
# These shares of the usual sensitivity are added to every row and column.
_CHANNEL_FLOOR = 0.05
# Other inputs bring other tokens, and go to other experts, so these floors are higher.
_TOKEN_FLOOR = 0.2
_EXPERT_FLOOR = 0.2
# For the size of its values, no tensor is less sensitive than this share of the median weight.
_TENSOR_FLOOR = 1 / 64

_EXPERT_NUMBER = re.compile(r"(?<=experts\.)(expert_)?\d+")


def floor_lines(
    measured: Mapping[str, Sensitivity], weights: Mapping[str, Weight], classes: int
) -> dict[str, Sensitivity]:
    """Return positive sensitivities, also for the channels and `classes` that were never reached."""
    found = {name: _floor_channels(entry, weights[name]) for name, entry in measured.items()}
    _level_classes(found, weights, classes)
    return found


def floor_tensors(found: dict[str, Sensitivity], weights: Mapping[str, Weight]) -> None:
    """Raise the least sensitive tensors, and add the experts that were never chosen."""
    _floor_experts(found, weights)
    damages = {name: _level(entry) * weights[name].power for name, entry in found.items()}
    ordered = sorted(damages, key=damages.__getitem__)
    counts = torch.tensor([math.prod(weights[name].shape) for name in ordered]).cumsum(0)
    floor = _TENSOR_FLOOR * damages[ordered[int((2 * counts < counts[-1]).sum())]]
    for name, damage in damages.items():
        if 0 < damage < floor:
            found[name].rows *= floor / damage


def _floor_channels(entry: Sensitivity, weight: Weight) -> Sensitivity:
    rows, columns = _floor(entry.rows), _floor(entry.columns)
    if weight.is_table:
        rows += _TOKEN_FLOOR * entry.rows.mean()
    elif weight.matrices > 1:
        rows += _EXPERT_FLOOR * usual(entry.rows)
    factor = entry.correlations
    if factor is not None:
        # What a floor adds to a column's variance is correlated with nothing.
        factor = factor * (entry.columns / columns).sqrt()[:, None]
    return Sensitivity(rows, columns, factor)


def _floor(values: Tensor) -> Tensor:
    reached = values.where(values > 0, quantile(values, _UNREACHED))
    return reached + _CHANNEL_FLOOR * usual(values)


def _floor_experts(found: dict[str, Sensitivity], weights: Mapping[str, Weight]) -> None:
    """Floor the experts that are tensors of their own, by the others of their layer."""
    layers = defaultdict(list)
    for name in filter(_EXPERT_NUMBER.search, weights):
        layers[_EXPERT_NUMBER.sub("", name)].append(name)
    for names in layers.values():
        if levels := [_level(found[name]) for name in names if name in found]:
            floor = _EXPERT_FLOOR * sum(levels) / len(levels)
            for name in names:
                rows, columns = weights[name].shape
                blank = Sensitivity(torch.zeros(rows), torch.ones(columns), None)
                entry = found.setdefault(name, blank)
                entry.rows += floor / entry.columns.mean()


def _level_classes(
    found: dict[str, Sensitivity], weights: Mapping[str, Weight], classes: int
) -> None:
    """Give a classifier's rows one sensitivity. A few inputs say little of which classes occur."""
    fitting = [name for name in found if weights[name].shape[0] == classes]
    if fitting and not any(weights[name].is_table for name in fitting):
        rows = found[fitting[-1]].rows
        rows.fill_(rows.mean())


def _level(entry: Sensitivity) -> float:
    return entry.rows.mean().item() * entry.columns.mean().item()
