"""Sending the libraries' reads of stand-ins to the archive.

They choose their files, rename, convert and place tensors by rules that change with each release,
so all of that is left to them. But they all read weights with `safetensors.safe_open` or
`torch.load`. While a folder is served those two are wrapped, and any other path passes through.
"""

import contextlib
import os
import sys
import threading
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors
import torch

from . import loaded
from .folder import Folder
from .modules import settle
from .recipes import SharedBuffer
from .served import ServedFile, Serving

# These take a PyTorch file to be one flat dictionary of tensors, which the archive can list.
_LOAD_STATE_DICTS = ("transformers.modeling_utils", "diffusers.models.model_loading_utils")

_safe_open, _torch_load = safetensors.safe_open, torch.load
_served: list[Serving] = []
# The garbage collector may end one serving while this thread begins another.
_lock = threading.RLock()


def serve(load: Callable[[], Any], folder: Folder, keep_compressed: bool) -> Any:
    """Call `load` while the folder's stand-ins are served. That goes on if the result needs them."""
    serving = Serving(folder, SharedBuffer() if keep_compressed else None)
    with contextlib.ExitStack() as unless_kept:
        _begin(serving)
        unless_kept.callback(_end, serving)
        result = load()
        models = [part for part in loaded.parts(result) if isinstance(part, torch.nn.Module)]
        for model in models:
            settle(model)
        serving.fetching = None
        if readers := list(filter(loaded.reads_files_later, models)):
            loaded.outlive(readers, unless_kept.pop_all().close)
    return result


def _begin(serving: Serving) -> None:
    global _torch_load
    with _lock:
        _served.append(serving)
        _rebind(_safe_open, _SafeOpen)
        if len(_served) == 1 and torch.load is not _load:
            _torch_load, torch.load = torch.load, _load


def _end(serving: Serving) -> None:
    with _lock:
        _served.remove(serving)
        if not _served:
            _rebind(_SafeOpen, _safe_open)
            if torch.load is _load:
                torch.load = _torch_load


def _rebind(old: Any, new: Any) -> None:
    """Most modules have `from safetensors import safe_open`, and so a name of their own for it."""
    for module in list(sys.modules.values()):
        # Plain attribute access would wake lazy modules.
        if isinstance(module, type(sys)):
            names = object.__getattribute__(module, "__dict__")
            if names.get("safe_open") is old:
                names["safe_open"] = new


def _find(file: Any) -> tuple[Serving, Path] | None:
    if isinstance(file, str | os.PathLike):
        path = Path(os.path.abspath(file))
        for serving in _served:
            if serving.folder.stands_in(path):
                return serving, path
    return None


class _PassesForSafeOpen(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _safe_open | ServedFile)


class _SafeOpen(metaclass=_PassesForSafeOpen):
    def __new__(cls, filename: Any, *args: Any, **kwargs: Any) -> Any:
        if found := _find(filename):
            serving, path = found
            if path in serving.folder.tensors and path.suffix == ".safetensors":
                return ServedFile(serving, path, *args, **kwargs)
            serving.folder.restore(path)
        return _safe_open(filename, *args, **kwargs)


def _load(f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
    if found := _find(f):
        serving, path = found
        # Other code may expect nested objects, which only the restored file has.
        is_flat = sys._getframe(1).f_globals.get("__name__") in _LOAD_STATE_DICTS
        if is_flat and path in serving.folder.tensors and str(map_location) in ("cpu", "meta"):
            return ServedFile(serving, path, "pt").state_dict(str(map_location) == "meta")
        serving.folder.restore(path)
        # The library would have mapped the real file, had it seen that this is a zip file.
        if zipfile.is_zipfile(path):
            kwargs["mmap"] = True
    return _torch_load(f, map_location, *args, **kwargs)
