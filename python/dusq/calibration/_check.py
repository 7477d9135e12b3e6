"""Correcting a fit by gradients that it has not seen.

A fit flatters itself where few independent samples reached a weight. Feedback leaves errors whose
covariance is the inverse of the fit's, so their damage on other inputs is the squared length of those
inputs' gradients, whitened by the fit.
"""

import statistics
from collections.abc import Mapping

import torch
from torch import Tensor

from ._fisher import Sensitivity
from ._weights import Weight

# The shares by which correlations may be drawn towards none, and that for a weight left unchecked.
_SHRINKAGES = (0.0, 0.08, 0.25, 0.6, 1.0)
_UNCHECKED = 0.25
# A few batches can mislead, so no tensor moves by more than a bit against the median one.
_LARGEST_CORRECTION = 4.0
# In values. A gradient is whitened in parts of this size.
_PART = 1 << 22


class Check:
    """For each shrinkage, the whitened squares of one weight's gradients."""

    def __init__(self, fit: Sensitivity) -> None:
        self._fit = fit
        self.squares = torch.zeros(len(_SHRINKAGES), dtype=torch.float64)
        self._determinants = torch.zeros(len(_SHRINKAGES), dtype=torch.float64)

    def add(self, gradient: Tensor) -> None:
        fit, device = self._fit, gradient.device
        factor = torch.zeros(len(fit.columns), 0) if fit.correlations is None else fit.correlations
        whitenings = [_whitening(factor.to(device) * (1 - s) ** 0.5) for s in _SHRINKAGES]
        self._determinants = torch.tensor([determinant for *_, determinant in whitenings])
        height = max(1, _PART // gradient.shape[1])
        rows, columns = (side.to(device).rsqrt() for side in (fit.rows, fit.columns))
        for part, scales in zip(gradient.split(height), rows.split(height), strict=True):  # type: ignore[no-untyped-call]
            scaled = (part * scales[:, None]).mul_(columns)
            totals = scaled.square().sum(0)
            for at, (weights, directions, _) in enumerate(whitenings):
                self.squares[at] += (totals @ weights - (scaled @ directions).square().sum()).item()
        if not self.squares.isfinite().all():
            raise FloatingPointError

    def best(self) -> tuple[float, float]:
        """Return the shrinkage that does the least damage for the bits, and its mean square."""
        at = int((self.squares.log() + self._determinants).argmin())
        rows, columns = len(self._fit.rows), len(self._fit.columns)
        # Rows of odd length get no feedback.
        return _SHRINKAGES[at], self.squares[-1 if columns % 2 else at].item() / (rows * columns)


def correct(
    fits: Mapping[str, Sensitivity],
    checks: Mapping[str, Check],
    weights: Mapping[str, Weight],
    outputs: int,
) -> None:
    """Give each fit the shrinkage and the level that its check found, on so many outputs."""
    found = {name: check.best() for name, check in checks.items() if check.squares.min() > 0}
    usual = statistics.median(square for _, square in found.values()) if found else None
    for name, fit in fits.items():
        shrinkage, square = found.get(name, (_UNCHECKED, usual))
        if fit.correlations is not None:
            fit.correlations = fit.correlations * (1 - shrinkage) ** 0.5 if shrinkage < 1 else None
        if usual and square:
            # Tokens and experts have floors for inputs unlike these, which must not be undone.
            least = (
                1 if weights[name].is_table or weights[name].matrices > 1 else _LARGEST_CORRECTION
            )
            fit.rows *= min(max(square, usual / least), usual * _LARGEST_CORRECTION) / outputs


def _whitening(factor: Tensor) -> tuple[Tensor, Tensor, float]:
    """Return w and P, with diag(w) − P Pᵀ as the inverse of the correlations, by Woodbury's identity.

    The third is the logarithm of their determinant, for each column.
    """
    weights = (1 - factor.square().sum(1)).reciprocal()
    scaled = factor * weights[:, None]
    root = torch.linalg.cholesky(factor.T @ scaled + torch.eye(factor.shape[1]).to(factor))
    directions = torch.linalg.solve_triangular(root, scaled.T, upper=False).T
    determinant = 2 * root.diagonal().log().sum() - weights.log().sum()
    return weights, directions, determinant.item() / len(factor)
