"""Runs one method on one model, unless the cache already has the result."""

import hashlib
import json
import tempfile
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from .checkpoint import WEIGHTS_FILE, Checkpoint
from .methods import Dusq, Method
from .subject import Subject


@dataclass(frozen=True)
class Result:
    """One point of the plot. `damage` and `agreement` are as in `Damage`."""

    model: str
    kind: str
    tool: str
    setting: str
    bits: float
    damage: float
    agreement: float


def measure(subject: Subject, checkpoint: Checkpoint, method: Method, cache_folder: Path) -> Result:
    build = _digest(method.program) if isinstance(method, Dusq) else ""
    key = repr((subject.folder.name, _digest(checkpoint.path), subject.samples, method, build))
    entry = cache_folder / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"
    if not entry.exists():
        cache_folder.mkdir(parents=True, exist_ok=True)
        entry.write_text(json.dumps(asdict(_run(subject, checkpoint, method))))
    return Result(**json.loads(entry.read_text()))


def _run(subject: Subject, checkpoint: Checkpoint, method: Method) -> Result:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "config.json").symlink_to((subject.folder / "config.json").resolve())
        size = method.round_trip(checkpoint, folder / WEIGHTS_FILE)
        damage = subject.damage(subject.outputs(folder))
    bits = 8 * size / checkpoint.weight_count
    model = subject.folder.name
    return Result(
        model, subject.kind, method.tool, method.setting, bits, damage.mean, damage.agreement
    )


@cache
def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
