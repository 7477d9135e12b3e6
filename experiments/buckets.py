"""Searches for the edges of the rANS coder's buckets, which src/entropy/rans/indices/layout.rs has.

    python experiments/buckets.py

For each layout it prints the bits a weight that the edges in the source lose against the entropy,
and the best edges of all. The loss is a mean over an octave of scales, each at its best shift.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Edges = tuple[int, ...]

SOURCE = Path(__file__).parents[1] / "src/entropy/rans/indices/layout.rs"
SLOTS, BUCKETS, LAST_EDGE = 256, 15, 112
# What `table.rs` charges for a stray, and the share below which a symbol's values are strays.
STRAY_BITS, RAREST = 18, 1 / (8 * SLOTS)
# The degrees of freedom of the Student's distribution that each layout is meant for.
TAILS = {"LIGHT_TAILS": 100, "BELL": 8, "HEAVY_TAILS": 3}
SCALES = 32 * 2 ** (np.arange(4) / 4)
SHIFTS = range(1, 6)


def layouts(edges: Edges = (0, 1), width: int = 1) -> Iterator[Edges]:
    """Buckets never narrow, and each starts at a multiple of its width. Edges have three significant
    bits at most, as the encoder's histogram needs."""
    if len(edges) == BUCKETS + 1:
        yield edges
        return
    while edges[-1] % width == 0 and (end := edges[-1] + width) <= LAST_EDGE:
        if end % (1 << max(end.bit_length() - 3, 0)) == 0:
            yield from layouts((*edges, end), width)
        width *= 2


def magnitudes(freedom: float, scale: float) -> Floats:
    """The share of each magnitude."""
    density = (1 + (np.arange(1 << 13) / scale) ** 2 / freedom) ** (-(freedom + 1) / 2)
    density[1:] *= 2
    shares: Floats = density / density.sum()
    return shares


def loss(all_edges: NDArray[np.int64], shares: Floats, shift: int) -> Floats:
    """For each row of `all_edges`, its bits less the entropy."""
    edges = all_edges << shift
    running = np.cumsum(shares)
    symbols = np.diff(running[edges], prepend=0)
    raw = np.pad(np.log2(np.diff(edges)), ((0, 0), (1, 0)))
    slots = np.where(symbols < RAREST, 0, np.maximum(symbols, 1 / SLOTS))
    coded = np.log2(slots.sum(axis=1, keepdims=True) / np.maximum(slots, RAREST))
    bits = np.sum(symbols * (np.where(slots == 0, STRAY_BITS, coded) + raw), axis=1)
    beyond = (1 - running[edges[:, -1]]) * (STRAY_BITS + raw[:, -1])
    lost: Floats = bits + beyond + np.sum(shares * np.log2(np.maximum(shares, 1e-300)))
    return lost


def main() -> None:
    candidates = list(layouts())
    in_source = dict(re.findall(r"const (\w+): &\[u8\] = &\[(.*)\];", SOURCE.read_text()))
    for name, freedom in TAILS.items():
        rows = np.array([tuple(map(int, in_source[name].split(","))), *candidates])
        by_scale = [
            np.min([loss(rows, magnitudes(freedom, scale), shift) for shift in SHIFTS], axis=0)
            for scale in SCALES
        ]
        lost = np.mean(by_scale, axis=0)
        print(f"{name} loses {lost[0]:.4f}; {rows[lost.argmin()].tolist()} loses {lost.min():.4f}")


if __name__ == "__main__":
    main()
