"""Tables and the plot, from a list of results."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .measure import Result

_COLUMNS = 3
_BLUE, _ORANGE, _GREEN = "#0b62c4", "#d9730d", "#2a8a57"


def _by_model(results: list[Result]) -> Iterator[tuple[str, list[Result]]]:
    for model in dict.fromkeys(r.model for r in results):
        yield model, sorted((r for r in results if r.model == model), key=lambda r: r.bits)


def _curve(results: list[Result]) -> list[Result]:
    return [r for r in results if r.tool == "dusq" and r.setting.startswith("--bits")]


def damage_at(curve: list[Result], bits: float) -> float | None:
    """The damage at `bits`, on the straight line between two neighbours on a log scale."""
    if not curve or not curve[0].bits <= bits <= curve[-1].bits:
        return None
    logs = np.log([r.damage for r in curve])
    return float(np.exp(np.interp(bits, [r.bits for r in curve], logs)))


def table(results: list[Result]) -> str:
    """Every result in Markdown, each peer's beside dusq's damage at the same size."""
    header = "Model | Method | Bits | Damage | Agreement | dusq at that size | dusq ÷ peer"
    lines = [f"| {header} |", "| --- | --- |" + " ---: |" * 5]
    for model, rows in _by_model(results):
        for r in rows:
            ours = None if r.tool == "dusq" else damage_at(_curve(rows), r.bits)
            beside = " | " if ours is None else f"{ours:.2g} | {ours / r.damage:.2g}"
            figures = f"{r.bits:.2f} | {r.damage:.3g} | {r.agreement:.4f} | {beside}"
            lines.append(f"| {model} | {r.tool} {r.setting} | {figures} |")
    return "\n".join(lines) + "\n"


def plot(results: list[Result], path: Path) -> None:
    """Damage against bits, one panel for each model that has a curve."""
    panels = [(model, rows) for model, rows in _by_model(results) if _curve(rows)]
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
        marks, names = list(legend.values()), list(legend)
        figure.legend(marks, names, loc="outside upper center", ncols=6, frameon=False)
        figure.savefig(path, metadata={"Date": None})


def _draw_panel(axes: Axes, model: str, rows: list[Result]) -> None:
    def draw(label: str, points: Iterable[Result], marks: str, colour: str, size: int = 4) -> None:
        if pairs := [(r.bits, r.damage) for r in points]:
            axes.plot(*zip(*pairs, strict=True), marks, color=colour, markersize=size, label=label)

    ggml = [r for r in rows if r.tool == "ggml"]
    draw("dusq --bits", _curve(rows), "o-", _BLUE)
    draw("dusq default", (r for r in rows if r.setting == "default"), "*", _BLUE, 11)
    draw("ggml", (r for r in ggml if not r.setting.endswith("mix")), "s", _ORANGE)
    draw("ggml mix", (r for r in ggml if r.setting.endswith("mix")), "^", _ORANGE, 5)
    for tool, marks in ("NNCodec opt_qp", "D--"), ("NNCodec", "x:"):
        draw(tool, (r for r in rows if r.tool == tool), marks, _GREEN)
    for r in ggml:
        name = r.setting.removesuffix(" mix")
        # IQ4_XS lies just left of Q4_K, so its label goes below.
        offset = (-2 if "mix" in r.setting else -10, -10) if name == "IQ4_XS" else (7, 5)
        axes.annotate(
            name, (r.bits, r.damage), offset, textcoords="offset points", size=7, ha="center"
        )
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.margins(0.1)
    axes.set_title(model)
    axes.set_xlabel("bits per weight")
    axes.set_ylabel("1 − cosine" if rows[0].kind == "embedding" else "KL divergence")
    axes.grid(color="#e6e6e6")
    axes.spines[["top", "right"]].set_visible(False)
