"""Low-rank versions of a network, in which each large matrix is two SVD factors."""

from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

Tensors = dict[str, Tensor]

LEFT, RIGHT = ".left", ".right"
LARGE = 1 << 16


def factorize(matrix: Tensor, energy: float) -> tuple[Tensor, Tensor]:
    """The factors U·√S and √S·Vᵀ of the lowest rank that keeps this share of the energy.

    A matrix's energy is the sum of its squared weights, and of its squared singular values.
    The Gram matrix of the short side gives the same leading factors as a full SVD, much sooner.
    """
    if matrix.shape[0] > matrix.shape[1]:
        left, right = factorize(matrix.T, energy)
        return right.T.contiguous(), left.T.contiguous()
    squares, vectors = torch.linalg.eigh(matrix @ matrix.T)
    squares, vectors = squares.flip(0), vectors.flip(1)
    rank = rank_for(squares, energy * float(squares.sum()))
    roots, basis = squares[:rank] ** 0.25, vectors[:, :rank]
    return (basis * roots).contiguous(), (basis / roots).T @ matrix


def rank_for(squares: Tensor, energy: float) -> int:
    """How many of the squared singular values it takes to reach this energy."""
    return min(int((squares.cumsum(0) < energy).sum()) + 1, len(squares))


def cached_factors(matrices: Tensors, energy: float, cache: Path) -> Tensors:
    """The factors of every large matrix. Those for any lower energy are their leading parts."""
    if not cache.exists():
        factors = {}
        for name, matrix in matrices.items():
            if matrix.numel() >= LARGE:
                factors[name + LEFT], factors[name + RIGHT] = factorize(matrix.flatten(1), energy)
        save_file(factors, cache.with_suffix(".partial"))
        cache.with_suffix(".partial").rename(cache)
    return dict(load_file(cache))


def version(weights: Tensors, factors: Tensors, energy: float) -> Tensors:
    """The tensors stored at a working point. A matrix stays whole if its factors are no smaller."""
    stored = dict(weights)
    for name, weight in weights.items():
        if name + LEFT not in factors:
            continue
        left, right = factors[name + LEFT], factors[name + RIGHT]
        rank = rank_for(left.square().sum(0).square(), energy * float(weight.square().sum()))
        if rank * (left.shape[0] + right.shape[1]) < weight.numel():
            del stored[name]
            stored[name + LEFT], stored[name + RIGHT] = left[:, :rank].contiguous(), right[:rank]
    return stored
