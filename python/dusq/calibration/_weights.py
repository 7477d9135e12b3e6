"""A model's weights as its checkpoint names and shapes them.

`transformers` renames, fuses and splits weights as it loads them. A gradient is laid out as its
parameter is, so the conversion that saves a model also turns gradients into the checkpoint's.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn

# dusq keeps smaller tensors exact.
_SMALLEST_WEIGHT = 1024
# A longer last axis of three is no convolution's kernel, unless a module says so.
_LONGEST_KERNEL = 31
_POWER_SAMPLE = 1 << 16
_SAMPLE = 256


@dataclass(frozen=True)
class Weight:
    """A tensor of the checkpoint, seen as a matrix."""

    # Its names in the checkpoint's files. Tied weights may have several.
    names: tuple[str, ...]
    shape: tuple[int, int]
    # How many matrices are stacked in it.
    matrices: int
    # Whether its rows stand for tokens or positions.
    is_table: bool
    # The mean square of its values.
    power: float
    # The start of its middle row, by which the statistics of another model are known.
    sample: Tensor


def is_transformers(model: object) -> bool:
    """Whether this is a `transformers` model. The library need not be installed."""
    return any(base.__name__ == "PreTrainedModel" for base in type(model).__mro__)


def checkpoint_of(model: Any) -> Path | None:
    """Return the folder that a `transformers` model was loaded from, if it is on this machine."""
    if not is_transformers(model) or not model.name_or_path:
        return None
    if Path(model.name_or_path).exists():
        return Path(model.name_or_path) if Path(model.name_or_path).is_dir() else None
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(model.name_or_path, "config.json")
    except ValueError:  # a path that is gone is no model's name
        return None
    return Path(config).parent if isinstance(config, str) else None


class Weights:
    """The weights of a model, and the parameters that they come from."""

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._aliases: dict[str, list[str]] = defaultdict(list)
        first_names: dict[int, str] = {}
        for name, parameter in model.named_parameters(remove_duplicate=False):
            self._aliases[first_names.setdefault(id(parameter), name)].append(name)
        self.parameters = {
            name: parameter
            for name, parameter in model.named_parameters()
            if parameter.is_floating_point()
            and parameter.ndim > 1
            and parameter.numel() >= _SMALLEST_WEIGHT
        }
        # The parameters of a group can only be converted together.
        self.groups = self._group()
        self._stored = _stored_names(checkpoint_of(model))
        self.weights = dict(entry for group in self.groups for entry in self._describe(group))

    def convert(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return tensors that are named and shaped as parameters, as the model would save them."""
        if not is_transformers(self._model):
            return dict(tensors)
        from transformers.core_model_loading import revert_weight_conversion

        return dict(revert_weight_conversion(self._model, dict(tensors)))

    def _group(self) -> list[list[str]]:
        blanks = {name: parameter.to("meta") for name, parameter in self.parameters.items()}
        shapes = {name: tensor.shape for name, tensor in self.convert(blanks).items()}

        def stands_alone(name: str) -> bool:
            try:
                alone = self.convert({name: blanks[name]})
            except (KeyError, IndexError, RuntimeError, ValueError):
                return False
            return all(shapes.get(key) == tensor.shape for key, tensor in alone.items())

        fused = [name for name in blanks if not stands_alone(name)]
        return [[name] for name in blanks if name not in fused] + ([fused] if fused else [])

    def _describe(self, group: list[str]) -> Iterator[tuple[str, Weight]]:
        values = self.convert({name: self.parameters[name].detach() for name in group})
        aliases = self._aliases[group[0]] if len(group) == len(values) == 1 else []
        owners = [self._model.get_submodule(name.rpartition(".")[0]) for name in aliases]
        head = getattr(self._model, "get_output_embeddings", lambda: None)()
        is_table = any(isinstance(o, nn.Embedding | nn.EmbeddingBag) or o is head for o in owners)
        is_kernel = any(isinstance(owner, nn.modules.conv._ConvNd) for owner in owners)
        for name, tensor in values.items():
            tied = [key for alias in aliases[1:] for key in self.convert({alias: tensor})]
            names = tuple(filter(None, map(self._in_files, [name, *tied])))
            if not names or tensor.ndim < 2:
                continue
            is_stack = tensor.ndim == 3 and tensor.shape[-1] > _LONGEST_KERNEL and not is_kernel
            columns = tensor.shape[-1] if is_stack else math.prod(tensor.shape[1:])
            shape, matrices = (tensor.numel() // columns, columns), len(tensor) if is_stack else 1
            spread = tensor.flatten()[:: tensor.numel() // _POWER_SAMPLE | 1]
            power = spread.cpu().double().square().mean().item()
            sample = tensor.reshape(shape)[shape[0] // 2, :_SAMPLE].to("cpu", torch.float32)
            yield name, Weight(names, shape, matrices, is_table, power, sample.clone())

    def _in_files(self, name: str) -> str | None:
        """Return a name as the files have it, with or without the base model's prefix."""
        if not self._stored:
            return name
        prefix = f"{self._model.base_model_prefix}."
        choices = (name, name.removeprefix(prefix), prefix + name)
        return next((choice for choice in choices if choice in self._stored), None)


def _stored_names(folder: Path | None) -> set[str]:
    names: set[str] = set()
    if folder is None:
        return names
    for path in folder.glob("model*.safetensors"):
        with safe_open(path, "pt") as file:
            names.update(file.keys())
    for path in () if names else folder.glob("pytorch_model*.bin"):
        names.update(torch.load(path, map_location="meta", weights_only=True))
    return names
