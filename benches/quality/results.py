"""What the benchmarks measure, kept as one JSON file for each model."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

UNCALIBRATED, CALIBRATED = "dusq", "dusq, calibrated"


@dataclass(frozen=True)
class Result:
    """One point of the plot. `measure`, `damage` and `agreement` are as in `Damage`."""

    model: str
    tool: str
    setting: str
    bits: float
    measure: str
    damage: float
    agreement: float


def write(path: Path, results: Iterable[Result]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps([asdict(result) for result in results], indent=1))


def read(path: Path) -> list[Result]:
    return [Result(**fields) for fields in json.loads(path.read_text())]
