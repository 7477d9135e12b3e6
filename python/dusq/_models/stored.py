"""A torch tensor whose values are still in an archive."""

import math
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from typing_extensions import Self

from .._reader import Entry, safe_open
from .recipes import Decoded, Joined, Operation, Recipe, SharedBuffer, View, aten, fresh

_CPU = torch.device("cpu")
_FLOATS = {"F16": torch.float16, "BF16": torch.bfloat16, "F32": torch.float32, "F64": torch.float64}
# Smaller tensors take more time to defer than they take memory.
_SMALLEST = 1 << 12
_OWN_ATTRIBUTES = {"recipe", "buffer", "_is_param"}
_ALIASES = (aten.detach.default, aten.alias.default)
_JOINS = (aten.cat.default, aten.stack.default)
_COPIES = (aten._to_copy.default, aten.clone.default, *_JOINS)


class Stored(torch.Tensor):
    """Decoded for each operation that reads it, and for good if it is written to or its memory
    is asked for.

    With a `buffer` it is meant to stay so: it is decoded into that, and its copies and conversions
    are deferred too. Without, it is on its way into a model, and `to` gives a plain tensor.
    """

    recipe: Recipe
    buffer: SharedBuffer | None
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __new__(cls, recipe: Recipe, buffer: SharedBuffer | None) -> Self:
        meta = recipe.meta
        # A view made during inference shares its base's version counter, and so needs one itself.
        with torch.inference_mode(False):
            self: Self = torch.Tensor._make_wrapper_subclass(
                cls, meta.shape, meta.stride(), meta.storage_offset(), dtype=meta.dtype, device=_CPU
            )
        self.recipe, self.buffer = recipe, buffer
        return self

    def decoded(self) -> torch.Tensor:
        """Return its values as a plain tensor."""
        return self.recipe.value(fresh)

    def to(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        moved = super().to(*args, **kwargs)
        return self.decoded() if moved is self and self.buffer is None else moved

    @property
    def data(self) -> torch.Tensor:
        # `other.data = self.data` takes the memory as it is, so there has to be some.
        return self.recipe.pin().detach()

    @data.setter
    def data(self, value: torch.Tensor) -> None:
        # torch's own would take the new type and shape, and leave the old recipe.
        new, gradient = like(self, value.detach()), self.grad
        vars(new).update({name: vars(self)[name] for name in vars(self).keys() - _OWN_ATTRIBUTES})
        torch.utils.swap_tensors(self, new)  # type: ignore[no-untyped-call]
        if gradient is not None:
            self.grad = gradient.to(self)

    # These reach for a tensor's memory without going through an operator.
    def numpy(self, *, force: bool = False) -> Any:
        return self.decoded().numpy(force=force)

    def tolist(self) -> Any:
        return self.decoded().tolist()

    def data_ptr(self) -> int:
        return self.recipe.pin().data_ptr()

    def untyped_storage(self) -> torch.UntypedStorage:
        return self.recipe.pin().untyped_storage()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return like(self, self.decoded()).__reduce_ex__(protocol)  # type: ignore[no-untyped-call]

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        return like(self, self.detach().clone())

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return f"Stored(shape={tuple(self.shape)}, dtype={self.dtype})"

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, operator: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if operator._schema.is_mutable:
            return _write(operator, args, kwargs)
        # Only during inference do the likes of `to` and `reshape` get here whole.
        if operator.is_view and operator._can_decompose():
            return operator.decompose(*args, **kwargs)
        for attempt in (_shortcut, _defer):
            if (result := attempt(operator, args, kwargs)) is not None:
                return result
        return _read(operator, args, kwargs)


def deferred(archive: safe_open, entry: Entry, buffer: SharedBuffer | None) -> Stored | None:
    """Return a float tensor of the archive undecoded. Only matrices stay so, with a `buffer`."""
    rank, size = (2, _SMALLEST) if buffer else (1, 1)
    is_large = len(entry.shape) >= rank and math.prod(entry.shape) >= size
    if entry.dtype not in _FLOATS or entry.transposed or not is_large:
        return None
    return Stored(Decoded(archive, entry, _FLOATS[entry.dtype]), buffer)


def like(old: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    """Return `value`, as a parameter if `old` is one."""
    is_parameter = isinstance(old, torch.nn.Parameter)
    return torch.nn.Parameter(value, old.requires_grad) if is_parameter else value


def _shortcut(operator: Any, args: Any, kwargs: Any) -> Any:
    """Handle the operators that need less than the whole tensor in its own type."""
    first = args[0]
    if operator in _ALIASES:
        return Stored(first.recipe, first.buffer)
    if not isinstance(first, Stored) or not isinstance(recipe := first.recipe, Decoded):
        return None
    if recipe.is_pinned:
        return None
    if operator is aten.embedding.default and args[1].numel() > 0:
        rows, places = args[1].unique(return_inverse=True)
        if rows[0] < 0 or rows[-1] >= len(first):
            raise IndexError("index out of range in self")
        return aten.embedding(recipe.gather(rows.tolist()), places)
    is_conversion = operator is aten._to_copy.default and _stays_plain(kwargs)
    if is_conversion and (converted := _converted(recipe, kwargs.get("dtype") or first.dtype)):
        return Stored(converted, first.buffer) if first.buffer else converted.value(fresh)
    return None


def _stays_plain(kwargs: Any) -> bool:
    """Whether a copy with these options is in ordinary memory, in the same order."""
    is_in_order = kwargs.get("memory_format") in (None, torch.preserve_format)
    return is_in_order and kwargs.get("device") in (None, _CPU) and not kwargs.get("pin_memory")


def _converted(recipe: Recipe, dtype: torch.dtype) -> Decoded | None:
    """Return a recipe that decodes straight to `dtype`, if that gives the same values."""
    if not isinstance(recipe, Decoded) or recipe.is_pinned or dtype not in _FLOATS.values():
        return None
    own = recipe.meta.dtype
    is_exact = own == dtype or torch.promote_types(_FLOATS[recipe.entry.dtype], own) == own
    return Decoded(recipe.archive, recipe.entry, dtype) if is_exact else None


def _defer(operator: Any, args: Any, kwargs: Any) -> Any:
    """Return views, and copies that are to stay compressed, as further `Stored` tensors."""
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    stored = [tensor for tensor in tensors if isinstance(tensor, Stored)]
    if len(stored) < len(tensors):
        return None
    buffer = stored[0].buffer
    is_copy = operator in _COPIES and kwargs.get("device") in (None, _CPU) and buffer is not None
    if not (operator.is_view or is_copy and not any(each.recipe.is_pinned for each in stored)):
        return None
    metas, options = tree_map_only(Stored, lambda each: each.recipe.meta, (args, kwargs))
    meta = operator(*metas, **{name: value for name, value in options.items() if name != "device"})
    arguments = tree_map_only(Stored, lambda each: each.recipe, (args, kwargs))
    if isinstance(meta, list | tuple):
        return [Stored(View(one, operator, arguments, at), buffer) for at, one in enumerate(meta)]
    if operator.is_view:
        return Stored(View(meta, operator, arguments), buffer)
    is_join = operator in _JOINS and meta.is_contiguous()
    is_join = is_join and all(each.dtype == meta.dtype for each in stored)
    return Stored((Joined if is_join else Operation)(meta, operator, arguments).snapshot(), buffer)


def _read(operator: Any, args: Any, kwargs: Any) -> Any:
    leaves = tree_leaves((args, kwargs))
    buffer = next(leaf.buffer for leaf in leaves if isinstance(leaf, Stored))
    allocate = buffer.take if buffer else fresh
    try:
        args, kwargs = tree_map_only(
            Stored, lambda each: each.recipe.value(allocate), (args, kwargs)
        )
        result = operator(*args, **kwargs)
        # A few operators may return their argument, as `dropout` does.
        return tree_map_only(buffer.holds, torch.clone, result) if buffer else result
    finally:
        if buffer:
            buffer.release()


def _write(operator: Any, args: Any, kwargs: Any) -> Any:
    if torch.Tag.inplace_view in operator.tags:
        raise NotImplementedError(f"{operator} cannot reshape a tensor that is kept compressed")
    if operator is aten.copy_.default and isinstance(source := args[1], Stored):
        out = args[0]
        if isinstance(out, Stored) and out.recipe is source.recipe:
            return out
        is_plain = type(out) in (torch.Tensor, torch.nn.Parameter) and out.is_cpu
        recipe = _converted(source.recipe, out.dtype)
        if recipe and is_plain and out.shape == source.shape:
            recipe.fill(out)
            return out
    for at, argument in enumerate(operator._schema.arguments):
        if argument.alias_info and argument.alias_info.is_write:
            written = args[at] if at < len(args) else kwargs.get(argument.name)
            tree_map_only(Stored, lambda each: each.recipe.pin(), written)
    args, kwargs = tree_map_only(Stored, Stored.decoded, (args, kwargs))
    return operator(*args, **kwargs)
