"""A temporary folder that looks like the restored one, while its weights stay in the archive."""

import contextlib
import ctypes
import os
import sys
import threading
from pathlib import Path

from .._reader import Entry, safe_open

# No loader can take this for weights, so one that gets past `redirect` fails.
_STAND_IN = b"dusq left these weights in the archive: load them after dusq.decompress\n"
# Other frameworks' weights, which are restored only if they are asked for.
_OTHER_WEIGHTS = {".gguf", ".onnx", ".onnx_data", ".h5", ".msgpack", ".ot", ".tflite"}
_PYTORCH = {".bin", ".pt", ".pth", ".ckpt"}
# Smaller files of those kinds hold settings, which a loader may open in any way.
_SMALL = 1 << 16
_LONE_FILE = "model.safetensors"


class WholeArchive(safe_open):
    """An archive whose files can be restored, so it is no harm if some hide their tensors."""

    _needs_all_tensors = False


class Folder:
    """An archive's files at `root`, with a stand-in for each file of weights.

    With `in_memory`, a file that has to be restored is not written to disk, where Linux allows.
    """

    def __init__(self, archive: safe_open, root: Path, in_memory: bool) -> None:
        self.archive, self.path = archive, root
        # The archive's name for each stand-in's file, and its tensors if the archive lists them all.
        self._names: dict[Path, str] = {}
        self.tensors: dict[Path, list[Entry]] = {}
        self._in_memory = in_memory and sys.platform == "linux"
        self._restored: dict[Path, int | None] = {}
        self._lock = threading.Lock()

        root.mkdir()
        native, by_file = archive._open(), dict[str, list[Entry]]()
        for entry in map(Entry._make, native.entries(aside=True)):
            by_file.setdefault(entry.file, []).append(entry)
        written = []
        hidden = set(native.opaque_files())
        for file, size in native.files():
            name, suffix = file.as_posix(), file.suffix.lower()
            # A lone file of tensors is offered under the name that the libraries look for.
            is_lone = (
                not native.is_folder() and not hidden and name in by_file and suffix != ".gguf"
            )
            path = self.path / (_LONE_FILE if is_lone else name)
            path.parent.mkdir(parents=True, exist_ok=True)
            is_weights = suffix in _OTHER_WEIGHTS or (suffix in _PYTORCH and name in by_file)
            is_listed = name in by_file and file not in hidden
            is_served = is_listed and path.suffix == ".safetensors"
            if not is_served and (not is_weights or (size or 0) <= _SMALL):
                written.append((name, path))
                continue
            if is_listed:
                self.tensors[path] = by_file[name]
            self._names[path] = name
            path.write_bytes(_STAND_IN)
        native.write_files(written)

    def stands_in(self, path: Path) -> bool:
        """Whether that is a stand-in, which PEFT, for one, may have overwritten."""
        return path in self._names and path.exists() and path.stat().st_size == len(_STAND_IN)

    def restore(self, path: Path) -> None:
        """Put the real file in the place of a stand-in, until `release`."""
        with self._lock:
            if not self.stands_in(path):
                return
            self._restored[path] = descriptor = _memory_file() if self._in_memory else None
            if descriptor is not None:
                path.unlink()
                path.symlink_to(f"/proc/self/fd/{descriptor}")
            self.archive._open().write_files([(self._names[path], path)])

    def release(self) -> None:
        """Put the stand-ins back. Tensors that map a restored file keep its memory."""
        while self._restored:
            path, descriptor = self._restored.popitem()
            if descriptor is not None:
                os.close(descriptor)
            # Windows does not delete a mapped file.
            with contextlib.suppress(PermissionError):
                path.unlink()
                path.write_bytes(_STAND_IN)


def _memory_file() -> int | None:
    """`os.memfd_create`, which conda's builds of Python lack."""
    close_on_exec = 1
    descriptor: int = ctypes.CDLL(None).memfd_create(b"dusq", close_on_exec)
    return descriptor if descriptor >= 0 else None
