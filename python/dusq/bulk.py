"""Many models in one call, as the command takes them.

One that fails does not stop the rest. Once all have been tried, `BulkError` is raised if any
failed. A call that is repeated skips what is done.
"""

import json
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from . import _native
from ._options import Base, StrPath, bases

__all__ = ["BulkError", "Outcome", "compress", "decompress", "verify"]


class Outcome(NamedTuple):
    """What became of one input. With neither a report nor an error, it was done already."""

    input: Path
    output: Path | None
    report: dict[str, Any] | None
    error: BaseException | None


class BulkError(_native.DusqError):
    """Some inputs failed. `outcomes` has one for each input, in their order."""

    outcomes: list[Outcome]


def compress(
    inputs: Iterable[StrPath],
    folder: StrPath | None = None,
    *,
    find_bases: bool = False,
    **options: Any,
) -> list[Outcome]:
    """Compress each input into `folder`, or beside itself.

    With `find_bases`, a model that is close to another is stored as a delta on it.
    """
    return _outcomes(_native.compress_all(_listed(inputs), folder, find_bases, options))


def decompress(
    archives: Iterable[StrPath], folder: StrPath | None = None, **options: Any
) -> list[Outcome]:
    """Restore each archive into `folder`, or beside itself."""
    return _outcomes(_native.decompress_all(_listed(archives), folder, options))


def verify(
    archives: Iterable[StrPath], *, base: Base = None, threads: int | None = None
) -> list[Outcome]:
    """Check that each archive decodes, without writing anything."""
    return _outcomes(_native.verify_all(_listed(archives), bases(base), threads))


def _listed(paths: Iterable[StrPath]) -> list[StrPath]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _outcomes(rows: "_native._Rows") -> list[Outcome]:
    outcomes = [
        Outcome(source, output, None if report is None else json.loads(report), error)
        for source, output, report, error in rows
    ]
    for source, _, report, _ in outcomes:
        said = (report or {}).get("warnings", [])
        if base := (report or {}).get("unchecked_base"):
            said = [*said, f"It was not checked against its base, {base!r}: pass `base`."]
        for warning in said:
            warnings.warn(f"{str(source)!r}: {warning}", _native.DusqWarning, stacklevel=3)
    if failed := [outcome for outcome in outcomes if outcome.error]:
        first = f"{str(failed[0].input)!r}: {failed[0].error}"
        failure = BulkError(f"{len(failed)} of {len(outcomes)} inputs failed, the first {first}")
        failure.outcomes = outcomes
        raise failure from failed[0].error
    return outcomes
