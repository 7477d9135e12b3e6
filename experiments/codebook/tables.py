"""The results as Markdown tables."""

import math
from collections.abc import Callable, Iterable
from statistics import fmean

import numpy as np

from .networks import USE_CASES
from .pipelines import CLUSTERS
from .results import Results, Row

# The codebooks that the tables and plots show, by heading.
CODEBOOKS: dict[str, Row] = {
    "F = 0": {"kind": "both", "pdf_factor": 0.0},
    "F = 0.5": {"kind": "both", "pdf_factor": 0.5},
    "F = 1": {"kind": "both", "pdf_factor": 1.0},
    "F = 0.5, lower bound only": {"kind": "lower", "pdf_factor": 0.5},
}


def table(title: str, header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    names = list(header)
    lines = [names, ["---"] * len(names), *rows]
    return f"{title}\n\n" + "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def over_uniform(sizes: Results, row: Row, measure: Callable[[Row], float]) -> float:
    """How far a row lies above the uniform quantizer's curve for the same input, at its size."""
    curve = sizes.where(network=row["network"], energy=row["energy"], kind="uniform")
    bits, values = [point["bits"] for point in curve], [measure(point) for point in curve]
    return measure(row) - float(np.interp(row["bits"], bits, values, math.nan, math.nan))


def against_uniform(sizes: Results, rows: list[Row]) -> str:
    """The rows' mean gain in SQNR, and the geometric mean of their drift over the uniform one's."""
    if not rows:
        return ""
    gain = fmean(over_uniform(sizes, row, lambda r: float(r["sqnr"])) for row in rows)
    ratio = fmean(over_uniform(sizes, row, lambda r: math.log(r["drift"])) for row in rows)
    return "off the curve" if math.isnan(gain) else f"{gain:+.1f} dB, ×{math.exp(ratio):.1f}"


def inputs(names: list[str], sizes: Results) -> str:
    def cells(name: str) -> list[str]:
        versions = sizes.where(network=name, kind="exact")
        return [
            f"{name}, {USE_CASES[name].score}",
            *(f"{r['energy']:g}: {r['bits'] / 32:.0%}, {r['score']:.1f}" for r in versions),
        ]

    header = ["Network", "Original", *(f"Point {point}" for point in range(1, 5))]
    return table("The inputs (energy kept: weights left, score)", header, map(cells, names))


def pipelines(names: list[str], sizes: Results, low_rank: bool) -> str:
    def cell(name: str, clusters: int, codebook: Row) -> str:
        rows = sizes.where(network=name, levels=clusters, **codebook)
        return against_uniform(sizes, [row for row in rows if (row["energy"] < 1) == low_rank])

    keys = [(name, clusters) for name in names for clusters in CLUSTERS]
    grid = {key: {head: cell(*key, each) for head, each in CODEBOOKS.items()} for key in keys}
    heads = [head for head in CODEBOOKS if any(cells[head] for cells in grid.values())]
    rows = [
        [name, str(clusters), *(cells[head] for head in heads)]
        for (name, clusters), cells in grid.items()
        if any(cells.values())
    ]
    subject = "Low-rank versions" if low_rank else "Original networks"
    title = f"{subject}: codebook against uniform at the same size (SQNR, drift)"
    return table(title, ["Network", "K", *heads], rows)


def bounds(names: list[str], starts: Results) -> str:
    def cells(clusters: int, factor: float) -> list[str]:
        def rows(**start: str | float) -> list[Row]:
            return [r for n in names for r in starts.where(network=n, clusters=clusters, **start)]

        both, lower = (rows(kind=kind, pdf_factor=factor) for kind in ("both", "lower"))
        default = fmean(row["sqnr_db"] for row in rows(kind="default"))
        return [
            str(clusters),
            f"{factor:g}",
            *(f"{fmean(r['sqnr_db'] for r in each) - default:+.2f}" for each in (both, lower)),
            *(f"{fmean(r['iterations'] for r in each):.0f}" for each in (both, lower)),
            *(f"{sum(r['wins'] for r in each):.0f}" for each in (both, lower)),
        ]

    factors = sorted({row["pdf_factor"] for row in starts.where(kind="both")})
    measures = ("SQNR", "Iterations", "Wins")
    header = ["K", "F", *(f"{what}, {kind}" for what in measures for kind in ("both", "lower"))]
    title = "Both bounds against the lower one, over all inputs (SQNR: dB from the codec's default)"
    return table(title, header, [cells(k, factor) for k in CLUSTERS for factor in factors])


def report(names: list[str], sizes: Results, starts: Results) -> str:
    by_rank = [pipelines(names, sizes, low_rank) for low_rank in (False, True)]
    return "\n\n".join([inputs(names, sizes), *by_rank, bounds(names, starts)])
