"""The results as SVG plots."""

import io
import math
import re
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from .networks import USE_CASES
from .pipelines import CLUSTERS
from .results import Results, Row
from .tables import CODEBOOKS

# Points, and the style that they are drawn in.
Curve = tuple[list[Row], dict[str, Any]]

COLORS = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7")
# Text stays text, and ticks go without marks, which keeps the files small.
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "dusq",
    "font.sans-serif": ["DejaVu Sans"],
    "xtick.bottom": False,
    "ytick.left": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def panels(rows: int, columns: int) -> tuple[Figure, list[list[Axes]]]:
    figure = Figure(figsize=(3.4 * columns, 2.3 * rows + 0.6), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.yaxis.set_major_locator(MaxNLocator(4))
    return figure, grid.tolist()


def logarithmic(axes: Axes) -> None:
    axes.set_yscale("log")
    # Whole decades, so that at least two are labelled.
    low, high = (math.log10(limit) for limit in axes.dataLim.intervaly)
    axes.set_ylim(10 ** math.floor(low - 0.05), 10 ** math.ceil(high + 0.05))
    axes.yaxis.set_major_locator(LogLocator(numticks=5))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_locator(NullLocator())


def save(figure: Figure, path: Path) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(
        handles, labels, loc="outside upper center", ncols=(len(labels) + 1) // 2, frameon=False
    )
    svg = io.StringIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    # A tenth of a point is fine enough; labels and styles keep their digits.
    shapes = re.sub(r'\b(d|x|y|transform)="[^"]*"', shorten, svg.getvalue())
    path.write_text(re.sub(r"\n +", "\n", shapes))


def shorten(attribute: re.Match[str]) -> str:
    return re.sub(r"(\.\d)\d+", r"\1", " ".join(attribute[0].split()))


def by_size(row: list[Axes], name: str, curves: list[Curve]) -> None:
    """A network's three measures against size."""
    case = USE_CASES[name]
    measures = {"sqnr": "SQNR (dB)", "score": case.score, "drift": case.drift}
    for axes, (key, label) in zip(row, measures.items(), strict=True):
        axes.set(title=name, xlabel="bits a weight", ylabel=label)
        for points, style in curves:
            axes.plot([point["bits"] for point in points], [p[key] for p in points], **style)
    logarithmic(row[2])


def originals(names: list[str], sizes: Results, path: Path) -> None:
    figure, grid = panels(len(names), 3)
    for row, name in zip(grid, names, strict=True):
        uniform = sizes.where(network=name, energy=1, kind="uniform")
        curves: list[Curve] = [(uniform, {"label": "uniform", "color": "black"})]
        for (label, codebook), color in zip(CODEBOOKS.items(), COLORS, strict=False):
            points = sizes.where(network=name, energy=1, **codebook)
            curves.append((points, {"label": label, "color": color, "marker": "s", "ms": 4}))
        by_size(row, name, curves)
    save(figure, path)


def low_rank(names: list[str], sizes: Results, path: Path) -> None:
    figure, grid = panels(len(names), 3)
    for row, name in zip(grid, names, strict=True):
        curves = []
        for point, energy in enumerate(USE_CASES[name].energies):
            for label, kind, marks in [
                ("uniform", {"kind": "uniform"}, {}),
                ("F = 0.5", CODEBOOKS["F = 0.5"], {"linestyle": "", "marker": "s", "ms": 4}),
            ]:
                style = {"label": f"point {point + 1}, {label}", "color": COLORS[point], **marks}
                curves.append((sizes.where(network=name, energy=energy, **kind), style))
        by_size(row, name, curves)
    save(figure, path)


def bounds(names: list[str], starts: Results, path: Path) -> None:
    figure, grid = panels(2, len(CLUSTERS))
    for quality, effort, clusters in zip(*grid, CLUSTERS, strict=True):
        quality.set(title=f"K = {clusters}", xlabel="PDF factor", ylabel="SQNR − default's (dB)")
        effort.set(xlabel="PDF factor", ylabel="iterations a tensor")
        for name, color in zip(names, COLORS, strict=False):
            case = {"network": name, "energy": 1, "clusters": clusters}
            default = starts.where(**case, kind="default")[0]["sqnr_db"]
            for kind, line in (("both", "-"), ("lower", "--")):
                rows = starts.where(**case, kind=kind)
                factors = [row["pdf_factor"] for row in rows]
                style: dict[str, Any] = {"label": f"{name}, {kind}", "color": color, "ls": line}
                quality.plot(factors, [row["sqnr_db"] - default for row in rows], **style)
                effort.plot(factors, [row["iterations"] for row in rows], **style)
    save(figure, path)


def draw(names: list[str], sizes: Results, starts: Results, folder: Path) -> None:
    with matplotlib.rc_context(STYLE):
        originals(names, sizes, folder / "originals.svg")
        low_rank(names, sizes, folder / "low-rank.svg")
        bounds(names, starts, folder / "starts.svg")
