"""Where an archive is: a path, bytes, a file object, a URL or a name on the Hugging Face Hub."""

import contextlib
import io
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Protocol

from . import _hub

if TYPE_CHECKING:
    from concurrent.futures import Future

StorageOptions = Mapping[str, Any] | None

_SIGNATURE_BYTES = 8
# A reply that breaks off is asked for again.
_ATTEMPTS = 3
# aiohttp's default limits a whole request, which a large tensor on a slow line would exceed.
_SILENCE_SECONDS = 60
# The keys under which fsspec's file systems tell one version of a file from another.
_VERSION_KEYS = ("size", "ETag", "etag", "Last-Modified", "mtime", "generation", "blob_id")


class Ranges(Protocol):
    """Bytes that any thread can read at an offset. The extension decides what to read, and when."""

    size: int

    def read(self, start: int, length: int) -> list[bytes]:
        """Return exactly `length` bytes, in the pieces in which they came."""

    def check_unchanged(self) -> None:
        """Raise if the file was replaced, which would explain a checksum that fails."""


Source = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Ranges


def is_local(source: Source) -> bool:
    """Whether it is a path on this machine."""
    if isinstance(source, str):
        return not _hub.is_name(source) and ("://" not in source or os.path.lexists(source))
    # Some of fsspec's file objects pass for paths.
    return isinstance(source, os.PathLike) and not hasattr(source, "read")


def locate(source: Source, storage_options: StorageOptions = None) -> str | bytes | Ranges:
    """Return a local path, the archive's bytes, or a way to read them."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, _File | _Url):
        return source
    if is_local(source):
        return os.fsdecode(source)  # type: ignore[arg-type]
    if isinstance(source, str) and _hub.is_name(source):
        return _hub.download(source, storage_options or {})
    if isinstance(source, str):
        return _open_url(source, dict(storage_options or {}))
    if not hasattr(source, "read"):
        raise TypeError(
            f"an archive is a path, a URL, bytes or a file, not {type(source).__name__}"
        )
    file: Any = source
    if isinstance(file, io.TextIOBase):
        raise TypeError('the archive is open as text: open it with the mode "rb"')
    return _File(file) if getattr(file, "seekable", bool)() else bytes(file.read())


def locate_nearby(source: Source, storage_options: StorageOptions = None) -> str | bytes:
    """Return a local path, or else all of the archive's bytes."""
    found = locate(source, storage_options)
    return found if isinstance(found, str | bytes) else b"".join(found.read(0, found.size))


def read_whole(source: Source, storage_options: StorageOptions = None) -> bytes:
    """Return all of an archive's bytes."""
    found = locate_nearby(source, storage_options)
    return Path(found).read_bytes() if isinstance(found, str) else found


def name_of(source: Source) -> str:
    """Return what to call it in a message or a configuration."""
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    if not isinstance(name, str | os.PathLike):
        return "the archive"
    # A signed URL has its secret in the query.
    return os.fsdecode(name).partition("?")[0] if "://" in str(name) else os.fsdecode(name)


class _File:
    """A file object, from its position to its end. It is left at that position."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock, self._start = file, threading.Lock(), file.tell()
        file.seek(0, os.SEEK_END)
        self.size = file.tell() - self._start
        file.seek(self._start)

    def read(self, start: int, length: int) -> list[bytes]:
        pieces = []
        with self._lock:
            self._file.seek(self._start + start)
            # An unbuffered file may give less than it is asked for.
            while length and (piece := self._file.read(length)):
                pieces.append(piece)
                length -= len(piece)
            self._file.seek(self._start)
        if length:
            raise OSError("the archive's file became shorter while it was read")
        return pieces

    def check_unchanged(self) -> None:
        pass


def _open_url(url: str, options: dict[str, Any]) -> str | Ranges:
    is_http = url.startswith(("http://", "https://"))
    try:
        import fsspec

        if is_http:
            import aiohttp

            timeout = aiohttp.ClientTimeout(
                sock_connect=_SILENCE_SECONDS, sock_read=_SILENCE_SECONDS
            )
            options["client_kwargs"] = {"timeout": timeout, **options.get("client_kwargs", {})}
    except ImportError as error:
        raise ImportError(f"reading a URL needs {error.name}: pip install fsspec aiohttp") from None
    system, path = fsspec.url_to_fs(url, **options)
    if getattr(system, "local_file", False):
        # Opening it is what has a cache, such as `simplecache::`, fetch its copy.
        with system.open(path) as file:
            return str(file.name)
    return (_Http if is_http else _Url)(url, system, path)


class _Url:
    """A file of an fsspec file system."""

    size: int

    def __init__(self, url: str, system: Any, path: str) -> None:
        self._name, self._system, self._path = name_of(url), system, path
        # The file's first bytes. From a server that ignores ranges, that is all of them.
        self._held = b""
        self._open()
        if self._version["size"] is None:
            if len(self._held) <= _SIGNATURE_BYTES:
                self._held = b"".join(self._request(None))
            self.size = len(self._held)

    def _open(self) -> None:
        self._version = self._find_version()
        self.size = self._version["size"]

    def read(self, start: int, length: int) -> list[bytes]:
        if start + length > len(self._held):
            pieces = self._request(range(start, start + length))
            if sum(map(len, pieces)) == length:
                return pieces
            self._held = b"".join(pieces)
        return [self._held[start : start + length]]

    def _request(self, wanted: range | None) -> list[bytes]:
        """Return a range, or else the whole file."""
        for _ in range(_ATTEMPTS):
            try:
                pieces = self._get(wanted)
            except (FileNotFoundError, PermissionError):
                raise
            except Exception as error:  # noqa: BLE001 - each file system has its own
                failure = error
                continue
            length = sum(map(len, pieces))
            if wanted is None or length in (len(wanted), self.size):
                return pieces
            failure = OSError(f"{length} bytes came where {len(wanted)} were asked for")
        raise OSError(f"cannot read {self._name!r}: {_reason(failure)}") from failure

    def _get(self, wanted: range | None) -> list[bytes]:
        from fsspec import AbstractFileSystem

        cat_file = self._system.cat_file
        options: dict[str, Any] = {"start": wanted.start, "end": wanted.stop} if wanted else {}
        # The inherited `cat_file` opens a file, which by default reads megabytes ahead.
        if getattr(cat_file, "__func__", None) is AbstractFileSystem.cat_file:
            options["cache_type"] = "none"
        return [cat_file(self._path, **options)]

    def check_unchanged(self) -> None:
        try:
            version = self._find_version()
        except OSError:
            return
        if version != self._version:
            raise OSError(f"{self._name!r} was replaced while it was read: open it again")

    def _find_version(self) -> dict[str, Any]:
        self._system.invalidate_cache(self._path)
        try:
            info = self._system.info(self._path)
        except FileNotFoundError as error:
            # Over HTTP, fsspec says this of every failure.
            cause = error.__cause__
            if cause is None or isinstance(cause, FileNotFoundError):
                raise
            kind = FileNotFoundError if getattr(cause, "status", None) == 404 else OSError
            raise kind(f"cannot open {self._name!r}: {_reason(cause)}") from cause
        if info["type"] == "directory":
            raise IsADirectoryError(f"{self._name!r} is a folder: name the archive in it")
        return {key: info.get(key) for key in _VERSION_KEYS}


class _Http(_Url):
    """The same over HTTP, with a round trip and a copy fewer."""

    def _open(self) -> None:
        # The signature's place does not depend on the size, so both are asked for at once.
        signature = self._begin(range(_SIGNATURE_BYTES))
        try:
            super()._open()
            with contextlib.suppress(Exception):  # `read` asks again
                self._held = b"".join(signature.result())
        finally:
            signature.cancel()

    def _get(self, wanted: range | None) -> list[bytes]:
        return self._begin(wanted).result()

    def _begin(self, wanted: range | None) -> "Future[list[bytes]]":
        import asyncio

        headers = dict(self._system.kwargs.get("headers") or {})
        if wanted:
            headers["Range"] = f"bytes={wanted.start}-{wanted.stop - 1}"

        # `cat_file` would join the pieces, on the one thread that serves all connections.
        async def get() -> list[bytes]:
            file = _Pieces()
            await self._system._get_file(self._path, file, headers=headers)
            return file.pieces

        return asyncio.run_coroutine_threadsafe(get(), self._system.loop)


class _Pieces(io.RawIOBase):
    """A file that keeps what is written to it, uncopied."""

    def __init__(self) -> None:
        self.pieces: list[bytes] = []

    def write(self, piece: Any) -> int:
        self.pieces.append(piece)
        return len(piece)


def _reason(error: BaseException) -> str:
    if hasattr(error, "status") and hasattr(error, "message"):
        return f"{error.status} {error.message}"
    return str(error) or type(error).__name__
