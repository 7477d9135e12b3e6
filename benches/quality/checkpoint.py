"""A model's weights file, as the methods under test see it."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

WEIGHTS_FILE = "model.safetensors"


@dataclass
class Checkpoint:
    """The weights in a model folder. The tokenizer and other files count for no method."""

    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / WEIGHTS_FILE

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        return dict(load_file(self.path))

    @cached_property
    def weights(self) -> dict[str, Tensor]:
        """Every float tensor but stored 0/1 masks, which peers would pay for and dusq does not."""
        floats = {name: t for name, t in self.tensors.items() if t.is_floating_point()}
        return {name: t for name, t in floats.items() if not _is_mask(t)}

    @cached_property
    def weight_count(self) -> int:
        return sum(t.numel() for t in self.weights.values())


def _is_mask(tensor: Tensor) -> bool:
    return tensor.dim() > 2 and bool(((tensor == 0) | (tensor == 1)).all())


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
