"""Runs dusq beside NNCodec, ZipNN, lmz, OpenZL, scikit-learn, faiss and kmeans1d, on one thread.

Set up with benches/codec_peers/setup.sh. The status is 1 if a target is missed.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

from threadpoolctl import threadpool_limits

from . import lossless, lossy, memory, sources
from .report import Row, print_table

TITLES = {
    "trellis": "`uniform` with the trellis, at NNCodec's size",
    "rounding": "`uniform` without the trellis",
    "cabac": "`cabac`, at NNCodec's step",
    "codebook": "`codebook`",
    "start": "`codebook --plain-lloyd`, in dB against the default",
    "lossless": "`lossless`",
    "memory": "Memory, apart from mapped pages",
}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benches.codec_peers",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("models", nargs="+", type=Path, help="folders of .safetensors files")
    add("--only", nargs="+", choices=TITLES, default=list(TITLES), help="the tables to make")
    add("--weights", type=int, default=1 << 20, help="how many each lossy source has")
    add("--bits", nargs="+", type=float, default=[2, 4, 6], help="roughly, the rates to compare at")
    options = parser.parse_args()

    inputs = sources.synthetic(options.weights)
    inputs += [sources.model_sample(model, options.weights) for model in options.models]
    rows: dict[str, Callable[[], Iterator[Row]]] = {
        "trellis": lambda: lossy.trellis(inputs, options.bits),
        "rounding": lambda: lossy.rounding(inputs, options.bits),
        "cabac": lambda: lossy.cabac(inputs, options.bits),
        "codebook": lambda: lossy.codebook(inputs),
        "start": lambda: lossy.start(inputs),
        "lossless": lambda: lossless.table(options.models),
        "memory": lambda: memory.table(options.models),
    }
    with threadpool_limits(1):
        missed = sum(print_table(TITLES[name], rows[name]()) for name in options.only)
    print(f"\nTargets missed: {missed}")
    return int(missed > 0)


if __name__ == "__main__":
    raise SystemExit(main())
