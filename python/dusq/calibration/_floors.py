"""Floors under the sensitivities, so that what the inputs seldom reached still gets bits."""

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
# For the size of its values, no tensor is less sensitive than this share of the median one.
_TENSOR_FLOOR = 1 / 64

_EXPERT_NUMBER = re.compile(r"(?<=experts\.)(expert_)?\d+")


def apply_floors(
    measured: Mapping[str, Sensitivity], weights: Mapping[str, Weight], classes: int
) -> dict[str, Sensitivity]:
    """Return positive sensitivities, also for the experts and `classes` that were never chosen."""
    found = {name: _floor_channels(entry, weights[name]) for name, entry in measured.items()}
    _floor_experts(found, weights)
    _level_classes(found, weights, classes)
    damages = {name: _level(entry) * weights[name].power for name, entry in found.items()}
    floor = _TENSOR_FLOOR * torch.tensor(list(damages.values())).median().item()
    for name, damage in damages.items():
        if 0 < damage < floor:
            found[name].rows *= floor / damage
    return found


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
