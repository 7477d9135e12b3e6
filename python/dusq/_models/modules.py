"""Putting `Stored` tensors into a module, and taking them out."""

from collections.abc import Callable
from typing import Any

import torch

from .stored import Stored, like


def fill(
    module: torch.nn.Module, state: dict[str, torch.Tensor], strict: bool, keep_compressed: bool
) -> Any:
    """`load_state_dict`, also for tensors that are tied, on the meta device or to stay stored."""
    own = {
        key: tensor
        for key, tensor in module.state_dict(keep_vars=True).items()
        if isinstance(tensor, torch.Tensor)
    }
    given = {tensor: state[key] for key, tensor in own.items() if key in state}

    def place(old: torch.Tensor) -> torch.Tensor | None:
        new = given.get(old)
        if new is None or torch.nn.parameter.is_lazy(old) or new.shape != old.shape:
            return None
        if keep_compressed and isinstance(new, Stored) and (old.is_cpu or old.is_meta):
            return new.to(old.dtype)
        return torch.empty_like(old, device="cpu") if old.is_meta else None

    replaced = replace_tensors(module, place)
    for key, old in own.items():
        now = replaced.get(old, old)
        # Copying a tensor to itself does nothing, and keeps its name from counting as missing.
        if old in given and (key not in state or old in replaced and isinstance(now, Stored)):
            state[key] = now
    return module.load_state_dict(state, strict)


def settle(module: torch.nn.Module) -> None:
    """Decode what was not meant to stay stored. It is left where a library assigns tensors."""
    replace_tensors(
        module, lambda old: old.decoded() if isinstance(old, Stored) and not old.buffer else None
    )


def replace_tensors(
    module: torch.nn.Module, new: Callable[[Any], torch.Tensor | None]
) -> dict[torch.Tensor, torch.Tensor]:
    """Replace each parameter and buffer for which `new` has a value. Tied ones stay tied."""
    replaced: dict[torch.Tensor, torch.Tensor] = {}
    for part in module.modules():
        for tensors in (part._parameters, part._buffers):
            for name, old in list(tensors.items()):
                if old is not None and old not in replaced and (value := new(old)) is not None:
                    replaced[old] = like(old, value)
                if old is not None and old in replaced:
                    setattr(part, name, replaced[old])
    return replaced
