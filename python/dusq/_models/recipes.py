"""How to compute a tensor from an archive, when it is needed."""

import copy
import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from .._reader import Entry, safe_open

aten = torch.ops.aten

# Gives uninitialized memory with the shape and type of a tensor on the meta device.
Allocate = Callable[[torch.Tensor], torch.Tensor]

# The values in a chunk of the format, which is the least that can be decoded.
_CHUNK = 1 << 18
# Chunks that are decoded at once to pick rows from.
_CHUNKS_AT_ONCE = 32
_ALIGNMENT = 64


def _cut(memory: Any, start: int, like: torch.Tensor) -> torch.Tensor:
    start += -memory[start:].ctypes.data % _ALIGNMENT
    flat = torch.frombuffer(memory[start : start + like.nbytes], dtype=like.dtype)
    return flat.view(like.shape)


def fresh(like: torch.Tensor) -> torch.Tensor:
    """Allocate through NumPy, whose huge pages are much quicker to touch than torch's memory."""
    return _cut(np.empty(like.nbytes + _ALIGNMENT, np.uint8), 0, like)


class SharedBuffer(threading.local):
    """The memory that the weights of each operation are decoded into, one for each thread."""

    def __init__(self) -> None:
        self._memory = np.empty(0, np.uint8)
        self._used = 0

    def take(self, like: torch.Tensor) -> torch.Tensor:
        """Allocate until the next `release`."""
        start, self._used = self._used, self._used + like.nbytes + _ALIGNMENT
        if self._used > self._memory.size:
            self._memory = np.empty(self._used, np.uint8)
        return _cut(self._memory, start, like)

    def holds(self, tensor: Any) -> bool:
        """Whether `tensor` would be overwritten after `release`."""
        is_memory = type(tensor) is torch.Tensor and tensor.layout == torch.strided
        return is_memory and 0 <= tensor.data_ptr() - self._memory.ctypes.data < self._memory.size

    def release(self) -> None:
        """Make all the memory free for the next operation."""
        self._used = 0


class Recipe:
    """A tensor's value. `meta` has its shape, strides and type."""

    def __init__(self, meta: torch.Tensor) -> None:
        self.meta = meta
        self._pinned: torch.Tensor | None = None

    @property
    def is_pinned(self) -> bool:
        """Whether it has memory of its own, in which it may have been changed."""
        return self._pinned is not None

    def pin(self) -> torch.Tensor:
        """Compute it for good."""
        if self._pinned is None:
            with torch.inference_mode(False):
                self._pinned = self._compute(fresh)
        return self._pinned

    def value(self, allocate: Allocate) -> torch.Tensor:
        """Compute it. The result may lie in memory from `allocate`."""
        return self._compute(allocate) if self._pinned is None else self._pinned

    def fill(self, out: torch.Tensor, row: int | None = None) -> None:
        """Write it, or one index of its first dimension, into `out`, which has its type."""
        whole = self.value(fresh)
        out.copy_(whole if row is None else whole[row])

    def snapshot(self) -> "Recipe":
        """Return a recipe that later writes to this one, which is not pinned, will not affect."""
        return copy.copy(self)

    def _compute(self, allocate: Allocate) -> torch.Tensor:
        raise NotImplementedError


class Decoded(Recipe):
    """A float tensor of the archive, as `dtype`."""

    def __init__(self, archive: safe_open, entry: Entry, dtype: torch.dtype) -> None:
        super().__init__(torch.empty(entry.shape, dtype=dtype, device="meta"))
        self.archive, self.entry = archive, entry

    def fill(self, out: torch.Tensor, row: int | None = None) -> None:
        if self.is_pinned or not out.is_contiguous():
            return super().fill(out, row)
        rows = range(len(self.meta)) if row is None else range(row, row + 1)
        self.archive._fill(self.entry, [(rows, out)])

    def gather(self, rows: Sequence[int]) -> torch.Tensor:
        """Return these rows, which rise, and decode only the chunks that hold them."""
        row_len = self.meta[0].numel()
        by_chunk = itertools.groupby(rows, lambda row: row * row_len // _CHUNK)
        groups = [list(group) for _, group in by_chunk]
        picked = []
        for first in range(0, len(groups), _CHUNKS_AT_ONCE):
            batch = groups[first : first + _CHUNKS_AT_ONCE]
            spans = [range(group[0], group[-1] + 1) for group in batch]
            outs = [fresh(self.meta[: len(span)]) for span in spans]
            self.archive._fill(self.entry, list(zip(spans, outs, strict=True)))
            for group, out in zip(batch, outs, strict=True):
                picked.append(out[[row - group[0] for row in group]])
        return torch.cat(picked)

    def _compute(self, allocate: Allocate) -> torch.Tensor:
        out = allocate(self.meta)
        self.fill(out)
        return out


class Operation(Recipe):
    """The result of an operator on other recipes, or result number `index` of several."""

    def __init__(
        self, meta: torch.Tensor, operator: Any, arguments: Any, index: int | None = None
    ) -> None:
        super().__init__(meta)
        self.operator, self.arguments, self.index = operator, arguments, index

    def snapshot(self) -> Recipe:
        arguments = tree_map_only(Recipe, lambda recipe: recipe.snapshot(), self.arguments)
        return type(self)(self.meta, self.operator, arguments, self.index)

    def _compute(self, allocate: Allocate) -> torch.Tensor:
        return self._apply(lambda recipe: recipe.value(allocate))

    def _apply(self, evaluate: Callable[[Recipe], torch.Tensor]) -> torch.Tensor:
        args, kwargs = tree_map_only(Recipe, evaluate, self.arguments)
        result = self.operator(*args, **kwargs)
        one: torch.Tensor = result if self.index is None else result[self.index]
        return one


class View(Operation):
    """Another look at a recipe's memory, so that a write to either shows in both."""

    @property
    def is_pinned(self) -> bool:
        return any(
            leaf.is_pinned for leaf in tree_leaves(self.arguments) if isinstance(leaf, Recipe)
        )

    def pin(self) -> torch.Tensor:
        return self._apply(lambda recipe: recipe.pin())

    def _compute(self, allocate: Allocate) -> torch.Tensor:
        (whole, *where), _ = self.arguments
        # This is how one expert is taken from a stack.
        is_row = self.operator is aten.select.int and where[0] == 0
        if not is_row or whole.is_pinned or not self.meta.is_contiguous():
            return super()._compute(allocate)
        out = allocate(self.meta)
        whole.fill(out, where[1] % len(whole.meta))
        return out


class Joined(Operation):
    """`cat` or `stack` of recipes of one type, by which loaders fuse layers and experts."""

    def fill(self, out: torch.Tensor, row: int | None = None) -> None:
        (parts, *rest), _ = self.arguments
        dim = rest[0] % self.meta.ndim if rest else 0
        is_stack = self.operator is aten.stack.default
        if self.is_pinned or (row is not None and dim == 0 and not is_stack):
            super().fill(out, row)
        elif row is not None and dim == 0:
            parts[row].fill(out)
        else:
            sizes, axis = [part.meta.shape[dim] for part in parts if not is_stack], dim
            axis -= row is not None
            places = out.unbind(axis) if is_stack else out.split_with_sizes(sizes, axis)
            for part, place in zip(parts, places, strict=True):
                part.fill(place, row)

    def _compute(self, allocate: Allocate) -> torch.Tensor:
        out = allocate(self.meta)
        self.fill(out)
        return out
