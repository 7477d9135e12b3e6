"""Times the default beside ggml's Q6_K, and a dual delta beside reading both models."""

import argparse
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from .checkpoint import Checkpoint
from .methods import add_program_options, is_quantized_by_ggml, quantize

_REPEATS = 5


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _command_seconds(command: list[str | Path], output: Path) -> float:
    times = []
    for _ in range(_REPEATS):
        output.unlink(missing_ok=True)
        times.append(_seconds(lambda: subprocess.check_call(command, stdout=subprocess.DEVNULL)))
    return min(times)


def _q6_k_seconds(library: Path, checkpoint: Checkpoint) -> float:
    """The time inside ggml alone: reading the weights and widening them to f32 are left out."""
    matrices = filter(is_quantized_by_ggml, checkpoint.weights.values())
    return sum(quantize(library, "Q6_K", matrix).seconds for matrix in matrices)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.quality.speed", description=__doc__)
    parser.add_argument("model", type=Path, help="a model folder")
    parser.add_argument("--base", type=Path, help="the folder of the model it was tuned from")
    parser.add_argument("--disk", default="/dev/shm", help="a RAM disk (default: %(default)s)")
    add_program_options(parser)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=options.disk) as name:
        model, base, output = (Path(name, f"{stem}.safetensors") for stem in "abc")
        shutil.copyfile(Checkpoint(options.model).path, model)
        compress = [options.dusq, "compress", model, "-o", output, "--threads", "1"]
        ours = _command_seconds(compress, output)
        ggml = _q6_k_seconds(options.ggml, Checkpoint(options.model))
        print(f"default {ours:.3f} s, Q6_K {ggml:.3f} s: {ggml / ours:.1f} times as fast")
        if options.base:
            shutil.copyfile(Checkpoint(options.base).path, base)
            ours = _command_seconds([*compress, "--codec", "dual", "--base", base], output)
            cat = _command_seconds(["cat", model, base], output)
            print(f"dual delta {ours:.3f} s, cat of both {cat:.3f} s: {ours / cat:.2f} times that")


if __name__ == "__main__":
    main()
