"""WaterSIC's core (arXiv 2603.04956) on dusq's statistics, sized as if by an ideal entropy coder.

Each column's step is inversely proportional to the diagonal of the covariance's Cholesky factor,
and each column's error is cancelled by those still to come. To be no weaker than dusq in anything
but the method, it also gets a step for each row, and one level for the whole model.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from .subject import Subject

_BLOCK = 64
# What the step of a row or column would take to store.
_STEP_BITS = 4


@dataclass(frozen=True)
class WaterSic:
    """The method, at about so many bits a weight."""

    bits: float
    tool = "WaterSIC"
    is_calibrated = True

    @property
    def setting(self) -> str:
        return f"{self.bits:g} bits"

    def round_trip(self, subject: Subject, restored: Path) -> int:
        weights, size = _quantize(subject.checkpoint.weights, subject.calibration, self.bits)
        save_file(subject.checkpoint.tensors | weights, restored, {"format": "pt"})
        return size


@dataclass(frozen=True)
class _Matrix:
    # Times the root of each row's sensitivity, so that one step serves all rows.
    values: Tensor
    row_scales: Tensor
    deviations: Tensor
    correlations: Tensor

    def cholesky(self) -> Tensor:
        dense = (self.correlations @ self.correlations.T).fill_diagonal_(1)
        factor: Tensor = torch.linalg.cholesky(dense) * self.deviations[:, None]
        return factor


def _quantize(
    weights: dict[str, Tensor], calibration: Path, bits: float
) -> tuple[dict[str, Tensor], int]:
    """Return the weights restored from about `bits` each, and their size in bytes."""
    matrices = _read(weights, calibration)
    exact = sum(8 * tensor.nbytes for name, tensor in weights.items() if name not in matrices)
    factors = {name: matrix.cholesky() for name, matrix in matrices.items()}
    budget = bits * sum(tensor.numel() for tensor in weights.values()) - exact
    step = _step([m.values * factors[name].diagonal() for name, m in matrices.items()], budget)
    restored, size = dict(weights), float(exact)
    for name, matrix in matrices.items():
        indices = _cancel(matrix.values / step, factors[name])
        size += _entropy(indices) + _STEP_BITS * sum(indices.shape)
        values = indices * (step / factors[name].diagonal()) / matrix.row_scales
        restored[name] = values.reshape(weights[name].shape).to(weights[name].dtype)
    return restored, math.ceil(size / 8)


def _read(weights: dict[str, Tensor], calibration: Path) -> dict[str, _Matrix]:
    matrices = {}
    with safe_open(calibration, "pt") as file:
        stored, shared = set(file.keys()), file.metadata()
        for name in (name for name in weights if f"{name}/rows" in stored):
            rows, columns = (file.get_tensor(f"{name}/{side}") for side in ("rows", "columns"))
            key = shared.get(f"{name}/correlations", f"{name}/correlations")
            low_rank = file.get_tensor(key) if key in stored else torch.zeros(len(columns), 0)
            scales = rows.sqrt()[:, None]
            values = weights[name].reshape(len(rows), -1) * scales
            matrices[name] = _Matrix(values, scales, columns.sqrt(), low_rank.float())
    return matrices


def _step(scaled: list[Tensor], budget: float) -> float:
    """Return the step at which rounding a sample of rows would take `budget` bits for all."""
    samples = [(matrix[:: -(-len(matrix) // 128)].clone(), len(matrix)) for matrix in scaled]
    count = sum(matrix.numel() for matrix in scaled)
    step = sum(sample.abs().median().item() for sample, _ in samples) / len(samples)
    for _ in range(4):
        size = sum(_entropy((s / step).round()) * rows / len(s) for s, rows in samples)
        step *= 2 ** ((size - budget) / count)
    return step


def _cancel(values: Tensor, factor: Tensor) -> Tensor:
    """Return the indices of successive cancellation, from the last column to the first."""
    targets, unit = (values @ factor).T.contiguous(), factor / factor.diagonal()[:, None]
    for end in range(len(factor), 0, -_BLOCK):
        start = max(0, end - _BLOCK)
        for at in range(end - 1, start - 1, -1):
            targets[at].addmv_(targets[at + 1 : end].T, unit[at + 1 : end, at], alpha=-1).round_()
        targets[:start].addmm_(unit[start:end, :start].T, targets[start:end], alpha=-1)
    return targets.T.contiguous()


def _entropy(indices: Tensor) -> float:
    """Return the empirical entropy in bits, given each index's scale to half an octave.

    A large index is counted as its leading six bits, and the rest as they are.
    """
    sizes = indices.abs()
    rows, columns = (sizes.mean(axis, keepdim=True) + 2**-6 for axis in (1, 0))
    classes = (2 * rows.log2()).round() + (2 * columns.log2()).round()
    shifts = (sizes.clamp(min=1).log2().floor() - 5).clamp(min=0)
    symbols = ((sizes / 2**shifts).floor() + 32 * shifts).long()
    width, classes = int(symbols.max()) + 1, (classes - classes.min()).long()
    cells = (classes * width + symbols).flatten()
    counts = cells.bincount(minlength=(int(classes.max()) + 1) * width).view(-1, width).double()
    nats = -torch.xlogy(counts, counts / counts.sum(1, keepdim=True).clamp(min=1)).sum().item()
    return nats / math.log(2) + shifts.double().sum().item() + int(indices.count_nonzero())
