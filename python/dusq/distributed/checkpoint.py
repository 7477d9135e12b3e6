"""Storage for `torch.distributed.checkpoint`, in which each rank compresses its own shards.

A checkpoint is PyTorch's `.metadata` and, for each rank, an ordinary archive. Its tensors have the
keys of the flattened state, which is how dusq tells weights from moments. The metadata gives the
archive's file name for each shard.
"""

import contextlib
import io
import os
import uuid
import warnings
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch.distributed.checkpoint.filesystem import FileSystemReader, FileSystemWriter
from torch.distributed.checkpoint.metadata import Metadata
from torch.distributed.checkpoint.planner import (
    LoadItemType,
    LoadPlan,
    LoadPlanner,
    ReadItem,
    SavePlan,
    SavePlanner,
    WriteItem,
)
from torch.distributed.checkpoint.storage import WriteResult
from torch.futures import Future

from .._files import save_file
from .._native import DeltaError, DusqWarning, InputError, OptionError
from .._options import StrPath
from .._reader import safe_open

_T = TypeVar("_T")
# The key, in an archive's metadata, of its base's path from the archive's folder.
_BASE = "base"


class StorageWriter(FileSystemWriter):
    """For `storage_writer=` of `dcp.save` and `dcp.async_save`. It takes `save_file`'s options.

    `base` is the folder of an earlier checkpoint, which loading this one will then need.
    """

    def __init__(
        self,
        path: StrPath,
        *,
        base: StrPath | None = None,
        overwrite: bool = True,
        cache_staged_state_dict: bool = False,
        **options: Any,
    ) -> None:
        # A rank may hold mostly tensors that stay exact, and would have to ruin the others.
        for name in ("bits", "size", "dry_run"):
            if options.get(name):
                raise OptionError(f"`{name}` is for a whole model, not a rank's share: use `sqnr`")
        super().__init__(
            _local(path), overwrite=overwrite, cache_staged_state_dict=cache_staged_state_dict
        )
        self._base, self._options = base, options

    def write_data(self, plan: SavePlan, planner: SavePlanner) -> Future[list[WriteResult]]:
        results = []
        earlier = self._earlier_archives()
        for number, items in enumerate(_with_distinct_keys(plan.items)):
            # A new name leaves the folder's last checkpoint whole until the metadata is replaced.
            name = f"{plan.storage_data.prefix}{number}.{uuid.uuid4().hex[:8]}.dusq"
            tensors = {item.index.fqn: _tensor(planner.resolve_data(item)) for item in items}
            if len(tensors) == 1:
                # An archive's only tensor gets the codec that is asked for, even if it is a counter.
                tensors[""] = np.zeros(1, np.uint8)
            found = Counter(earlier[item.index] for item in items if item.index in earlier)
            self._save(
                tensors, self._folder() / name, max(found, key=found.__getitem__, default=None)
            )
            results += [WriteResult(i.index, tensors[i.index.fqn].nbytes, name) for i in items]
        return _done(results)

    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        super().finish(metadata, results)
        written = {result.storage_data for own in results for result in own}
        rank = "[0-9]*" if self._shares_metadata() else self.rank
        for path in self._folder().glob(f"__{rank}_[0-9]*.{'[0-9a-f]' * 8}.dusq"):
            if path.name not in written:
                path.unlink()

    def _save(self, tensors: dict[str, Any], path: Path, base: Path | None) -> None:
        """A base that is of no use to one rank is no reason to lose the checkpoint."""
        if base is not None:
            metadata = {_BASE: os.path.relpath(base, path.parent)}
            with contextlib.suppress(DeltaError):
                save_file(tensors, path, metadata, base=_chain(base), **self._options)
                return
        save_file(tensors, path, **self._options)
        if self._base is not None:
            message = f"{path} is no delta: {os.fspath(self._base)!r} has no shards like its own"
            warnings.warn(message, DusqWarning, stacklevel=1)

    def _folder(self) -> Path:
        return Path(self.path).resolve()

    def _shares_metadata(self) -> bool:
        return getattr(self, "use_collectives", True)

    def _earlier_archives(self) -> dict[Any, Path]:
        """Return the archive that holds each shard of the base."""
        if self._base is None:
            return {}
        base = Path(self._base).resolve()
        rank = None if self._shares_metadata() else self.rank
        names = StorageReader(base).read_metadata(rank=rank).storage_data
        for name in set(names.values()):
            if any(link.parent == self._folder() for link in _chain(base / name)):
                raise DeltaError(f"the checkpoint would replace its own base, in {self.path}")
        return {index: base / name for index, name in names.items()}


class StorageReader(FileSystemReader):
    """For `storage_reader=` of `dcp.load`, on any number of ranks. Each decodes only its rows."""

    def __init__(self, path: StrPath, *, threads: int | None = None) -> None:
        super().__init__(_local(path))
        self._threads = threads

    def read_metadata(self, *args: Any, **kwargs: Any) -> Metadata:
        metadata = super().read_metadata(*args, **kwargs)
        if not all(isinstance(name, str) for name in metadata.storage_data.values()):
            raise InputError(f"dusq did not write {self.path}: load it with PyTorch's own reader")
        return metadata

    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> Future[None]:
        by_archive = defaultdict(list)
        for item in plan.items:
            by_archive[self.storage_data[item.storage_index]].append(item)
        for name, items in by_archive.items():
            path, *bases = _chain(Path(self.path, name))
            with safe_open(path, "pt", base=bases, threads=self._threads) as archive:
                for item in items:
                    _read(archive, item, planner)
        return _done(None)


def _read(archive: safe_open, item: ReadItem, planner: LoadPlanner) -> None:
    key = item.storage_index.fqn
    if item.type == LoadItemType.BYTE_IO:
        planner.load_bytes(item, io.BytesIO(archive.get_tensor(key).numpy().tobytes()))
        return
    spans = [range(at, at + n) for at, n in zip(item.storage_offsets, item.lengths, strict=True)]
    entry, target = archive._entries[key], planner.resolve_tensor(item).detach()
    if spans and list(item.lengths[1:]) == entry.shape[1:]:
        archive._fill(entry, [(spans[0], target)])
    else:
        target.copy_(archive.get_slice(key)[tuple(slice(s.start, s.stop) for s in spans)])
    planner.commit_tensor(item, target)


def _chain(archive: Path) -> list[Path]:
    """Return an archive's path, its base's, and so on."""
    chain = [archive.resolve()]
    while base := (safe_open(chain[-1]).metadata() or {}).get(_BASE):
        path = (chain[-1].parent / base).resolve()
        if not path.exists() or path in chain:
            raise DeltaError(f"{chain[-1]} is a delta on {path}, which is gone or was replaced")
        chain.append(path)
    return chain


def _with_distinct_keys(items: list[WriteItem]) -> list[list[WriteItem]]:
    """A rank may hold several shards of one tensor, and an archive has each name once."""
    groups, seen = defaultdict(list), Counter[str]()
    for item in items:
        groups[seen[item.index.fqn]].append(item)
        seen[item.index.fqn] += 1
    return list(groups.values())


def _tensor(data: torch.Tensor | io.BytesIO) -> Any:
    return np.frombuffer(data.getvalue(), np.uint8) if isinstance(data, io.BytesIO) else data


def _local(path: StrPath) -> StrPath:
    if "://" in os.fspath(path):
        raise OptionError("a checkpoint's path is a folder that all ranks share, not a URL")
    return path


def _done(result: _T) -> Future[_T]:
    future = Future[_T]()
    future.set_result(result)
    return future
