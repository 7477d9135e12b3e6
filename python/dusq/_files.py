"""Calls on whole checkpoints."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import _native
from ._options import Base, StrPath, bases
from ._sources import Source, StorageOptions, is_local, locate, name_of
from ._tensors import Described, Tensor, describe_all

Report = dict[str, Any]


def compress(src: StrPath, dst: StrPath | None = None, **options: Any) -> Report:
    """Compress a checkpoint or a model folder, as `dusq compress` does.

    Returns the report that `--json` prints. `dst` defaults to `NAME.dusq` beside `src`.
    """
    report: Report = json.loads(_native.compress(src, dst, options))
    return report


def decompress(
    src: Source,
    dst: StrPath | None = None,
    *,
    storage_options: StorageOptions = None,
    **options: Any,
) -> Path:
    """Restore an archive, as `dusq decompress` does, and return the path written.

    `src` is anything that `safe_open` takes. Unless it is a local path, `dst` is needed.
    """
    if dst is None and not is_local(src):
        raise _native.OptionError(f"{name_of(src)!r} is no local path, so `dst` is needed")
    source = locate(src, storage_options)
    if isinstance(source, str):
        return _native.decompress(source, dst, options)
    assert dst is not None
    return _native.restore(source, dst, options)


def detach(path: StrPath, *, base: Base = None, threads: int | None = None) -> Report:
    """Make a delta stand alone, as `dusq detach` does. The deltas made on it still restore."""
    report: Report = json.loads(_native.detach(path, bases(base), threads))
    return report


def save_file(
    tensors: Mapping[str, Tensor],
    filename: StrPath,
    metadata: Mapping[str, str] | None = None,
    **options: Any,
) -> Report:
    """Compress NumPy arrays or torch tensors into an archive, and return the report.

    Like `safetensors`' own, it replaces the file, unless `force=False`. `base` may be a path, or
    tensors as these are.
    """
    options = {"force": True, **options}
    report: Report = json.loads(
        _native.save_file(*_described(tensors, metadata, options), filename, options)
    )
    return report


def save(
    tensors: Mapping[str, Tensor], metadata: Mapping[str, str] | None = None, **options: Any
) -> bytes:
    """Return the bytes that `save_file` would write."""
    return _native.save(*_described(tensors, metadata, options), options)


def _described(
    tensors: Mapping[str, Tensor], metadata: Mapping[str, str] | None, options: dict[str, Any]
) -> tuple[list[Described], dict[str, str] | None, list[Described] | None]:
    """Return the tensors, the metadata and a base in memory, which is taken out of `options`."""
    base = describe_all(options.pop("base")) if isinstance(options.get("base"), Mapping) else None
    return describe_all(tensors), None if metadata is None else dict(metadata), base
