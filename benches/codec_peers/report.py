"""Markdown tables in which each figure is held against its target."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    """A figure that has a target."""

    text: str
    met: bool

    def __str__(self) -> str:
        return self.text if self.met else f"**{self.text}** (missed)"


Row = dict[str, str | Check]


def faster(ours: float, theirs: float, target: float) -> Check:
    return Check(
        f"{_figure(ours)} / {_figure(theirs)} = {_figure(ours / theirs)}×", ours >= target * theirs
    )


def gain(ours: float, theirs: float, target: float) -> Check:
    return Check(f"{ours - theirs:+.3f}", ours - theirs >= target)


def excess(ours: float, theirs: float, allowed: float) -> Check:
    return Check(f"{ours / theirs - 1:+.2%}", ours <= (1 + allowed) * theirs)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_table(title: str, rows: Iterable[Row]) -> int:
    """Prints the rows as they come, and returns how many targets they miss."""
    print(f"\n### {title}\n")
    missed = 0
    for number, row in enumerate(rows):
        if number == 0:
            print("|", " | ".join(row), "|")
            print("|", " | ".join("---" for _ in row), "|")
        print("|", " | ".join(map(str, row.values())), "|", flush=True)
        missed += sum(isinstance(cell, Check) and not cell.met for cell in row.values())
    return missed
