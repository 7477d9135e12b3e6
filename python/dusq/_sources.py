"""Where an archive is: a path, bytes, a file object, a URL or a name on the Hugging Face Hub."""

import io
import os
import threading
from collections.abc import Mapping
from typing import IO, Any, Protocol

from . import _hub

StorageOptions = Mapping[str, Any] | None

# A reply that breaks off is asked for again.
_ATTEMPTS = 3
# aiohttp's default limits a whole request, which a large tensor on a slow line would exceed.
_SILENCE_SECONDS = 60
# The keys under which fsspec's file systems tell one version of a file from another.
_VERSION_KEYS = ("size", "ETag", "etag", "Last-Modified", "mtime", "generation", "blob_id")


class Ranges(Protocol):
    """Bytes that any thread can read at an offset. The extension decides what to read, and when."""

    size: int

    def read(self, start: int, length: int) -> bytes:
        """Return exactly `length` bytes."""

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


def read_whole(source: Source, storage_options: StorageOptions = None) -> bytes:
    """Return all of an archive's bytes."""
    found = locate(source, storage_options)
    if isinstance(found, str):
        with open(found, "rb") as file:
            return file.read()
    return found if isinstance(found, bytes) else found.read(0, found.size)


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

    def read(self, start: int, length: int) -> bytes:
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
        return b"".join(pieces)

    def check_unchanged(self) -> None:
        pass


def _open_url(url: str, options: dict[str, Any]) -> str | bytes | Ranges:
    try:
        import fsspec

        if url.startswith(("http://", "https://")):
            import aiohttp

            timeout = aiohttp.ClientTimeout(
                sock_connect=_SILENCE_SECONDS, sock_read=_SILENCE_SECONDS
            )
            options["client_kwargs"] = {"timeout": timeout, **options.get("client_kwargs", {})}
    except ImportError as error:
        raise ImportError(f"reading a URL needs {error.name}: pip install fsspec aiohttp") from None
    system, path = fsspec.url_to_fs(url, **options)
    if getattr(system, "local_file", False):
        return str(path)
    remote = _Url(url, system, path)
    return remote if remote.version["size"] is not None else remote.request(None, None)


class _Url:
    """A file of an fsspec file system."""

    def __init__(self, url: str, system: Any, path: str) -> None:
        from fsspec import AbstractFileSystem

        self._name, self._system, self._path = name_of(url), system, path
        # The inherited `cat_file` opens a file, which by default reads megabytes ahead.
        is_inherited = getattr(system.cat_file, "__func__", None) is AbstractFileSystem.cat_file
        self._options = {"cache_type": "none"} if is_inherited else {}
        self._whole: bytes | None = None
        self.version = self._find_version()
        self.size: int = self.version["size"]

    def read(self, start: int, length: int) -> bytes:
        if self._whole is None:
            reply = self.request(start, length)
            if len(reply) == length:
                return reply
            self._whole = reply  # the server ignores ranges
        return self._whole[start : start + length]

    def request(self, start: int | None, length: int | None) -> bytes:
        """Return a range, or else the whole file."""
        end = None if start is None or length is None else start + length
        for _ in range(_ATTEMPTS):
            try:
                reply: bytes = self._system.cat_file(
                    self._path, start=start, end=end, **self._options
                )
            except (FileNotFoundError, PermissionError):
                raise
            except Exception as error:  # noqa: BLE001 - each file system has its own
                failure = error
                continue
            if length is None or len(reply) in (length, self.size):
                return reply
            failure = OSError(f"{len(reply)} bytes came where {length} were asked for")
        raise OSError(f"cannot read {self._name!r}: {_reason(failure)}") from failure

    def check_unchanged(self) -> None:
        try:
            version = self._find_version()
        except OSError:
            return
        if version != self.version:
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


def _reason(error: BaseException) -> str:
    if hasattr(error, "status") and hasattr(error, "message"):
        return f"{error.status} {error.message}"
    return str(error) or type(error).__name__
