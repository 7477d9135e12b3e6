"""Writing an archive over tensors in memory, which may be its own base."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from . import _native
from ._options import Base, bases
from ._tensors import (
    Bytes,
    Described,
    Tensor,
    allocator,
    describe,
    describe_all,
    is_plain,
    overwrite,
    plain_copy,
)


def patch(
    data: bytes | Bytes,
    shapes: Mapping[str, Sequence[int]],
    out: Mapping[str, Tensor],
    base: Base | Mapping[str, Tensor],
    threads: int | None,
) -> None:
    """Give `out` the archive's tensors, which have these `shapes`: all of them, or none."""
    if missing := [name for name in shapes if name not in out]:
        raise _native.OptionError(f"`out` lacks {len(missing)} tensors, such as {missing[0]!r}")
    # The tensors that are not plain, such as those on a GPU, are patched by way of a copy.
    places = {name: _place(out[name]) for name in shapes if not is_plain(out[name])}
    for name in places:
        if _repeats_memory(out[name]):
            raise _native.OptionError(f"{name!r} is expanded in `out`, so it cannot be written")
    by_place = {place: plain_copy(out[name]) for name, place in places.items()}
    copies = {name: by_place[place] for name, place in places.items()}
    targets = describe_all({name: copies.get(name, out[name]) for name in shapes})
    for name, _, shape, _ in targets:
        if shape != tuple(shapes[name]):
            raise _native.OptionError(
                f"{name!r} has the shape {shape} in `out`, not {tuple(shapes[name])}"
            )
    spans = {target[0]: _span(target[3]) for target in targets}
    # Tied tensors are patched once.
    distinct = {spans[name]: (name, code, memory) for name, code, _, memory in reversed(targets)}
    firsts = {name: distinct[span][0] for name, span in spans.items() if span[0] < span[1]}
    ties = [(first, name) for name, first in firsts.items() if first != name]
    ordered = sorted(span for span in distinct if span[0] < span[1])
    if any(before[1] > after[0] for before, after in itertools.pairwise(ordered)):
        raise _native.OptionError("tensors of `out` overlap in memory")

    in_memory, paths = None, bases(None if isinstance(base, Mapping) else base)
    if isinstance(base, Mapping) and not _is_same(base, out, spans):
        in_memory = _apart_from(describe_all(base), ordered)
    archive = np.frombuffer(data, np.uint8)
    _native.patch(archive, list(distinct.values()), ties, paths, in_memory, threads)
    for name, copy in copies.items():
        overwrite(out[name], copy)


def empty(framework: str, code: str, shape: Sequence[int]) -> Tensor:
    """Return a new tensor to patch, which has to have the archive's own type."""
    tensor, found, _ = allocator(framework)(code, shape)
    if found != code:
        raise TypeError(f'NumPy has no type for {code}: use framework="pt", or import ml_dtypes')
    return tensor


def _repeats_memory(tensor: Tensor) -> bool:
    strides = tensor.strides if isinstance(tensor, np.ndarray) else tensor.stride()
    return any(step == 0 and size > 1 for step, size in zip(strides, tensor.shape, strict=True))


def _place(tensor: Tensor) -> object:
    """Return what is equal for tied tensors, and for no others."""
    if isinstance(tensor, np.ndarray):
        return tensor.ctypes.data, tensor.shape, tensor.strides, tensor.dtype
    return tensor.device, tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


def _span(memory: Bytes) -> tuple[int, int]:
    start = memory.ctypes.data
    return start, start + memory.size


def _is_same(
    base: Mapping[str, Tensor], out: Mapping[str, Tensor], spans: Mapping[str, tuple[int, int]]
) -> bool:
    """Whether the base is `out`, as two calls of `state_dict()` give it."""
    return base is out or all(
        name in base and (base[name] is out[name] or _span(describe(base[name])[2]) == span)
        for name, span in spans.items()
    )


def _apart_from(tensors: list[Described], spans: list[tuple[int, int]]) -> list[Described]:
    """Copy the tensors that lie in the spans, which are in order and about to be written."""
    starts, ends = np.array([*spans, (2**63 - 1, 0)]).T
    apart = []
    for name, code, shape, memory in tensors:
        start, end = _span(memory)
        overlaps = starts[np.searchsorted(ends[:-1], start, "right")] < end
        apart.append((name, code, shape, memory.copy() if overlaps else memory))
    return apart
