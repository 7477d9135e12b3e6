"""Uniform against codebook quantization, each followed by CABAC, on five networks.

Results are saved as they come. Run it again with the same folder to resume, or to redraw.
"""

import argparse
from pathlib import Path

import torch

from . import plots, tables
from .measure import measure
from .networks import USE_CASES
from .results import Results


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.codebook", description=__doc__)
    parser.add_argument("out", type=Path, help="folder for the results, plots and SVD factors")
    parser.add_argument(
        "--images",
        type=Path,
        help="folder of ImageNet photographs named CLASS_*.jpg; without it, nothing is measured",
    )
    parser.add_argument("--networks", nargs="+", choices=USE_CASES, default=list(USE_CASES))
    parser.add_argument(
        "--full",
        action="store_true",
        help="use the whole grid on every input, and ten times the images",
    )
    args = parser.parse_args()

    suffix = "-full" if args.full else ""
    sizes, starts = (Results(args.out / f"{name}{suffix}.csv") for name in ("sizes", "starts"))
    if args.images:
        args.out.mkdir(parents=True, exist_ok=True)
        torch.set_grad_enabled(False)
        for name in args.networks:
            measure(name, args.images, args.out, args.full, sizes, starts)
    names = [name for name in args.networks if sizes.where(network=name)]
    if not names:
        parser.error(f"there are no results in {sizes.path}; give --images to measure some")
    plots.draw(names, sizes, starts, args.out)
    print(tables.report(names, sizes, starts))


if __name__ == "__main__":
    main()
