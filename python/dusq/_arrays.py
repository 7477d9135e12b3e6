"""One array to bytes and back, for updates and gradients."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native
from ._options import Base, bases, parse
from ._tensors import Bytes, Tensor, allocator, describe, is_plain


def encode(array: Tensor, **options: Any) -> bytes:
    """Compress a NumPy array or a torch tensor into an archive of one tensor."""
    return _native.encode(*describe(array), parse(options))


def decode(
    data: bytes | bytearray | memoryview | Bytes,
    out: Tensor | None = None,
    *,
    framework: str = "np",
    base: Base = None,
    threads: int | None = None,
) -> Tensor:
    """Decode what `encode` made into a new array of `framework`, or into `out`.

    `out` has the array's shape or is flat. For floats it may have any float type.
    """
    archive = np.frombuffer(data, np.uint8)
    if out is None:
        return _native.decode(archive, allocator(framework), bases(base), threads)

    is_numpy = isinstance(out, np.ndarray)
    if is_plain(out):
        code, shape, memory = describe(out)
        plain = out
    else:
        code, shape, _ = describe(out)
        plain, code, memory = allocator("np" if is_numpy else "pt")(code, shape)

    def check(_code: str, found: Sequence[int]) -> tuple[Tensor, str, Bytes]:
        if shape != tuple(found) and shape != (math.prod(found),):
            raise _native.OptionError(f"`out` has the shape {shape}, not {tuple(found)}")
        return plain, code, memory

    _native.decode(archive, check, bases(base), threads)
    if plain is not out:
        (out if is_numpy else out.detach())[...] = plain
    return out
