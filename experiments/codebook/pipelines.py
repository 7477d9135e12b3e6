"""The quantizers under test, each followed by CABAC, and the grid of their settings."""

import math
from dataclasses import dataclass
from typing import Any

import dusq
import torch
from torch import Tensor

from .lowrank import Tensors

# Biases, norms and tensors below this size stay as they are, and count at their full size.
SMALLEST = 1024
CLUSTERS = (16, 64, 256)
# Most of a uniform quantizer's levels lie in the tails, so it takes more to reach the same size.
UNIFORM_LEVELS = (32, 128, 512, 2048)


@dataclass(frozen=True)
class Pipeline:
    """How every tensor of a network is coded."""

    # "exact"; "uniform"; or a codebook from a start with "both" bounds or only the "lower" one.
    kind: str
    levels: int = 0
    # Empty where it does not apply, as in the CSV file.
    pdf_factor: float | str = ""

    def options(self, tensor: Tensor) -> dict[str, Any]:
        if self.kind == "uniform":
            low, high = tensor.aminmax()
            return {"codec": "uniform", "step": float(high - low) / self.levels, "no_trellis": True}
        return {
            "codec": "codebook",
            "clusters": self.levels,
            "pdf_factor": self.pdf_factor,
            "no_upper_bound": self.kind == "lower",
            "plain_lloyd": True,
        }

    def apply(self, stored: Tensors) -> tuple[Tensors, int, float]:
        """The decoded tensors, their size in bytes, and the quantized ones' mean SQNR.

        Each tensor's SQNR in dB counts by its size. One ratio of sums would be ruled by a few
        small tensors of large weights.
        """
        if self.kind == "exact":
            return stored, sum(tensor.nbytes for tensor in stored.values()), math.inf
        decoded, size, sqnr, weights = dict(stored), 0, 0.0, 0
        for name, tensor in stored.items():
            if not is_quantized(tensor):
                size += tensor.nbytes
                continue
            # Without rows and columns, the uniform codec gets the same CABAC contexts as the other.
            code = dusq.encode(tensor.flatten(), entropy="cabac", **self.options(tensor))
            decoded[name] = dusq.decode(code, framework="pt").view(tensor.shape)
            size += len(code)
            sqnr += tensor.numel() * tensor_sqnr(tensor, decoded[name])
            weights += tensor.numel()
        return decoded, size, sqnr / weights


def is_quantized(tensor: Tensor) -> bool:
    return tensor.ndim >= 2 and tensor.numel() >= SMALLEST


def tensor_sqnr(tensor: Tensor, decoded: Tensor) -> float:
    # In pieces that stay in cache, and whose sums a float32 holds accurately.
    pieces = zip(*(torch.split(each.flatten(), 1 << 16) for each in (tensor, decoded)), strict=True)
    signal, noise = 0.0, 0.0
    for ours, theirs in pieces:
        error = ours - theirs
        signal, noise = signal + float(ours @ ours), noise + float(error @ error)
    # A tensor with fewer distinct values than centres comes back exactly: as good as a float32.
    return 10 * math.log10(signal / max(noise, signal * 2**-48))


def grid(
    uniform: tuple[int, ...] = UNIFORM_LEVELS,
    clusters: tuple[int, ...] = CLUSTERS,
    both: tuple[float, ...] = (0.0, 0.5, 1.0),
    lower: tuple[float, ...] = (),
) -> list[Pipeline]:
    """Every start at every size; `both` and `lower` are each kind's PDF factors."""
    return [
        Pipeline("exact"),
        *(Pipeline("uniform", levels) for levels in uniform),
        *(Pipeline("both", k, factor) for factor in both for k in clusters),
        *(Pipeline("lower", k, factor) for factor in lower for k in clusters),
    ]


FULL_GRID = grid(both=(0.0, 0.25, 0.5, 0.75, 1.0), lower=(0.5, 1.0))
# By whether the network is large, and whether it is low-rank: costlier inputs get fewer settings.
GRIDS = {
    (False, False): FULL_GRID,
    (True, False): grid(),
    (False, True): grid(clusters=(16, 256)),
    (True, True): grid(uniform=(128, 512), clusters=(64,), both=(0.5,)),
}
