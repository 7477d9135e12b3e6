"""Runs dusq and its peers on real models, and draws the damage they do against their size."""

import argparse
from pathlib import Path

import torch
import transformers

from . import report
from .checkpoint import WEIGHTS_FILE, Checkpoint
from .measure import Result, measure
from .methods import GGML_MIXES, GGML_TYPES, Dusq, Ggml, Method, NnCodec, add_program_options
from .samples import Samples
from .subject import Subject


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benches.quality",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("models", nargs="*", type=Path, help="transformers or timm model folders")
    add("--text", type=Path, required=True, help="plain text, also read aloud for audio models")
    add("--images", type=Path, required=True, help="a folder of images")
    add("--delta", nargs=2, type=Path, action="append", default=[], metavar=("MODEL", "BASE"),
        help="also store MODEL as its difference from BASE")  # fmt: skip
    add("--tokens", type=int, default=2048, help="how much of the text to use")
    add("--image-count", type=int, default=96, help="how many of the images to use")
    add("--bits", nargs="*", default=["3", "4", "5", "6", "7.5"], help="the sizes asked of dusq")
    add("--types", nargs="*", choices=GGML_TYPES, default=list(GGML_TYPES), help="ggml's types")
    add("--qp", nargs="*", type=int, default=[-20, -26, -32, -38, -44],
        help="NNCodec's steps, for vision models")  # fmt: skip
    add_program_options(parser)
    add("--out", type=Path, default=Path("target/quality"), help="for the table, plot and cache")
    return parser


def _methods(subject: Subject, options: argparse.Namespace) -> list[Method]:
    methods: list[Method] = [Dusq(options.dusq)]
    methods += [Dusq(options.dusq, ("--bits", bits)) for bits in options.bits]
    methods += [Ggml(options.ggml, name) for name in options.types]
    if subject.kind == "language":
        methods += [Ggml(options.ggml, n, mix=True) for n in options.types if n in GGML_MIXES]
    if subject.kind == "vision":
        methods += [NnCodec(qp, opt_qp) for opt_qp in (True, False) for qp in options.qp]
    return methods


def _delta_methods(base: Path, options: argparse.Namespace) -> list[Method]:
    choices = [(), ("--codec", "dual")]
    return [Dusq(options.dusq, choice, base / WEIGHTS_FILE) for choice in choices]


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    jobs = [(folder, None) for folder in options.models] + options.delta
    if not jobs:
        parser.error("name at least one model, or give --delta")
    needed = [folder / WEIGHTS_FILE for job in jobs for folder in job if folder]
    needed += [options.dusq, options.text] + ([options.ggml] if options.types else [])
    if missing := [str(path) for path in needed if not path.is_file()]:
        parser.error(f"not found: {', '.join(missing)}")

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # Dead channels hold subnormal weights, which slow a forward pass many times over.
    torch.set_flush_denormal(True)
    samples = Samples(options.text, options.images, options.tokens, options.image_count)
    results: list[Result] = []
    for folder, base in jobs:
        subject, checkpoint = Subject(folder, samples), Checkpoint(folder)
        for method in _delta_methods(base, options) if base else _methods(subject, options):
            r = measure(subject, checkpoint, method, options.out / "cache")
            print(f"{r.model}, {r.tool} {r.setting}: {r.bits:.3f} bits, {r.damage:.3g}", flush=True)
            results.append(r)

    (options.out / "quality.md").write_text(report.table(results), encoding="utf-8")
    if options.models and options.bits:
        report.plot(results, options.out / "quality.svg")
    print(f"The table and the plot are in {options.out}")


if __name__ == "__main__":
    main()
