"""Runs dusq and its peers on real models, and measures the damage they do against their size."""

import argparse
from pathlib import Path

import torch
import transformers

from . import results
from .autoround import AutoRound
from .checkpoint import WEIGHTS_FILE
from .measure import measure
from .methods import GGML_TYPES, Dusq, Ggml, Method, NnCodec, add_program_options
from .samples import Samples
from .subject import Subject
from .watersic import WaterSic


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benches.quality",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("models", nargs="+", type=Path, help="transformers or timm folders")
    add("--base", type=Path, help="store them as their differences from this folder's model")
    add_program_options(parser)
    add("--out", type=Path, default=Path("target/quality"), help="for the results and a cache")

    add = parser.add_argument_group("inputs", "One half calibrates, the other judges.").add_argument
    add("--text", type=Path, required=True, help="plain text, also read aloud for audio models")
    add("--images", type=Path, required=True, help="a folder of images")
    add("--other-texts", nargs="*", type=Path, default=[], help="more to judge on")
    add("--tokens", nargs=2, type=int, default=[16384, 2048], help="to calibrate, and to judge")
    add("--image-count", nargs=2, type=int, default=[250, 250], help="to calibrate, and to judge")
    add("--no-writing", action="store_true", help="calibrate language models on the text too")

    add = parser.add_argument_group("methods").add_argument
    add("--bits", nargs="*", default=["default", "3", "4", "5"], help="for dusq with no data")
    add("--calibrated", nargs="*", default=["3", "4", "5"], help="bits for dusq with statistics")
    add("--codebook", nargs="*", default=[], help="centres for that codec, without and with them")
    add("--types", nargs="*", choices=GGML_TYPES, default=[], help="ggml's types")
    add("--qp", nargs="*", type=int, default=[], help="NNCodec's steps, such as -26")
    add("--watersic", nargs="*", type=float, default=[], help="bits for WaterSIC's core")
    add("--autoround", nargs="*", type=int, default=[], help="bits for AutoRound")
    add("--autoround-steps", type=int, default=200, help="for each block")
    return parser


def _methods(options: argparse.Namespace) -> list[Method]:
    base = options.base and options.base / WEIGHTS_FILE
    methods: list[Method] = []
    for is_calibrated, sizes in (False, options.bits), (True, options.calibrated):
        choices: list[tuple[str, ...]] = [() if b == "default" else ("--bits", b) for b in sizes]
        choices += [("--codec", "codebook", "--clusters", count) for count in options.codebook]
        methods += [Dusq(options.dusq, choice, is_calibrated, base) for choice in choices]
    methods += [Ggml(options.ggml, name) for name in options.types]
    methods += [NnCodec(qp) for qp in options.qp]
    methods += [AutoRound(bits, options.autoround_steps) for bits in options.autoround]
    return methods + [WaterSic(bits) for bits in options.watersic]


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    needed = [folder / WEIGHTS_FILE for folder in (*options.models, options.base) if folder]
    needed += [options.dusq, options.text] + ([options.ggml] if options.types else [])
    if missing := [str(path) for path in needed if not path.is_file()]:
        parser.error(f"not found: {', '.join(missing)}")

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # Dead channels hold subnormal weights, which slow a forward pass many times over.
    torch.set_flush_denormal(True)
    text, images, tokens, counts = options.text, options.images, options.tokens, options.image_count
    seen = Samples(text, images, "seen", tokens[0], counts[0])
    unseen = Samples(text, images, "unseen", tokens[1], counts[1])
    others, store = tuple(options.other_texts), options.out / "cache"
    for folder in options.models:
        subject = Subject(folder, seen, unseen, others, not options.no_writing, store)
        found = []
        for method in _methods(options):
            for r in measure(subject, method):
                figures = f"{r.bits:.3f} bits, {r.damage:.3g}, agreement {r.agreement:.4f}"
                print(f"{r.model}, {r.tool} {r.setting}: {figures}", flush=True)
                found.append(r)
        results.write(options.out / f"{subject.name}{' delta' * bool(options.base)}.json", found)


if __name__ == "__main__":
    main()
