"""The calibration file, which docs/calibration.md specifies."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors.torch import save

from .._native import OptionError
from ._fisher import Sensitivity
from ._weights import Weight

FORMAT = "dusq-calibration-1"
# Feedback takes time in proportion to the rank, and gains little beyond this.
LARGEST_RANK = 128
# The file is at most a quarter of the weights, when they have 16 bits each.
_BYTES_PER_WEIGHT = 0.5
_HEADER_BYTES_PER_NAME = 320


def choose_ranks(weights: Mapping[str, Weight]) -> dict[str, int]:
    """Return the largest ranks that fit the file. Wide matrices of few rows give way first."""
    budget = _BYTES_PER_WEIGHT * sum(w.shape[0] * w.shape[1] for w in weights.values())
    for weight in weights.values():
        for name in weight.names:
            values = sum(weight.shape) + len(weight.sample)
            budget -= 4 * values + _HEADER_BYTES_PER_NAME + 4 * len(name)
    for sixteenths in range(16, -1, -1):
        ranks = {
            name: min(LARGEST_RANK, w.shape[1] - 1, w.shape[0] * sixteenths // 16)
            for name, w in weights.items()
        }
        if sum(2 * rank * weights[name].shape[1] for name, rank in ranks.items()) <= budget:
            break
    return ranks


def write(
    path: Path, model: str, found: Mapping[str, Sensitivity], weights: Mapping[str, Weight]
) -> None:
    """Write each sensitivity under every name of its weight."""
    tensors, metadata = {}, {"format": FORMAT, "model": model}
    for key, entry in found.items():
        first, *others = weights[key].names
        for name in first, *others:
            tensors[f"{name}/rows"] = entry.rows.clone()
            tensors[f"{name}/columns"] = entry.columns.clone()
            tensors[f"{name}/sample"] = weights[key].sample.clone()
        if entry.correlations is not None and entry.correlations.numel():
            tensors[f"{first}/correlations"] = entry.correlations.to(torch.float16).contiguous()
            metadata |= {f"{name}/correlations": f"{first}/correlations" for name in others}
    # `save_file` would make the file private to its owner.
    path.write_bytes(save(tensors, metadata))


@contextmanager
def staged(path: Path, force: bool) -> Iterator[Path]:
    """Give a path in a scratch folder, whose file becomes `path` if all goes well.

    An output that cannot be written is refused here, before the work that would fill it.
    """
    if path.is_dir():
        raise OptionError(f"{str(path)!r} is a folder: name a file to write")
    if path.exists() and not force:
        raise OptionError(f"{str(path)!r} already exists: `force` replaces it")
    if not path.parent.is_dir():
        raise OptionError(f"there is no folder {str(path.parent)!r} to write in")
    with tempfile.TemporaryDirectory(prefix=".dusq-", dir=path.parent) as scratch:
        yield Path(scratch, "output")
        os.replace(Path(scratch, "output"), path)
