"""Runs one method on one model, unless the cache already has the result."""

import hashlib
import tempfile
from functools import cache
from pathlib import Path

from . import results
from .checkpoint import WEIGHTS_FILE, digest
from .methods import Dusq, Method
from .results import Result
from .subject import Subject

_digest = cache(digest)


def measure(subject: Subject, method: Method) -> list[Result]:
    """Returns a result for each of the subject's kinds of input."""
    sources = [subject.checkpoint.path, *([method.program] if isinstance(method, Dusq) else [])]
    sources += [subject.calibration] if method.is_calibrated else []
    key = repr((subject.unseen, subject.other_texts, method, list(map(_digest, sources))))
    entry = subject.store / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"
    if not entry.exists():
        results.write(entry, _run(subject, method))
    return results.read(entry)


def _run(subject: Subject, method: Method) -> list[Result]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "config.json").symlink_to((subject.path / "config.json").resolve())
        size = method.round_trip(subject, folder / WEIGHTS_FILE)
        damages = subject.damages(folder)
    point = method.tool, method.setting, 8 * size / subject.checkpoint.weight_count
    return [
        Result(subject.name + (text and f" on {text}"), *point, d.measure, d.mean, d.agreement)
        for text, d in damages.items()
    ]
