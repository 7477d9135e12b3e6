"""One array to bytes and back, for updates and gradients."""

import io
import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from . import _native
from ._options import Base, bases
from ._sources import Source, StorageOptions, read_whole
from ._tensors import Bytes, Tensor, allocator, describe, is_plain, is_tensor, overwrite, plain_copy
from ._updates import empty, patch

# The C library keeps smaller blocks for reuse. A larger one is new pages, which are slow to touch.
_LARGEST_REUSED = 32 << 20


def encode(array: Tensor, **options: Any) -> bytes:
    """Compress a NumPy array or a torch tensor into an archive of one tensor.

    `base` may be an earlier array.
    """
    code, shape, values = describe(array)
    base = None
    if "base" in options and is_tensor(options["base"]):
        base = [("", *describe(options.pop("base")))]
    if values.size > _LARGEST_REUSED * (8 if options.get("codec") == "dual" else 1):
        # A stream that alone holds its bytes lends them for writing, and gives them up uncopied.
        stream = io.BytesIO(bytes(values.size * 9 // 8))
        out = np.frombuffer(stream.getbuffer(), np.uint8)
        size = _native.encode_into(code, shape, values, base, options, out)
        del out
        if size is not None:
            stream.truncate(size)
            return stream.getvalue()
    return _native.encode(code, shape, values, base, options)


def decode(
    data: Source | Bytes,
    out: Tensor | None = None,
    *,
    framework: str = "np",
    base: Base | Tensor = None,
    threads: int | None = None,
    storage_options: StorageOptions = None,
) -> Tensor:
    """Decode what `encode` made into a new array of `framework`, or into `out`.

    `out` has the array's shape or is flat. For floats it may have any float type. If `base` is an
    array, `out` has exactly the encoded shape and type, and may be `base` itself.
    """
    try:
        archive = np.frombuffer(data, np.uint8)  # type: ignore[arg-type]
    except TypeError:
        archive = np.frombuffer(read_whole(cast(Source, data), storage_options), np.uint8)
    if base is not None and is_tensor(base):
        entries = _native.Archive(archive.tobytes(), (), threads).entries()
        if len(entries) != 1:
            raise _native.OptionError(f"the archive holds {len(entries)} tensors, not one")
        [(_, name, kind, size, _)] = entries
        out = empty(framework, kind, size) if out is None else out
        patch(archive, {name: size}, {name: out}, {name: base}, threads)
        return out
    if out is None:
        return _native.decode(archive, allocator(framework), bases(base), threads)

    plain = out if is_plain(out) else plain_copy(out)
    code, shape, memory = describe(plain)

    def check(_code: str, found: Sequence[int]) -> tuple[Tensor, str, Bytes]:
        if shape != tuple(found) and shape != (math.prod(found),):
            raise _native.OptionError(f"`out` has the shape {shape}, not {tuple(found)}")
        return plain, code, memory

    _native.decode(archive, check, bases(base), threads)
    if plain is not out:
        overwrite(out, plain)
    return out
