"""What a library gets when it opens a stand-in with `safetensors.safe_open`."""

import re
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

    def fetch_ahead(self, entries: list[Entry], by_name: bool) -> None:
        """Have a remote file fetched in large ranges, though its tensors are asked for singly."""
        fetching, file = self.fetching, entries[0].file
        if fetching is not None and file not in fetching:
            fetching[file] = None
            names = [entry.name for entry in entries]
            names = sorted(names, key=_natural_order) if by_name else names
            fetching[file] = self.folder.archive._open().prefetch([(file, name) for name in names])


class ServedFile(safe_open):
    """One file of the archive. Its float tensors are decoded once their type and place are known."""

    def __init__(
        self, serving: Serving, path: Path, framework: str, device: Any = "cpu", **_how: Any
    ) -> None:
        self._serving, self._all = serving, serving.folder.tensors[path]
        self._archive, self._allocate = serving.folder.archive._open(), allocator(framework)
        self._device = None if device is None or str(device) == "cpu" else device
        self._entries = {entry.name: entry for entry in self._all}

    def metadata(self) -> dict[str, str] | None:
        return self._open().metadata(self._all[0].file)

    def get_tensors(self) -> dict[str, Tensor]:
        # diffusers reads a whole file before it converts or places any of it.
        if "diffusion_pytorch_model" not in self._all[0].file:
            return super().get_tensors()
        self._serving.fetch_ahead(self._all, by_name=False)
        return {entry.name: self._deferred(entry) for entry in self._all}

    def get_slice(self, name: str) -> TensorSlice:
        return _Slice(self, self._entries[name])

    def _deferred(self, entry: Entry) -> Tensor:
        stored: torch.Tensor | None = None
        if self._allocate is allocator("pt") and self._device is None:
            stored = deferred(self._serving.folder.archive, entry, self._serving.buffer)
        return self._read([entry])[0] if stored is None else stored


class _Slice(TensorSlice):
    _archive: ServedFile

    def __getitem__(self, index: Any) -> Tensor:
        if index is not Ellipsis:
            return super().__getitem__(index)
        self._archive._serving.fetch_ahead(self._archive._all, by_name=True)
        return self._archive._deferred(self._entry)


def _natural_order(name: str) -> list[str]:
    """The order in which transformers reads, with layer 2 before layer 10."""
    return [piece.zfill(20) if piece.isdigit() else piece for piece in re.split(r"(\d+)", name)]
