"""Filling a module that exists."""

from typing import Any

from .._options import Base
from .._reader import safe_open
from .._sources import Source, StorageOptions, locate, locate_nearby


def load_into(
    module: Any,
    archive: Source,
    *,
    strict: bool = True,
    prefix: str = "",
    keep_compressed: bool = False,
    base: Base = None,
    threads: int | None = None,
    storage_options: StorageOptions = None,
) -> Any:
    """Do what `module.load_state_dict` would, decoding each tensor straight into its place.

    Only the tensors whose keys start with `prefix`, such as "unet/", are taken, without it. Those
    on the meta device are made on the CPU. Of tied ones, the archive need have only one. Returns
    the `missing_keys` and `unexpected_keys`; with `strict`, any is an error.
    """
    from .modules import fill
    from .recipes import SharedBuffer
    from .stored import deferred

    if any(getattr(getattr(part, "_hf_hook", None), "offload", False) for part in module.modules()):
        raise ValueError(
            "the module's weights are offloaded: fill it first, or use from_pretrained"
        )
    source = (locate_nearby if keep_compressed else locate)(archive, storage_options)
    opened = safe_open(source, "pt", base=base, threads=threads)
    buffer = SharedBuffer() if keep_compressed else None
    entries = {
        key.removeprefix(prefix): entry
        for key, entry in opened._entries.items()
        if key.startswith(prefix)
    }
    order = [key for key in module.state_dict() if key in entries]
    _ahead = opened._open().prefetch([(entries[key].file, entries[key].name) for key in order])
    state = {}
    for key, entry in entries.items():
        stored = deferred(opened, entry, buffer)
        state[key] = opened._read([entry])[0] if stored is None else stored
    return fill(module, state, strict, keep_compressed)
