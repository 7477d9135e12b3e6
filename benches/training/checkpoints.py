"""The size of training checkpoints, and the loss of a run that is restarted from them ten times."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import dusq
import torch

from .tasks import TASKS, Task, loss, schedule

RESTARTS = 10


def train(task: Task, seed: int, steps: int, folder: Path | None) -> tuple[float, list[float]]:
    """Return the final loss. With a folder it restarts from a chain there, and gives the ratios."""
    torch.manual_seed(seed)
    model, base = task.model(), None
    ratios: list[float] = []
    optimizer = task.optimizer(model)
    scheduler = schedule(optimizer, steps)
    objects: dict[str, Any] = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    for step in range(1, steps + 1):
        optimizer.zero_grad()
        torch.autograd.backward(loss(model, task.batch(task.draw(seed, step - 1))))
        optimizer.step()
        scheduler.step()
        if folder and step % (steps // (RESTARTS + 1)) == 0 and len(ratios) < 2 * RESTARTS:
            path, archive = folder / "step.pt", folder / f"{step}.dusq"
            torch.save({key: it.state_dict() for key, it in objects.items()}, path)
            ratios.append(dusq.compress(path, folder / "alone.dusq", force=True)["ratio"])
            ratios.append(dusq.compress(path, archive, base=base)["ratio"])
            dusq.decompress(archive, path, base=base, force=True)
            base = archive
            for key, state in torch.load(path).items():
                objects[key].load_state_dict(state)
    return task.held_out_loss(model), ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--steps", type=int, default=600)
    given = parser.parse_args()
    torch.set_num_threads(1)
    for name in given.tasks:
        task = TASKS[name]()
        for seed in range(3):
            exact, _ = train(task, seed, given.steps, None)
            with tempfile.TemporaryDirectory() as folder:
                restarted, ratios = train(task, seed, given.steps, Path(folder))
            sizes = (f"{min(it):.1f} to {max(it):.1f}" for it in (ratios[::2], ratios[3::2]))
            row = f"{exact:.4f} | {restarted:.4f} | {' | '.join(sizes)}"
            print(f"| {name} | {seed} | {row} |", flush=True)


if __name__ == "__main__":
    main()
