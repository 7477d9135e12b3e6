"""The weights that the codecs are given."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file

Array = NDArray[np.float32]

ROW = 1024
SMALLEST_MATRIX = 4096


@dataclass(frozen=True)
class Source:
    """Matrices in f32, each of which is coded on its own."""

    name: str
    tensors: Sequence[Array]
    real: bool

    @property
    def size(self) -> int:
        return sum(tensor.size for tensor in self.tensors)

    @property
    def energy(self) -> float:
        return sum(float(np.square(tensor, dtype=np.float64).sum()) for tensor in self.tensors)

    @property
    def rms(self) -> float:
        return float(np.sqrt(self.energy / self.size))


def synthetic(weights: int) -> list[Source]:
    rng = np.random.default_rng(0)
    shape = (max(1, weights // ROW), ROW)
    return [
        Source(name, [draw(scale=0.02, size=shape).astype(np.float32)], real=False)
        for name, draw in (("Laplacian", rng.laplace), ("Gaussian", rng.normal))
    ]


def model_tensors(folder: Path) -> list[torch.Tensor]:
    """The float tensors of a model, in their own dtype."""
    files = sorted(folder.glob("*.safetensors"))
    if not files:
        raise SystemExit(f"{folder} holds no .safetensors file")
    tensors = (tensor for file in files for _, tensor in sorted(load_file(file).items()))
    return [tensor.clone() for tensor in tensors if tensor.is_floating_point()]


def model_sample(folder: Path, weights: int) -> Source:
    """Matrices drawn at random from a model until there are enough; large ones lose rows."""
    matrices = [
        tensor
        for tensor in model_tensors(folder)
        # Masks are no weights.
        if tensor.ndim >= 2 and tensor.numel() >= SMALLEST_MATRIX and tensor.min() < 0
    ]
    chosen: list[Array] = []
    for index in np.random.default_rng(0).permutation(len(matrices)):
        matrix = matrices[index]
        chosen.append(matrix[: max(1, weights // 4 // matrix[0].numel())].float().numpy().copy())
        if sum(array.size for array in chosen) >= weights:
            break
    return Source(folder.name, chosen, real=True)
