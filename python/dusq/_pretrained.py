"""Loading `transformers` models straight from an archive."""

import copy
import json
import os
import posixpath
import tempfile
from pathlib import Path
from typing import Any

from . import _native
from ._options import Base, StrPath
from ._reader import safe_open
from ._tensors import Tensor

# Tokenizers are well below this, and an optimizer's state is not worth extracting.
_LARGEST_SIDE_FILE = 100 << 20


def from_pretrained(
    cls: Any,
    path: StrPath,
    *model_args: Any,
    base: Base = None,
    threads: int | None = None,
    **kwargs: Any,
) -> Any:
    """Do what `cls.from_pretrained` would on the restored folder, with no weights on disk.

    `cls` is a `transformers` model class, automatic or not, or a class that needs no weights,
    such as a tokenizer. Further arguments go to `cls.from_pretrained`.
    """
    is_model = hasattr(cls, "state_dict")
    is_automatic = hasattr(cls, "from_config") and not is_model
    if is_model and not hasattr(cls, "config_class"):
        raise TypeError(
            f"{cls.__name__} is no transformers model: use dusq.decompress or load_file"
        )
    with (
        safe_open(path, "pt", base=base, threads=threads) as archive,
        tempfile.TemporaryDirectory(prefix="dusq-") as scratch,
    ):
        subfolder = kwargs.pop("subfolder", "")
        folder = Path(scratch, subfolder)
        for name, content in archive._open().side_files(_LARGEST_SIDE_FILE):
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_bytes(content)
        if not is_model and not is_automatic:
            return cls.from_pretrained(folder, *model_args, **kwargs)

        model_class, config, kwargs = _configure(cls, folder, path, kwargs)
        weights = _weights(archive, folder, subfolder, kwargs.pop("variant", None))
        config.name_or_path = os.fspath(path)
        loaded = model_class.from_pretrained(
            None, *model_args, config=config, state_dict=weights, **kwargs
        )
    model = loaded[0] if kwargs.get("output_loading_info") else loaded
    model.name_or_path = model.config.name_or_path = os.fspath(path)
    return loaded


def _configure(
    cls: Any, folder: Path, path: StrPath, kwargs: dict[str, Any]
) -> tuple[Any, Any, dict[str, Any]]:
    """Return the model's own class, its configuration, and the arguments left for loading."""
    import torch
    import transformers

    kwargs = dict(kwargs)
    trust = {"trust_remote_code": kwargs.pop("trust_remote_code", False)}
    # These concern the loading, and the configuration would swallow them.
    names = ("dtype", "torch_dtype", "quantization_config")
    loading = {name: kwargs.pop(name) for name in names if name in kwargs}
    config = kwargs.pop("config", None)
    if config is None:
        if not (folder / "config.json").exists():
            raise _native.InputError(
                f"{os.fspath(path)!r} holds no config.json: compress the model's whole folder, "
                "or pass config= or subfolder="
            )
        config_class = getattr(cls, "config_class", transformers.AutoConfig)
        if config_class is not transformers.AutoConfig:
            trust = {}
        config, kwargs = config_class.from_pretrained(
            folder, return_unused_kwargs=True, **trust, **kwargs
        )
    if not hasattr(cls, "config_class"):
        with torch.device("meta"):
            cls = type(cls.from_config(copy.deepcopy(config), **trust))
        if cls.config_class is config.sub_configs.get("text_config", False):
            config = config.get_text_config()
    if (folder / "generation_config.json").exists() and "generation_config" not in kwargs:
        kwargs["generation_config"] = transformers.GenerationConfig.from_pretrained(folder)
    return cls, copy.deepcopy(config), kwargs | loading


def _weights(
    archive: safe_open, folder: Path, subfolder: str, variant: str | None
) -> dict[str, Tensor]:
    """Decode the files that `transformers` would pick from the folder."""
    infix = f".{variant}" if variant else ""
    for stem, extension in (("model", "safetensors"), ("pytorch_model", "bin")):
        index = folder / f"{stem}.{extension}.index{infix}.json"
        choices = [{f"{stem}{infix}.{extension}"}]
        if index.exists():
            choices.append(set(json.loads(index.read_bytes())["weight_map"].values()))
        for files in choices:
            paths = {posixpath.normpath(posixpath.join(subfolder, file)) for file in files}
            if entries := [entry for entry in archive._entries.values() if entry.file in paths]:
                names = (entry.name for entry in entries)
                return dict(zip(names, archive._read(entries), strict=True))
    if len({entry.file for entry in archive._entries.values()}) == 1 and not variant:
        return archive.get_tensors()
    raise _native.InputError(f"the archive holds no model{infix}.safetensors in {subfolder!r}")
