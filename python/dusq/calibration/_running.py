"""Running a model on batches."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from ._outputs import Kind, read

Forward = Callable[[Any, Any], Any]
_T = TypeVar("_T")


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether a device multiplies bfloat16 in hardware."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def shown(items: Iterable[_T], label: str) -> Iterable[_T]:
    """Show progress through `items`, if standard error is a terminal."""
    watched: Iterable[_T] = tqdm(items, label, leave=False, disable=None)
    return watched


@contextmanager
def in_evaluation(model: nn.Module) -> Iterator[None]:
    """Turn off dropout and the updating of batch norms, for a while."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for module, mode in modes:
            module.training = mode


@dataclass(frozen=True)
class Runner:
    """How to call a model, and how to take its result."""

    outputs: str | None = None
    forward: Forward | None = None

    def __call__(self, model: nn.Module, batch: Any) -> tuple[Kind, Tensor]:
        like = next(p for p in model.parameters() if p.is_floating_point())
        batch = _moved(batch, like)
        if self.forward:
            result = self.forward(model, batch)
        elif isinstance(batch, Mapping):
            result = model(**batch)
        else:
            result = model(*batch) if isinstance(batch, tuple | list) else model(batch)
        return read(model, batch, result, self.outputs)


def _moved(value: Any, like: Tensor) -> Any:
    if isinstance(value, Tensor):
        return value.to(like if value.is_floating_point() else like.device)
    if isinstance(value, Mapping):
        return {key: _moved(item, like) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(_moved(item, like) for item in value)
    return value
