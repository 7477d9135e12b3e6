"""Measures the processor time to compress and restore each input on one thread."""

import argparse
import resource
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path


def _size(path: Path) -> int:
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())


def _used() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _seconds(command: list[str | Path], output: Path) -> float:
    if output.is_dir():
        shutil.rmtree(output)
    output.unlink(missing_ok=True)
    started = _used()
    subprocess.run([*command, output], check=True, capture_output=True)
    return _used() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("inputs", nargs="+", type=Path)
    add("--dusq", default="target/release/dusq")
    add("--options", default="", type=shlex.split, help="for dusq compress")
    add("--lmz", type=shlex.split, help="the command of lmz, to time that too")
    add("--runs", type=int, default=5, help="the fastest counts")
    options = parser.parse_args()

    # Each program's two commands, and what comes between the input and the output.
    dusq = [options.dusq, "--threads=1"]
    programs = {"dusq": ([*dusq, "compress", *options.options], [*dusq, "decompress"], ["-o"])}
    if lmz := options.lmz:
        programs["lmz"] = ([*lmz, "compress", "-j1"], [*lmz, "decompress", "-j1"], [])
    times: dict[tuple[Path, str], list[tuple[float, float]]] = {}
    sizes = {}
    with tempfile.TemporaryDirectory() as scratch:
        archive, restored = Path(scratch, "archive"), Path(scratch, "restored")
        # Runs take turns, so that a slow spell of the machine falls on all alike.
        for path in options.inputs * options.runs:
            for name, (there, back, between) in programs.items():
                writing = _seconds([*there, path, *between], archive)
                reading = _seconds([*back, archive, *between], restored)
                times.setdefault((path, name), []).append((writing, reading))
                sizes[path, name] = _size(archive)

    fastest = {key: [min(side) for side in zip(*runs, strict=True)] for key, runs in times.items()}
    first = next(iter(fastest.values()))
    print("| Input | Program | Saved | Compress | Restore |\n| --- | --- | --- | --- | --- |")
    for (path, name), pair in fastest.items():
        cells = [
            f"{own:.3f} s ({own / other:.2f}×)" for own, other in zip(pair, first, strict=True)
        ]
        saved = 1 - sizes[path, name] / _size(path)
        print(f"| {path.name} | {name} | {saved:.2%} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
