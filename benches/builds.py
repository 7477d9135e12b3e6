"""Two builds of the dusq command side by side, on one thread.

    python benches/builds.py OLD NEW MODEL.safetensors... [--simd avx512 avx2 portable]

Each cell is the old build's figure, then the new one's.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

# More than the cache holds.
MEGABYTES = "48"
RUNS = 5


def run(build: Path, *arguments: str | Path, simd: str = "") -> bytes:
    command = [build, *arguments, "--threads", "1", "--json"]
    return subprocess.check_output(command, env={**os.environ, "DUSQ_SIMD": simd})


def ratio(old: float, new: float) -> str:
    return f"{old / 1e6:,.0f}, {new / 1e6:,.0f} = {new / old:.2f}×"


def in_memory(builds: list[Path], model: Path, simd: str) -> None:
    """`dusq bench`, in millions of weights a second."""
    results: list[Any] = [
        json.loads(run(build, "bench", model, "--megabytes", MEGABYTES, simd=simd))["codecs"]
        for build in builds
    ]
    for old, new in zip(*results, strict=True):
        cells = [
            f"{model.parent.name}, {simd}, {new['name']}",
            f"{old['bits_per_weight']:.3f}, {new['bits_per_weight']:.3f}",
            f"{old['sqnr_db']:.2f}, {new['sqnr_db']:.2f}" if new["sqnr_db"] else "exact",
            ratio(old["encode_speed"], new["encode_speed"]),
            ratio(old["decode_speed"], new["decode_speed"]),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def commands(builds: list[Path], model: Path, folder: Path) -> None:
    """The shortest of several runs, in seconds. The builds take turns."""
    archives = [folder / f"{number}.dusq" for number in range(len(builds))]
    jobs: dict[str, list[tuple[Any, ...]]] = {
        "compress": [
            (build, "compress", model, "--force", "-o", archive)
            for build, archive in zip(builds, archives, strict=True)
        ],
        "verify": [(build, "verify", own) for build, own in zip(builds, archives, strict=True)],
        "verify the old archive": [(build, "verify", archives[0]) for build in builds],
    }
    for name, pair in jobs.items():
        best = [float("inf")] * len(pair)
        for _ in range(RUNS):
            for number, job in enumerate(pair):
                start = time.perf_counter()
                run(*job)
                best[number] = min(best[number], time.perf_counter() - start)
        old, new = best
        print(f"| {model.parent.name}, {name} | {old:.3f}, {new:.3f} = {old / new:.2f}× |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("builds", nargs=2, type=Path)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--simd", nargs="+", help="time `dusq bench` on these, not whole commands")
    parser.add_argument("--folder", default="/dev/shm", help="where archives are written")
    options = parser.parse_args()
    if options.simd:
        print("| | Bits | SQNR, dB | Encode | Decode |\n| --- | --- | --- | --- | --- |")
        for model in options.models:
            for simd in options.simd:
                in_memory(options.builds, model, simd)
        return
    print("| | Seconds |\n| --- | --- |")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        for model in options.models:
            commands(options.builds, model, Path(folder))


if __name__ == "__main__":
    main()
