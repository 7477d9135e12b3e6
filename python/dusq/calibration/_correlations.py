"""The correlations between a matrix's columns, as a diagonal plus a low rank."""

import torch
from torch import Tensor

# Correlations are drawn towards none by at least this share, since other inputs will not repeat them.
_SHRINKAGE = 0.03
# The sketch has this many directions for each one that is kept.
_OVERSAMPLING = 2
# The sketch turns towards the strongest directions after these numbers of batches.
_TURNS = (1, 4)
# Keeps the rounding of 16-bit products from passing for a direction.
_RIDGE = 0.003
_FITTING_ROUNDS = 3


class Sketch:
    """A covariance A of C columns, known only by its product with a few directions.

    That product gives Nyström's approximation of A, in memory that grows as C and not as C².
    """

    def __init__(self, columns: int, rank: int, device: torch.device) -> None:
        self._rank = rank
        self._batches = 0
        width = min(columns, _OVERSAMPLING * rank)
        self._directions: Tensor | None = None
        self._product = torch.zeros(columns, width, device=device)
        self._core = torch.zeros(width, width, device=device)

    def add(self, vectors: Tensor, weights: Tensor, variances: Tensor) -> None:
        """Add weighted row vectors to A, whose diagonal has thereby become `variances`."""
        deviations = variances.sqrt()[:, None]
        if self._directions is None:
            noise = torch.randn(self._product.shape, generator=torch.Generator().manual_seed(0))
            start = torch.eye(len(noise)) if self._is_whole() else noise
            self._directions = (start.to(deviations) / deviations).to(vectors.dtype)
        projected = vectors @ self._directions
        weighted = projected * weights.to(vectors.dtype)[:, None]
        self._product += vectors.T @ weighted
        self._core += projected.T @ weighted
        self._batches += 1
        if self._batches in _TURNS and not self._is_whole():
            root = self._root(deviations)
            strengths, axes = torch.linalg.eigh(root.T @ root)
            directions = root @ (axes * strengths.clamp(min=_RIDGE).rsqrt())
            overlap = root.T @ directions
            self._directions = (directions / deviations).to(vectors.dtype)
            self._product, self._core = deviations * (root @ overlap), overlap.T @ overlap

    def factor(self, variances: Tensor) -> Tensor:
        """Return L, of at most `rank` columns, for correlations of L Lᵀ + diag(1 − |L_j|²).

        This is factor analysis. Its likelihood is also the damage that feedback along L leaves.
        """
        root = self._root(variances.sqrt()[:, None]) * (1 - _SHRINKAGE) ** 0.5
        factor: Tensor = root[:, :0]
        for _ in range(_FITTING_ROUNDS):
            unexplained = 1 - factor.square().sum(1, keepdim=True)
            strengths, axes = torch.linalg.eigh(root.T @ (root / unexplained))
            strengths, axes = strengths.flip(0)[: self._rank], axes.flip(1)[:, : self._rank]
            # The diagonal already gives each direction a strength of one.
            strong = strengths > 1
            factor = root @ (axes[:, strong] * (1 - 1 / strengths[strong]).sqrt())
        return factor

    def _is_whole(self) -> bool:
        return len(self._product) == len(self._core)

    def _root(self, deviations: Tensor) -> Tensor:
        """Return B, with B Bᵀ as the correlations along the sketch's directions."""
        root = (self._product / deviations) @ _inverse_root(self._core)
        return root / root.square().sum(1, keepdim=True).sqrt().clamp(min=1)


def _inverse_root(core: Tensor) -> Tensor:
    """Return W, with Wᵀ `core` W as the identity in all but the faintest directions."""
    scale = core.diagonal().clamp(min=torch.finfo().tiny).rsqrt()[:, None]
    strengths, axes = torch.linalg.eigh(core * scale * scale.T)
    root: Tensor = scale * axes * (strengths.abs() + _RIDGE).rsqrt()
    return root
