"""The model, pipeline or tokenizer that a library has loaded."""

import os
import weakref
from collections.abc import Callable, Mapping
from typing import Any


def parts(result: Any) -> list[Any]:
    """Return it, and the models and tokenizers that it is made of."""
    if isinstance(result, tuple | list):  # as with `output_loading_info`
        return parts(result[0])
    found = [result]
    if isinstance(components := getattr(result, "components", None), Mapping):
        found += [part for each in components.values() if each is not None for part in parts(each)]
    elif hasattr(result, "named_modules"):
        found += [each for each in result.modules() if hasattr(type(each), "from_pretrained")]
    return list({id(part): part for part in found}.values())


def reads_files_later(model: Any) -> bool:
    """Whether it has weights offloaded to its files, or Wav2Vec2's adapters for other languages."""
    devices = getattr(model, "hf_device_map", None)
    return isinstance(devices, Mapping) and "disk" in devices.values() or _has_languages(model)


def rename(result: Any, folder: str, name: str) -> None:
    """Have it name the archive as its origin, and not the temporary folder."""

    def is_temporary(holder: Any, attribute: str) -> bool:
        return str(getattr(holder, attribute, None)).startswith(folder)

    for part in parts(result):
        config = getattr(part, "config", None)
        if hasattr(type(part), "register_to_config"):  # diffusers' are frozen
            if is_temporary(config, "_name_or_path"):
                part.register_to_config(_name_or_path=name)
            continue
        for holder in (part, None if _has_languages(part) else config):
            if is_temporary(holder, "name_or_path"):
                holder.name_or_path = name  # type: ignore[union-attr]
        for adapter in (getattr(part, "peft_config", None) or {}).values():
            if is_temporary(adapter, "base_model_name_or_path"):
                adapter.base_model_name_or_path = name


def outlive(owners: list[Any], end: Callable[[], object]) -> None:
    """Call `end` once all the owners are gone, or at exit."""
    process = os.getpid()

    def held() -> None:
        """Each owner holds this."""

    # A forked worker may drop its copy of a model that the parent still uses.
    weakref.finalize(held, lambda: os.getpid() == process and end())
    for owner in owners:
        if type(owner).__weakrefoffset__:
            weakref.finalize(owner, held)


def _has_languages(model: Any) -> bool:
    return getattr(getattr(model, "config", None), "adapter_attn_dim", None) is not None
