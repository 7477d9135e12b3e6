"""Reading tensors from an archive, as the `safetensors` package reads them from its files."""

import contextlib
import copy
import math
import operator
import posixpath
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _native
from ._options import Base, bases
from ._sources import Source, StorageOptions, locate, read_whole
from ._tensors import Slabs, Tensor, allocator, can_take, describe, is_device, reverse_axes
from ._updates import empty, patch

if TYPE_CHECKING:
    from typing_extensions import Self

# In values. Up to this, a slab of memory would be mostly waste.
_SMALL_MODEL = 1 << 20


class Entry(NamedTuple):
    file: str
    name: str
    dtype: str
    # As stored, which for a NumPy array in Fortran order is as its transpose.
    shape: list[int]
    transposed: bool


def _by_key(entries: list[Entry]) -> dict[str, Entry]:
    """Names get their subfolder in front, or their file if that does not tell them apart."""
    keys = [f"{posixpath.dirname(e.file)}/{e.name}" if "/" in e.file else e.name for e in entries]
    counts = Counter(keys)
    return {
        key if counts[key] == 1 else f"{entry.file}/{entry.name}": entry
        for key, entry in zip(keys, entries, strict=True)
    }


class safe_open:
    """An open archive, whose tensors are decoded as they are asked for. Threads can share it.

    `framework` is "np" or "pt", `device` is where torch tensors go, and `base` is a delta's base.
    In place of a path, `filename` may be an archive's bytes, a file object, an fsspec URL or a name
    on the Hugging Face Hub. `storage_options` go to fsspec or to `hf_hub_download`.
    """

    _needs_all_tensors = True

    def __init__(
        self,
        filename: Source,
        framework: str = "np",
        device: Any = "cpu",
        *,
        base: Base = None,
        threads: int | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        self._allocate = allocator(framework)
        self._device = None if device == "cpu" else device
        if self._device is not None and self._allocate is allocator("np"):
            raise ValueError(f'NumPy arrays cannot be on the device {device!r}: use framework="pt"')
        source = locate(filename, storage_options)
        self._archive: _native.Archive | None = _native.Archive(source, bases(base), threads)
        if self._needs_all_tensors and (opaque := self._archive.opaque_files()):
            raise _native.InputError(
                f"{str(opaque[0])!r} is kept as plain bytes: decompress the archive to read it"
            )
        self._entries = _by_key(list(map(Entry._make, self._archive.entries())))

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_exception: object) -> None:
        self._archive = None

    def keys(self) -> list[str]:
        """Return the tensors' names, sorted."""
        return sorted(self._entries)

    def offset_keys(self) -> list[str]:
        """Return the tensors' names, in the order of their files."""
        return list(self._entries)

    def metadata(self) -> dict[str, str] | None:
        """Return the `__metadata__` of the safetensors files."""
        return self._open().metadata()

    def get_tensor(self, name: str) -> Tensor:
        """Decode one tensor."""
        return self._read([self._entries[name]])[0]

    def get_tensors(self) -> dict[str, Tensor]:
        """Decode all tensors, in parallel."""
        return dict(zip(self._entries, self._read(list(self._entries.values())), strict=True))

    def get_slice(self, name: str) -> "TensorSlice":
        """Return an object whose indexing decodes only the rows that it needs."""
        return TensorSlice(self, self._entries[name])

    def _open(self) -> _native.Archive:
        if self._archive is None:
            raise ValueError("the archive is closed")
        return self._archive

    def _read(self, entries: Sequence[Entry], rows: range | None = None) -> list[Tensor]:
        tensors, requests = [], []
        is_large = sum(math.prod(entry.shape) for entry in entries) > _SMALL_MODEL
        slabs = Slabs() if len(entries) > 1 and is_large else None
        for file, name, dtype, shape, transposed in entries:
            start, stop = (0, shape[0] if shape else 1) if rows is None else (rows.start, rows.stop)
            tensor, dtype, memory = self._allocate(
                dtype, shape if rows is None else [len(rows), *shape[1:]], slabs
            )
            requests.append((file, name, start, stop, dtype, memory))
            tensors.append(reverse_axes(tensor) if transposed else tensor)
        self._open().read(requests)
        return tensors if self._device is None else [tensor.to(self._device) for tensor in tensors]

    def _fill(self, entry: Entry, spans: Sequence[tuple[range, Tensor]]) -> None:
        """Do what `copy_` would with these rows and torch tensors, in place where possible."""
        if all(can_take(out, entry.dtype) for _, out in spans):
            places = [(rows, describe(out)) for rows, out in spans]
            # The extension refuses a value that torch would convert to infinity.
            with contextlib.suppress(OverflowError):
                return self._open().read(
                    [(*entry[:2], rows.start, rows.stop, to[0], to[2]) for rows, to in places]
                )
        for rows, out in spans:
            out.copy_(self._read([entry], rows)[0].view(out.shape))


class TensorSlice:
    """A tensor that has not been decoded. It takes any index that its framework does."""

    def __init__(self, archive: safe_open, entry: Entry) -> None:
        # A copy, which stays usable after the `with` block, as safetensors' slices do.
        self._archive = copy.copy(archive)
        self._entry = entry

    def get_shape(self) -> list[int]:
        """Return the whole tensor's shape."""
        return self._entry.shape[:: -1 if self._entry.transposed else 1]

    def get_dtype(self) -> str:
        """Return its type as safetensors names it, such as "BF16"."""
        return self._entry.dtype

    def __getitem__(self, index: Any) -> Tensor:
        first, *rest = index if isinstance(index, tuple) and index else (index,)
        entry = self._entry
        has_rows = entry.shape and not entry.transposed and entry.dtype != "F4"
        if not has_rows or not isinstance(first, slice | int | np.integer) or type(first) is bool:
            return self._archive._read([entry])[0][index]

        rows = range(entry.shape[0])[first if isinstance(first, slice) else operator.index(first)]
        within: int | slice
        if isinstance(rows, int):
            span, within = range(rows, rows + 1), 0
        elif rows:
            low, high = sorted((rows[0], rows[-1]))
            span, within = range(low, high + 1), slice(None, None, rows.step)
        else:
            span, within = range(0), slice(None)
        return self._archive._read([entry], span)[0][(within, *rest)]


def load_file(
    filename: Source,
    framework: Any = "np",
    device: Any = "cpu",
    *,
    base: Base | Mapping[str, Tensor] = None,
    out: Mapping[str, Tensor] | None = None,
    threads: int | None = None,
    storage_options: StorageOptions = None,
) -> dict[str, Tensor]:
    """Decode all of an archive's tensors, as NumPy arrays ("np") or torch tensors ("pt").

    As with `safetensors.torch`, `load_file(filename, "cpu")` gives torch tensors on that device.

    `base` may be tensors. With `out`, which may be `base`, those of its tensors that the archive
    names are overwritten. If the base is wrong or the archive damaged, none is.
    """
    if device == "cpu" and is_device(framework):
        framework, device = "pt", framework
    if out is None and not isinstance(base, Mapping):
        return safe_open(
            filename, framework, device, base=base, threads=threads, storage_options=storage_options
        ).get_tensors()

    data = read_whole(filename, storage_options)
    archive = safe_open(data, framework, device, threads=threads)
    entries = archive._entries
    if any(key != entry.name or entry.transposed for key, entry in entries.items()):
        raise _native.OptionError("tensors as `base` or `out` need an archive such as `save` makes")
    shapes = {key: entry.shape for key, entry in entries.items()}
    if out is not None:
        patch(data, shapes, out, base, threads)
        return {key: out[key] for key in entries}
    fresh = {key: empty(framework, entry.dtype, entry.shape) for key, entry in entries.items()}
    patch(data, shapes, fresh, base, threads)
    return fresh if device == "cpu" else {key: each.to(device) for key, each in fresh.items()}


def load(
    data: bytes,
    framework: Any = "np",
    device: Any = "cpu",
    *,
    base: Base | Mapping[str, Tensor] = None,
    out: Mapping[str, Tensor] | None = None,
    threads: int | None = None,
) -> dict[str, Tensor]:
    """As `load_file`, from an archive's bytes."""
    return load_file(data, framework, device, base=base, out=out, threads=threads)
