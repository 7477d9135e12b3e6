"""Runs whatever the results do not hold yet."""

import json
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from safetensors.torch import save_file

from . import lowrank
from .networks import USE_CASES
from .pipelines import CLUSTERS, FULL_GRID, GRIDS, is_quantized
from .results import Results, Row


def measure(
    name: str, images: Path, work: Path, full: bool, sizes: Results, starts: Results
) -> None:
    """One network, as it is and at each working point."""
    case = USE_CASES[name]
    network = case.load(images, 10 if full else 1)
    weights = network.weights()
    count = sum(tensor.numel() for tensor in weights.values())
    top = max(case.energies)
    factors = lowrank.cached_factors(network.matrices(), top, work / f"{name}-{top}.factors")

    for energy in (1.0, *case.energies):
        version = {"network": name, "energy": energy}
        stored = weights if energy == 1 else lowrank.version(weights, factors, energy)
        if not starts.where(**version):
            starts.add([version | row for row in compare_starts(stored, work)])

        pipelines = FULL_GRID if full else GRIDS[case.is_large, energy < 1]
        missing = [each for each in pipelines if not sizes.where(**version, **asdict(each))]
        if not missing:
            continue
        # Quantization is judged against its input, which may be a low-rank version.
        reference = network.run(stored)
        for pipeline in missing:
            print(name, energy, pipeline, file=sys.stderr)
            decoded, size, sqnr = pipeline.apply(stored)
            output = reference if decoded is stored else network.run(decoded)
            row = version | asdict(pipeline) | {"bits": 8 * size / count, "sqnr": sqnr}
            sizes.add([row | network.judge(output, reference)])


def compare_starts(stored: lowrank.Tensors, work: Path) -> list[Row]:
    """SQNR and iterations from each start, by `dusq analyze`."""
    rows = []
    with tempfile.TemporaryDirectory(dir=work) as folder:
        path = Path(folder) / "weights.safetensors"
        save_file({name: tensor for name, tensor in stored.items() if is_quantized(tensor)}, path)
        for clusters in CLUSTERS:
            command = [
                "dusq",
                "analyze",
                str(path),
                "--tensor=*",
                f"--clusters={clusters}",
                "--json",
            ]
            rows += start_rows(json.loads(subprocess.check_output(command))["starts"])
    return rows


def start_rows(found: Row) -> list[Row]:
    def row(kind: str, factor: float | str, outcome: Row, wins: int | str) -> Row:
        start = {"clusters": found["clusters"], "kind": kind, "pdf_factor": factor}
        return start | outcome | {"wins": wins, "tensors": found["tensors"]}

    rows = [row("default", "", found["regrouped"], "")]
    for each in found["by_factor"]:
        rows.append(row("both", each["pdf_factor"], each["both_bounds"], each["upper_bound_helps"]))
        rows.append(
            row("lower", each["pdf_factor"], each["lower_bound"], each["upper_bound_hurts"])
        )
    return rows
