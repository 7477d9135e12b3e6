"""How much an error in one weight matrix matters, from gradients of the matrix.

The gradient of a random probe of the outputs has the Fisher information as its covariance. That is
fitted as a scale for each row times one covariance of the columns. Gradients hold all that a
weight does, however the model uses it, and count errors that add up over tokens or pixels.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ._correlations import Sketch

# While fitting, no row or column counts as less sensitive than this share of the usual one.
_FITTING_FLOOR = 0.02
# The most sensitive tenth may be so by orders of magnitude, and must not set what is usual.
_BULK = 0.9


@dataclass
class Sensitivity:
    """One weight's entry in a calibration file."""

    rows: Tensor
    columns: Tensor
    correlations: Tensor | None


def quantile(values: Tensor, share: float) -> Tensor:
    """Return a quantile of the positive values, of which there must be one."""
    positive = values[values > 0]
    return positive.kthvalue(max(1, round(share * len(positive)))).values


def usual(values: Tensor) -> Tensor:
    """Return the mean of the bulk of the positive values."""
    return values[values > 0].clamp(max=quantile(values, _BULK)).mean()


class Fisher:
    """Sums over the gradients of one matrix."""

    def __init__(self, rank: int) -> None:
        self._rank = rank
        self._batches = 0
        self._sketch: Sketch | None = None

    def add(self, gradient: Tensor) -> None:
        """Count one batch's gradient. Each side is weighed by what is known of the other so far."""
        squares = gradient.square()
        if self._batches == 0:
            self._rows = torch.zeros(len(gradient), device=gradient.device)
            self._columns = torch.zeros(gradient.shape[1], device=gradient.device)
            columns = squares.sum(0, dtype=torch.float32)
        else:
            columns = self._columns
        if not columns.isfinite().all():
            raise FloatingPointError
        if not columns.any():
            return
        self._batches += 1
        self._rows += squares @ _unit(_floored(columns)).reciprocal().to(squares.dtype)
        weights = self._batches / _floored(self._rows)
        self._columns += weights.to(squares.dtype) @ squares
        if not self._columns.isfinite().all():
            raise FloatingPointError
        if self._rank:
            self._sketch = self._sketch or Sketch(len(columns), self._rank, gradient.device)
            self._sketch.add(gradient, weights, _floored(self._columns))

    def finish(self, outputs: int) -> Sensitivity | None:
        """Return the sensitivity for one of so many outputs, or `None` if no input reached it."""
        if self._batches == 0:
            return None
        floored = _floored(self._columns)
        factor = self._sketch.factor(floored).cpu() if self._sketch else None
        columns = self._columns * (_unit(floored)[0] / floored[0])
        rows = self._rows / (outputs * len(columns))
        return Sensitivity(rows.cpu(), columns.cpu(), factor)


def _floored(values: Tensor) -> Tensor:
    return values + _FITTING_FLOOR * usual(values)


def _unit(values: Tensor) -> Tensor:
    return values / values.log().mean().exp()
