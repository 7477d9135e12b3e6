"""Keyword arguments as command-line arguments, so that one parser defines every option."""

import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from . import _native

StrPath = str | os.PathLike[str]
# A base, or a base followed by its own bases.
Base = StrPath | Sequence[StrPath] | None


def _spell(name: str, given: Any) -> Iterator[str]:
    for value in given if isinstance(given, list | tuple) else [given]:
        if value is True:
            yield f"--{name}"
        elif value is None or value is False:
            continue
        elif name == "base" or isinstance(value, os.PathLike | bytes):
            yield f"--{name}={os.fsdecode(value)}"
        else:
            yield f"--{name}={value}"


def arguments(keywords: Mapping[str, Any]) -> list[tuple[str, list[str]]]:
    """Return each option's name and its arguments. `None` and `False` come to no argument."""
    named = ((keyword.replace("_", "-"), given) for keyword, given in keywords.items())
    return [(name, list(_spell(name, given))) for name, given in named]


# Parsing takes longer than encoding a small array.
@functools.lru_cache(maxsize=256, typed=True)
def _remembered(**keywords: Any) -> _native.Options:
    return _native.Options(arguments(keywords))


def parse(keywords: Mapping[str, Any]) -> _native.Options:
    """Parse the options of `dusq compress`."""
    # `design` names a file, which is read by the parser and may have changed since.
    if "design" not in keywords:
        try:
            return _remembered(**keywords)
        except TypeError:  # a list cannot be a cache key
            pass
    return _native.Options(arguments(keywords))


def bases(base: Base) -> Sequence[StrPath]:
    """Return `base=` as the list that repeating `--base` would give."""
    if base is None:
        return ()
    return [base] if isinstance(base, str | os.PathLike) else base
