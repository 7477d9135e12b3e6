import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias, final

from ._sources import Ranges
from ._tensors import Allocate, Bytes, Described

__all__ = [
    "Archive",
    "ArchiveError",
    "DeltaError",
    "DusqError",
    "DusqWarning",
    "InputError",
    "OptionError",
    "Prefetch",
    "__version__",
    "compress",
    "compress_all",
    "decode",
    "decompress",
    "decompress_all",
    "encode",
    "encode_into",
    "main",
    "patch",
    "restore",
    "save",
    "save_file",
    "verify_all",
]

_Path: TypeAlias = str | os.PathLike[str]
_Options: TypeAlias = dict[str, Any]
_Tensors: TypeAlias = Sequence[Described]
_Metadata: TypeAlias = dict[str, str] | None
_Rows: TypeAlias = list[tuple[Path, Path | None, str | None, BaseException | None]]

__version__: str

class DusqError(ValueError): ...
class ArchiveError(DusqError): ...
class DeltaError(DusqError): ...
class InputError(DusqError): ...
class OptionError(DusqError): ...
class DusqWarning(UserWarning): ...

@final
class Prefetch: ...

@final
class Archive:
    def __new__(
        cls, source: _Path | bytes | Ranges, base: Sequence[_Path], threads: int | None
    ) -> Archive: ...
    def prefetch(self, tensors: Sequence[tuple[str, str]]) -> Prefetch: ...
    def entries(self, aside: bool = False) -> list[tuple[str, str, str, list[int], bool]]: ...
    def metadata(self, file: _Path | None = None) -> dict[str, str] | None: ...
    def opaque_files(self) -> list[Path]: ...
    def is_folder(self) -> bool: ...
    def files(self) -> list[tuple[Path, int | None]]: ...
    def write_files(self, wanted: Sequence[tuple[_Path, _Path]]) -> None: ...
    def read(self, requests: Sequence[tuple[str, str, int, int, str, Bytes]]) -> None: ...

def encode(
    code: str, shape: Sequence[int], values: Bytes, base: _Tensors | None, options: _Options
) -> bytes: ...
def encode_into(
    code: str,
    shape: Sequence[int],
    values: Bytes,
    base: _Tensors | None,
    options: _Options,
    out: Bytes,
) -> int | None: ...
def decode(data: Bytes, allocate: Allocate, base: Sequence[_Path], threads: int | None) -> Any: ...
def compress(src: _Path, dst: _Path | None, options: _Options) -> str: ...
def decompress(src: _Path, dst: _Path | None, keywords: _Options) -> Path: ...
def restore(source: _Path | bytes | Ranges, dst: _Path, keywords: _Options) -> Path: ...
def save(
    tensors: _Tensors, metadata: _Metadata, base: _Tensors | None, options: _Options
) -> bytes: ...
def save_file(
    tensors: _Tensors, metadata: _Metadata, base: _Tensors | None, path: _Path, options: _Options
) -> str: ...
def patch(
    data: Bytes,
    targets: Sequence[tuple[str, str, Bytes]],
    base_paths: Sequence[_Path],
    base: _Tensors | None,
    threads: int | None,
) -> None: ...
def compress_all(
    inputs: Sequence[_Path], folder: _Path | None, find_bases: bool, options: _Options
) -> _Rows: ...
def decompress_all(
    archives: Sequence[_Path], folder: _Path | None, keywords: _Options
) -> _Rows: ...
def verify_all(archives: Sequence[_Path], base: Sequence[_Path], threads: int | None) -> _Rows: ...
def main(arguments: Sequence[str]) -> int: ...
