"""Measurements, kept as CSV files that grow a row at a time so that a run can be resumed."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def parse(cell: str) -> float | str:
    try:
        return float(cell)
    except ValueError:
        return cell


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        lines = path.read_text().splitlines() if path.exists() else []
        self.rows = [{k: parse(cell) for k, cell in row.items()} for row in csv.DictReader(lines)]

    def where(self, **wanted: Any) -> list[Row]:
        """The matching rows: originals first, and each input's from few levels to many."""
        rows = [row for row in self.rows if wanted.items() <= row.items()]
        return sorted(rows, key=lambda row: (-row["energy"], row.get("levels", 0)))

    def add(self, rows: Sequence[Row]) -> None:
        with self.path.open("a", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            if not self.rows:
                writer.writerow(rows[0])
            for row in rows:
                writer.writerow(f"{v:.5g}" if isinstance(v, float) else v for v in row.values())
        self.rows += rows
