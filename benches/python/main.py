"""The Python package beside the Rust library, and `load_file` beside `safetensors`, in one run.

    pip install . safetensors torch
    python benches/python/main.py [MODEL.safetensors ...]

Without models it times `encode` and `decode`.
"""

import argparse
import ctypes
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import dusq
import numpy as np

LARGE = 1 << 26
SMALL = 4096


def seconds(work: Callable[[], object], budget: float = 1) -> float:
    """The median over at least three runs, as the Rust side takes it."""
    times: list[float] = []
    began = time.perf_counter()
    while len(times) < 3 or time.perf_counter() - began < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def seconds_in_fresh_memory(load: Callable[[], object]) -> float:
    """The median of nine loads, before each of which glibc gives its free memory back."""
    times = []
    for _ in range(9):
        ctypes.CDLL(None).malloc_trim(0)
        start = time.perf_counter()
        loaded = load()
        times.append(time.perf_counter() - start)
        del loaded
    return statistics.median(times)


def arrays(scratch: Path, codecs: list[str]) -> None:
    print("| Values | Codec | Call | Python, µs | Rust, µs | Python's share of Rust's speed |")
    print("| --- | --- | --- | --- | --- | --- |")
    values = np.random.default_rng(0).laplace(0, 0.02, LARGE).astype(np.float32)
    for array in (values, values[:SMALL]):
        array.tofile(scratch / "values")
        for codec in codecs:
            command = [
                "cargo",
                "bench",
                "-q",
                "--bench",
                "python",
                "--",
                f"{scratch}/values",
                codec,
            ]
            rust = json.loads(subprocess.check_output(command, cwd=Path(__file__).parent))
            encode = partial(dusq.encode, array, codec=codec, threads=1)
            decode = partial(dusq.decode, encode(), threads=1)
            for call, work, peer in [
                ("encode", encode, "encode"),
                ("encode, beside Rust reusing its buffer", encode, "encode_into"),
                ("decode", decode, "decode"),
                ("decode(out=)", partial(decode, out=array.copy()), "decode_into"),
            ]:
                ours, theirs = seconds(work) * 1e6, rust[peer] * 1e6
                row = f"{ours:,.1f} | {theirs:,.1f} | {theirs / ours:.0%}"
                print(f"| {array.size:,} | {codec} | {call} | {row} |")


def files(scratch: Path, models: list[Path]) -> None:
    import safetensors.torch

    def mapped_and_copied(model: Path) -> object:
        return {name: tensor.clone() for name, tensor in safetensors.torch.load_file(model).items()}

    print(
        "| Model | dusq, one thread, ms | dusq, all threads | safetensors, pread | mmap and copy |"
    )
    print("| --- | --- | --- | --- | --- |")
    for model in models:
        archive = scratch / "model.dusq"
        dusq.compress(model, archive, codec="dual", force=True)
        works = [
            partial(dusq.load_file, archive, "pt", threads=1),
            partial(dusq.load_file, archive, "pt"),
            partial(safetensors.torch.load_file, model, backend="pread"),
            partial(mapped_and_copied, model),
        ]
        row = " | ".join(f"{seconds_in_fresh_memory(work) * 1e3:.1f}" for work in works)
        print(f"| {model.parent.name} | {row} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--codec", action="append", help="for arrays; dual unless given")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.models:
            files(Path(scratch), arguments.models)
        else:
            arrays(Path(scratch), arguments.codec or ["dual"])


if __name__ == "__main__":
    main()
