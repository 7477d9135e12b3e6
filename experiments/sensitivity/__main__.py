"""Says by how much to change each constant of the plan that sees no data, and what that gains.

Each model is compressed by the real command, and its statistics price the error of every row and
column. Adding 1 to a weight's sensitivity halves its damage and costs it half a bit, so the damage
at equal size is a convex function of the changes.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from .rules import Features, features

_BITS = "5"
# Holds a constant where it is, unless the models agree that it should move.
_RIDGE = 0.002


@dataclass
class Priced:
    """A tensor's features, and the damage that each of its rows and columns does."""

    features: Features
    rows: Tensor
    columns: Tensor


def price(program: Path, folder: Path, calibration: Path) -> list[Priced]:
    statistics, path = load_file(calibration), folder / "model.safetensors"
    weights = {name: t for name, t in load_file(path).items() if f"{name}/rows" in statistics}
    architecture = json.loads((folder / "config.json").read_bytes()).get("architectures", [""])[0]
    has_head = "LM" in architecture or "Generation" in architecture
    priced = []
    with tempfile.TemporaryDirectory() as scratch:
        archive, output = Path(scratch, "a.dusq"), Path(scratch, "a.safetensors")
        for arguments in (
            ("compress", path, "--bits", _BITS, "-o", archive),
            ("decompress", archive, "-o", output),
        ):
            subprocess.run([program, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
        restored = load_file(output)
        for name, entry in features(weights, has_head).items():
            rows, columns = statistics[f"{name}/rows"], statistics[f"{name}/columns"]
            errors = (restored[name] - weights[name]).float().square_().reshape(len(rows), -1)
            if errors.any():
                priced.append(Priced(entry, rows * (errors @ columns), columns * (rows @ errors)))
    return priced


class Model:
    """All tensors of a model, laid out so that a forecast is a few products."""

    def __init__(self, tensors: Sequence[Priced], names: Sequence[str]) -> None:
        self._sizes = torch.tensor([len(t.rows) * len(t.columns) for t in tensors]).double()
        self._damages = torch.stack([t.rows.sum() for t in tensors]).double()
        table = [[t.features.tensor.get(name, 0) for name in names] for t in tensors]
        self._features = torch.tensor(table, dtype=torch.float64)
        self._lines = []
        for at, tensor in enumerate(tensors):
            sides = (tensor.rows, tensor.features.rows), (tensor.columns, tensor.features.columns)
            for damages, lines in sides:
                for name, values in lines.items():
                    self._lines.append((at, names.index(name), *_binned(damages, values)))

    def forecast(self, changes: Tensor) -> Tensor:
        """Returns the log2 of the damage with these changes over today's, at equal size."""
        added = gained = self._features @ changes
        if self._lines:
            ats, constants, shares, values, means = map(
                torch.tensor, zip(*self._lines, strict=True)
            )
            slopes = changes[constants]
            left = (shares * 2 ** (-slopes[:, None] * values)).sum(1)
            added, gained = (
                added.index_add(0, ats, slopes * means),
                gained.index_add(0, ats, -left.log2()),
            )
        damage: Tensor = self._damages @ 2**-gained / self._damages.sum()
        return damage.log2() + self._sizes @ added / self._sizes.sum()


def _binned(damages: Tensor, values: Tensor) -> tuple[list[float], list[float], float]:
    """Returns the share of the damage and the mean feature in each of 16 bins, and the mean."""
    order = values.argsort().tensor_split(16)
    shares = [(damages[part].sum() / damages.sum()).item() for part in order]
    return shares, [values[part].mean().nan_to_num().item() for part in order], values.mean().item()


def fit(models: Sequence[Model], count: int) -> Tensor:
    changes = torch.zeros(count, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([changes], max_iter=40, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        mean = torch.stack([model.forecast(changes) for model in models]).mean()
        total = mean + _RIDGE * changes.square().sum()
        torch.autograd.backward(total)
        return total

    optimizer.step(loss)  # type: ignore[no-untyped-call]
    return changes.detach()


def report(priced: Mapping[str, list[Priced]]) -> None:
    all_features = [tensor.features for tensors in priced.values() for tensor in tensors]
    names = sorted({name for f in all_features for name in (*f.tensor, *f.rows, *f.columns)})
    models = {label: Model(tensors, names) for label, tensors in priced.items()}
    changes = fit(list(models.values()), len(names))
    print("| Constant | Add |\n| --- | ---: |")
    for name, change in zip(names, changes.tolist(), strict=True):
        print(f"| {name} | {round(8 * change) / 8:+g} |")
    print("\n| Model | Damage over today's | If left out of the fit |\n| --- | ---: | ---: |")
    for label, model in models.items():
        unseen = fit([other for other in models.values() if other is not model], len(names))
        ratios = (f"{2 ** model.forecast(c).item():.2f}" for c in (changes, unseen))
        print(f"| {label} | {' | '.join(ratios)} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.sensitivity", description=__doc__)
    add = parser.add_argument
    add("--model", nargs=2, type=Path, action="append", required=True,
        metavar=("FOLDER", "STATISTICS"), help="give two or more")  # fmt: skip
    add("--dusq", type=Path, default=Path("target/release/dusq"), help="the command to fit")
    options = parser.parse_args()
    if len(options.model) < 2:
        parser.error("give --model twice or more")
    report({folder.name: price(options.dusq, folder, file) for folder, file in options.model})


if __name__ == "__main__":
    main()
