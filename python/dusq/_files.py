"""Calls that write files."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import _native
from ._options import StrPath, arguments, parse
from ._tensors import Tensor, describe

Report = dict[str, Any]


def compress(src: StrPath, dst: StrPath | None = None, **options: Any) -> Report:
    """Compress a checkpoint or a model folder, as `dusq compress` does.

    Returns the report that `--json` prints. `dst` defaults to `NAME.dusq` beside `src`.
    """
    report: Report = json.loads(_native.compress(src, dst, parse(options)))
    return report


def decompress(src: StrPath, dst: StrPath | None = None, **options: Any) -> Path:
    """Restore an archive, as `dusq decompress` does, and return the path written."""
    return _native.decompress(src, dst, arguments(options))


def save_file(
    tensors: Mapping[str, Tensor],
    filename: StrPath,
    metadata: Mapping[str, str] | None = None,
    **options: Any,
) -> Report:
    """Compress NumPy arrays or torch tensors into an archive, and return the report.

    Like `safetensors`' own, it replaces the file, unless `force=False`.
    """
    described = [(name, *describe(tensor)) for name, tensor in tensors.items()]
    notes = None if metadata is None else dict(metadata)
    options = {"force": True, **options}
    report: Report = json.loads(_native.save(described, filename, notes, parse(options)))
    return report
