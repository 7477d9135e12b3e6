"""The types of arguments. `python/src/options` reads the keyword options."""

import os
from collections.abc import Mapping, Sequence

StrPath = str | os.PathLike[str]
# A base, or a base followed by its own bases.
Base = StrPath | Sequence[StrPath] | None


def bases(base: Base) -> Sequence[StrPath]:
    """Return `base=` as the list that repeating `--base` would give."""
    if base is None:
        return ()
    if isinstance(base, Mapping):
        raise TypeError("this call takes a path as its `base`: for tensors, use dusq.load")
    return [base] if isinstance(base, str | os.PathLike) else base
