"""The Python package beside the Rust library, and its files beside `safetensors`, in one run.

    pip install . safetensors torch
    python benches/python/main.py [MODEL.safetensors[=BASE] | COUNT ...]

A count stands for a model of that many small tensors. Without models it times `encode` and
`decode`. `DUSQ_SIMD` chooses the back end of both sides.
"""

import argparse
import ctypes
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import dusq
import numpy as np
import safetensors.torch
import torch

LARGE = 1 << 26
SMALL = 4096
clock = time.perf_counter


def seconds(work: Callable[[], object], budget: float = 1) -> float:
    """The median over at least three runs, as the Rust side takes it."""
    times: list[float] = []
    began = time.perf_counter()
    while len(times) < 3 or time.perf_counter() - began < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def seconds_in_fresh_memory(load: Callable[[], object], runs: int) -> float:
    """The median of the runs, before each of which glibc gives its free memory back."""
    times = []
    for _ in range(runs):
        ctypes.CDLL(None).malloc_trim(0)
        start = clock()
        loaded = load()
        times.append(clock() - start)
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


def dtypes(codecs: list[str]) -> None:
    print("\n| Tensor | Codec | Threads | encode, µs | decode(out=), µs |")
    print("| --- | --- | --- | --- | --- |")
    values = torch.from_numpy(np.random.default_rng(0).laplace(0, 0.02, LARGE))
    types = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
    for (size, threads), dtype, codec in product(
        ((LARGE, 1), (LARGE, 2), (SMALL, 1)), types, codecs
    ):
        tensor = values[:size].to(dtype)
        encode = partial(dusq.encode, tensor, codec=codec, threads=threads)
        decode = partial(dusq.decode, encode(), tensor.clone(), threads=threads)
        row = " | ".join(f"{seconds(work, 0.2) * 1e6:,.1f}" for work in (encode, decode))
        print(f"| {size:,} of {dtype} | {codec} | {threads} | {row} |")


def small_tensors(scratch: Path, count: int) -> str:
    path = scratch / f"{count} tensors of 64 by 128.safetensors"
    tensors = {f"layers.{n}.weight": torch.randn(64, 128) / 50 for n in range(count)}
    safetensors.torch.save_file(tensors, path)
    return str(path)


def files(scratch: Path, codec: str, runs: int, model: str, base: str | None = None) -> None:
    if model.isdigit():
        model = small_tensors(scratch, int(model))
    archive, delta, out = (scratch / name for name in ("model.dusq", "delta.dusq", "out"))
    dusq.compress(model, archive, codec=codec, force=True)
    tensors = safetensors.torch.load_file(model, backend="pread")
    largest = max(tensors, key=lambda name: tensors[name].numel())
    rows = np.random.default_rng(0).integers(len(tensors[largest]), size=100).tolist()

    def save(write: Callable[..., object], **options: Any) -> None:
        write(tensors, out, **options)
        out.unlink()

    def read_rows(opened: Any, rows: Iterable[int]) -> object:
        matrix = opened.get_slice(largest)
        return [matrix[row : row + 1].clone() for row in rows]

    def ours(threads: int) -> dict[str, Callable[[], object]]:
        opened = dusq.safe_open(archive, "pt", threads=threads)
        return {
            "load_file": partial(dusq.load_file, archive, "pt", threads=threads),
            "load_file, a delta": partial(dusq.load_file, delta, "pt", base=base, threads=threads),
            "save_file": partial(save, dusq.save_file, codec=codec, threads=threads),
            "100 random rows": partial(read_rows, opened, rows),
            "the first 100 rows": partial(read_rows, opened, range(100)),
        }

    def mapped_and_copied() -> object:
        return {name: tensor.clone() for name, tensor in safetensors.torch.load_file(model).items()}

    # Where safetensors has two ways, the faster counts.
    loads: list[Callable[[], object]] = [
        partial(safetensors.torch.load_file, model, backend="pread"),
        mapped_and_copied,
    ]
    mapped = safetensors.safe_open(model, "pt")
    theirs: dict[str, Sequence[Callable[[], object]]] = {
        "load_file": loads,
        "save_file": [partial(save, safetensors.torch.save_file)],
        "100 random rows": [partial(read_rows, mapped, rows)],
        "the first 100 rows": [partial(read_rows, mapped, range(100))],
    }
    if base:
        dusq.compress(model, delta, codec=codec, base=base, force=True)
        theirs["load_file, a delta"] = loads

    print(f"\n| {model}, {codec} | One thread, ms | Two threads | safetensors |")
    print("| --- | --- | --- | --- |")
    for call, peers in theirs.items():
        times = [seconds_in_fresh_memory(ours(threads)[call], runs) for threads in (1, 2)]
        times.append(min(seconds_in_fresh_memory(peer, runs) for peer in peers))
        print(f"| {call} | {' | '.join(f'{time * 1e3:.2f}' for time in times)} |")


def checkpoints(scratch: Path, codec: str, runs: int, model: str) -> None:
    from dusq.distributed import StorageReader, StorageWriter
    from torch.distributed.checkpoint.filesystem import FileSystemReader, FileSystemWriter
    from torch.distributed.checkpoint.state_dict_loader import load
    from torch.distributed.checkpoint.state_dict_saver import save

    state = safetensors.torch.load_file(model, backend="pread")
    ours, theirs = scratch / "dusq", scratch / "PyTorch"
    print(f"\n| {model}, {codec} | dcp.save, ms | dcp.load, ms | MB |\n" + "| --- " * 4 + "|")
    for folder, writer, reader in [
        (theirs, FileSystemWriter(theirs), FileSystemReader(theirs)),
        (ours, StorageWriter(ours, codec=codec), StorageReader(ours)),
    ]:
        calls: list[Callable[[], object]] = [
            partial(save, state, storage_writer=writer),
            partial(load, state, storage_reader=reader),
        ]
        times = " | ".join(f"{seconds_in_fresh_memory(call, runs) * 1e3:.0f}" for call in calls)
        size = sum(path.stat().st_size for path in folder.iterdir())
        print(f"| {folder.name} | {times} | {size / 1e6:.0f} |")


def main() -> None:
    global clock
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--codec", action="append", help="dual unless given")
    parser.add_argument("--runs", type=int, default=9)
    parser.add_argument("--checkpoint", action="store_true", help="time dusq.distributed's storage")
    parser.add_argument("--cpu-time", action="store_true", help="for files on a busy machine")
    arguments = parser.parse_args()
    if arguments.cpu_time:
        clock = time.process_time
    codecs = arguments.codec or ["dual"]
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        for model, codec in product(arguments.models, codecs):
            if arguments.checkpoint:
                checkpoints(Path(scratch), codec, arguments.runs, model)
            else:
                files(Path(scratch), codec, arguments.runs, *model.split("="))
        if not arguments.models:
            arrays(Path(scratch), codecs)
            dtypes(codecs)


if __name__ == "__main__":
    main()
