"""Two builds of the dusq command side by side, on one thread.

    python benches/builds.py OLD NEW MODEL.safetensors... [--simd avx512 avx2 portable]

Times are the processor's, user and system, and the least of several runs in which the builds take
turns. `verify` maps an archive, checks every checksum and decodes every chunk.
"""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

Command = Sequence[str | Path]

ENCODING_RUNS, DECODING_RUNS = 3, 7
SIZES = {"default": [], "--bits 4": ["--bits", "4"]}


def seconds(command: Command, simd: str) -> float:
    environment = {**os.environ, "DUSQ_SIMD": simd}
    child = subprocess.Popen(
        [*command, "--threads", "1"], env=environment, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        raise SystemExit(f"{command} failed")
    return usage.ru_utime + usage.ru_stime


def race(name: str, commands: list[Command], runs: int, simd: str = "") -> None:
    turns = [[seconds(command, simd) for command in commands] for _ in range(runs)]
    old, new = (min(times) for times in zip(*turns, strict=True))
    print(f"| {name} | {old * 1e3:.0f} | {new * 1e3:.0f} | {old / new:.2f} |", flush=True)


def compare(builds: list[Path], model: Path, levels: list[str], folder: Path) -> None:
    archives = [folder / f"{number}.dusq" for number in range(len(builds))]
    pairs = list(zip(builds, archives, strict=True))
    for size, options in SIZES.items():
        name = f"{model.parent.name}, {size}"
        compress: list[Command] = [
            [build, "compress", model, "--force", "-o", own, *options] for build, own in pairs
        ]
        race(f"{name}, compress", compress, ENCODING_RUNS)
        for simd in levels:
            verify: list[Command] = [[build, "verify", own] for build, own in pairs]
            race(f"{name}, verify {simd}", verify, DECODING_RUNS, simd)
    verify = [[build, "verify", archives[0]] for build in builds]
    race(f"{model.parent.name}, verify the old build's archive", verify, DECODING_RUNS)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("builds", nargs=2, type=Path)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--simd", nargs="+", default=[""], help="the back ends to decode on")
    options = parser.parse_args()
    print("| | Old, ms | New, ms | Ratio |\n| --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        for model in options.models:
            compare(options.builds, model, options.simd, Path(folder))


if __name__ == "__main__":
    main()
