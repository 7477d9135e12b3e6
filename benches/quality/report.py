"""Prints a table of the benchmarks' results, and draws the damage against the size."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .results import CALIBRATED, UNCALIBRATED, Result, read

_COLUMNS = 3
# So far beyond its ends, in bits, a curve is continued by a factor of four for each bit.
_REACH = 0.15
_STYLES = {
    CALIBRATED: ("o-", "#0b62c4"),
    UNCALIBRATED: ("o--", "#7fb0e6"),
    "llama-quantize, calibrated": ("^", "#c2261d"),
    "WaterSIC": ("x", "#222222"),
    "AutoRound": ("v", "#7a3fb0"),
    "ggml": ("s", "#d9730d"),
    "NNCodec": ("D", "#2a8a57"),
}


def _by_model(results: list[Result]) -> Iterator[tuple[str, list[Result]]]:
    for model in dict.fromkeys(r.model for r in results):
        yield model, sorted((r for r in results if r.model == model), key=lambda r: r.bits)


def _points(results: list[Result], tool: str) -> list[Result]:
    return [r for r in results if r.tool == tool and "codebook" not in r.setting]


def damage_at(curve: list[Result], bits: float) -> float | None:
    """The damage at `bits`, on the straight line between two neighbours on a log scale."""
    if not curve or not curve[0].bits - _REACH <= bits <= curve[-1].bits + _REACH:
        return None
    inside = min(max(bits, curve[0].bits), curve[-1].bits)
    logs = np.log([r.damage for r in curve])
    return float(np.exp(np.interp(inside, [r.bits for r in curve], logs)) * 4 ** (inside - bits))


def table(results: list[Result]) -> str:
    """Every result in Markdown, with dusq's damage at the same size as a share of it."""
    header = "Model | Method | Bits | Damage | Agreement | dusq ÷ this | Calibrated dusq ÷ this"
    lines = [f"| {header} |", "| --- | --- |" + " ---: |" * 5]
    for model, rows in _by_model(results):
        for r in rows:
            cells = [model, f"{r.tool} {r.setting}", f"{r.bits:.2f}", f"{r.damage:.3g}"]
            cells.append(f"{r.agreement:.4f}")
            for tool in UNCALIBRATED, CALIBRATED:
                ours = None if r.tool == tool else damage_at(_points(rows, tool), r.bits)
                cells.append("" if ours is None else f"{ours / r.damage:.2f}")
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def plot(panels: list[tuple[str, list[Result]]], path: Path) -> None:
    """Damage against bits, one panel for each model."""
    columns = min(_COLUMNS, len(panels))
    lines = -(-len(panels) // columns)
    with rc_context(
        {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "0", "text.parse_math": False}
    ):
        figure = Figure(figsize=(max(6, 3.7 * columns), 3 * lines + 0.4), layout="constrained")
        legend: dict[str, Artist] = {}
        for place, (model, rows) in enumerate(panels, start=1):
            axes = figure.add_subplot(lines, columns, place)
            _draw_panel(axes, model, rows)
            handles, labels = axes.get_legend_handles_labels()
            legend.update(zip(labels, handles, strict=True))
        names = [tool for tool in _STYLES if tool in legend]
        marks = [legend[tool] for tool in names]
        figure.legend(marks, names, loc="outside upper center", ncols=len(names), frameon=False)
        figure.savefig(path, metadata={"Date": None})


def _draw_panel(axes: Axes, model: str, rows: list[Result]) -> None:
    for tool, (marks, colour) in _STYLES.items():
        if pairs := [(r.bits, r.damage) for r in _points(rows, tool)]:
            axes.plot(*zip(*pairs, strict=True), marks, color=colour, markersize=5, label=tool)
    for r in rows:
        if r.tool.startswith(("ggml", "llama")):
            place = (r.bits, r.damage)
            axes.annotate(r.setting, place, (0, 6), textcoords="offset points", size=7, ha="center")
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.margins(0.1)
    axes.set_title(model)
    axes.set_xlabel("bits per weight")
    axes.set_ylabel(rows[0].measure)
    axes.grid(color="#e6e6e6")
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.quality.report", description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="the JSON files that they wrote")
    parser.add_argument("--plot", type=Path, help="draw each file's first model here, as SVG")
    options = parser.parse_args()
    files = [read(path) for path in options.results]
    print(table([result for results in files for result in results]))
    if options.plot:
        plot([next(_by_model(results)) for results in files], options.plot)


if __name__ == "__main__":
    main()
