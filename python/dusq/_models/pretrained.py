"""Loading a model with its own library's `from_pretrained`, straight from an archive."""

import contextlib
import functools
import importlib.util
import inspect
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import _hub, _native
from .._options import Base
from .._sources import Source, StorageOptions, locate, locate_nearby, name_of
from . import loaded
from .folder import Folder, WholeArchive


def from_pretrained(
    cls: Any,
    path: Source,
    *model_args: Any,
    keep_compressed: bool = False,
    base: Base = None,
    threads: int | None = None,
    storage_options: StorageOptions = None,
    **kwargs: Any,
) -> Any:
    """Do what `cls.from_pretrained` would on the restored folder, with no weights on disk.

    `cls` is a class of transformers, diffusers, PEFT or sentence-transformers, and further
    arguments go to it. With `keep_compressed`, each weight is decoded whenever it is used.
    """
    has_device_map = (kwargs.get("model_kwargs") or kwargs).get("device_map") is not None
    if keep_compressed and has_device_map:
        raise _native.OptionError("`keep_compressed` runs on the CPU, so it takes no `device_map`")
    if isinstance(path, str) and _hub.is_name(path):
        given = {name: kwargs[name] for name in _hub.OPTIONS if name in kwargs}
        storage_options = given | dict(storage_options or {})
        # An adapter's base may need the same token, but it has other revisions.
        kwargs.pop("revision", None)
    source = (locate_nearby if keep_compressed else locate)(path, storage_options)
    archive = WholeArchive(source, "pt", base=base, threads=threads)

    with contextlib.ExitStack() as unless_kept:
        scratch = tempfile.mkdtemp(prefix="dusq-")
        unless_kept.callback(shutil.rmtree, scratch, ignore_errors=True)
        # transformers caches a model's own code under its folder's name, so that stays the same.
        stem = re.sub(r"\W", "_", Path(name_of(path)).stem)[:100] or "model"
        folder = Folder(archive, Path(os.path.abspath(scratch), stem), in_memory=not has_device_map)
        try:
            _prepare(folder, name_of(path), kwargs)
            load = _loader(cls, str(folder.path), model_args, kwargs)
            # A tokenizer or a configuration needs no torch.
            if importlib.util.find_spec("torch") and importlib.util.find_spec("safetensors"):
                from .redirect import serve

                load = functools.partial(serve, load, folder, keep_compressed)
            result = load()
        finally:
            folder.release()
        loaded.rename(result, str(folder.path), name_of(path))
        # A tokenizer, for one, copies its files when it is saved.
        loaded.outlive(loaded.parts(result), unless_kept.pop_all().close)
    return result


def _prepare(folder: Folder, name: str, kwargs: dict[str, Any]) -> None:
    """Deal with the arguments that would have a library read a stand-in in some other way."""
    kwargs.pop("disable_mmap", None)
    within = folder.path / (kwargs.get("subfolder") or "")
    if gguf := kwargs.get("gguf_file"):
        folder.restore(within / gguf)
    elif kwargs.get("backend", "torch") != "torch":
        for path in folder.path.rglob("*"):
            if path.suffix != ".safetensors":
                folder.restore(path)
    elif kwargs.get("config") is None and not any(
        path.is_file() and not folder.stands_in(path) for path in within.glob("*")
    ):
        raise _native.InputError(
            f"{name!r} holds no config.json or other settings there: compress the model's whole "
            "folder, or pass `config` or `subfolder`"
        )
    # Given a configuration, transformers still looks in the file for the generation settings.
    if hasattr(kwargs.get("config"), "to_json_file") and not (within / "config.json").exists():
        kwargs["config"].to_json_file(within / "config.json")


def _loader(
    cls: Any, folder: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Callable[[], Any]:
    # sentence-transformers loads in its constructors.
    load = getattr(cls, "from_pretrained", cls)
    # `PeftModel` takes the model to adapt first.
    if next(iter(inspect.signature(load).parameters), None) == "model":
        args = (*args, kwargs.pop("model")) if "model" in kwargs else args
        if not args:
            raise TypeError(f"{cls.__name__} needs the model to adapt, after the archive")
        return functools.partial(load, args[0], folder, *args[1:], **kwargs)
    return functools.partial(load, folder, *args, **kwargs)
