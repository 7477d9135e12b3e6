"""What a library gets when it opens a stand-in."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from .. import _native
from .._reader import Entry, TensorSlice, safe_open
from .._tensors import Tensor, allocator
from .folder import Folder
from .recipes import SharedBuffer
from .stored import deferred


class Serving:
    """The state of one loading. With a `buffer`, the weights are to stay compressed."""

    def __init__(self, folder: Folder, buffer: SharedBuffer | None) -> None:
        self.folder, self.buffer = folder, buffer
        # By file, until the loading is over.
        self.fetching: dict[str, _native.Prefetch | None] | None = {}


class ServedFile(safe_open):
    """One file of the archive. Its float tensors are decoded once their type and place are known."""

    def __init__(
        self, serving: Serving, path: Path, framework: str, device: Any = "cpu", **_how: Any
    ) -> None:
        entries = serving.folder.tensors[path]
        self._serving, self._file = serving, entries[0].file
        self._archive, self._allocate = serving.folder.archive._open(), allocator(framework)
        self._device = None if device is None or str(device) == "cpu" else device
        self._entries = {entry.name: entry for entry in entries}
        self._is_diffusers = path.name.startswith("diffusion_pytorch_model")

    def __exit__(self, *_exception: object) -> None:
        """It stays open, since its tensors are decoded later."""

    def metadata(self) -> dict[str, str] | None:
        return self._open().metadata(self._file)

    def get_tensors(self) -> dict[str, Tensor]:
        # diffusers reads a whole file before it converts or places any of it.
        return self.state_dict() if self._is_diffusers else super().get_tensors()

    def get_slice(self, name: str) -> TensorSlice:
        return _Slice(self, self._entries[name])

    def state_dict(self, on_meta: bool = False) -> dict[str, Tensor]:
        """Return all its tensors, with the floats still to be decoded."""
        tensors = {name: self._deferred(entry) for name, entry in self._entries.items()}
        if on_meta:
            return {
                name: torch.empty(each.shape, dtype=each.dtype, device="meta")
                for name, each in tensors.items()
            }
        return tensors

    def _deferred(self, entry: Entry) -> Tensor:
        stored: torch.Tensor | None = None
        if self._allocate is allocator("pt") and self._device is None:
            stored = deferred(self, entry, self._serving.buffer)
        return self._read([entry])[0] if stored is None else stored

    def _fill(self, entry: Entry, spans: Sequence[tuple[range, Tensor]]) -> None:
        self._fetch_ahead()
        super()._fill(entry, spans)

    def _fetch_ahead(self) -> None:
        """Have a remote file fetched in large ranges, though its tensors are asked for singly."""
        fetching, file = self._serving.fetching, self._file
        if fetching is not None and file not in fetching:
            fetching[file] = None
            names = (
                self._entries if self._is_diffusers else sorted(self._entries, key=_natural_order)
            )
            fetching[file] = self._open().prefetch([(file, name) for name in names])


class _Slice(TensorSlice):
    _archive: ServedFile

    def __getitem__(self, index: Any) -> Tensor:
        if index is not Ellipsis:
            return super().__getitem__(index)
        self._archive._fetch_ahead()
        return self._archive._deferred(self._entry)


def _natural_order(name: str) -> list[str]:
    """The order in which transformers reads, with layer 2 before layer 10."""
    return [piece.zfill(20) if piece.isdigit() else piece for piece in re.split(r"(\d+)", name)]
