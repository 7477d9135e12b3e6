"""Data-parallel training under each communication hook: bytes, time a step and final loss.

torchrun --nproc-per-node 2 -m benches.training.gradients
"""

import argparse
import contextlib
import os
import socket
import stat
import statistics
import struct
import time

import torch
import torch.distributed as dist
from dusq.distributed import gradient_hook
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.nn.parallel import DistributedDataParallel

from .tasks import TASKS, Task, loss, schedule

HOOKS = ["none", "fp16", "PowerSGD", "dusq"]
# PowerSGD cannot start sooner, so the earlier steps are not counted for any hook.
WARM_UP = 2


def received() -> int:
    """The bytes that this process's TCP connections have received, by Linux's count."""
    total = 0
    for number in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if not stat.S_ISSOCK(os.fstat(number).st_mode):
                continue
            with socket.fromfd(number, socket.AF_INET, socket.SOCK_STREAM) as connection:
                info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 136)
            total += struct.unpack_from("Q", info, 128)[0]
    return total


def train(task: Task, hook: str, seed: int, steps: int) -> tuple[float, float, float]:
    """Return the bits received for each parameter and step, the seconds a step, and the loss."""
    torch.manual_seed(seed)
    # With more than one bucket, PowerSGD's callbacks wait for each other on gloo's two threads.
    model = DistributedDataParallel(task.model(), bucket_cap_mb=100 if hook == "PowerSGD" else None)
    if hook == "fp16":
        model.register_comm_hook(None, default_hooks.fp16_compress_hook)
    elif hook == "PowerSGD":
        state = powerSGD_hook.PowerSGDState(None, 4, WARM_UP)
        model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    elif hook == "dusq":
        model.register_comm_hook(None, gradient_hook)
    optimizer = task.optimizer(model)
    scheduler, times, before = schedule(optimizer, steps), [], 0
    for step in range(steps):
        before = received() if step == WARM_UP else before
        started = time.perf_counter()
        numbers = task.draw(seed, step).chunk(dist.get_world_size())[dist.get_rank()]
        optimizer.zero_grad()
        torch.autograd.backward(loss(model, task.batch(numbers)))
        optimizer.step()
        scheduler.step()
        times.append(time.perf_counter() - started)
    values = (steps - WARM_UP) * sum(parameter.numel() for parameter in model.parameters())
    bits = 8 * (received() - before) / values
    final = task.held_out_loss(model.module) if dist.get_rank() == 0 else 0.0
    return bits, statistics.median(times), final


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--hooks", nargs="+", choices=HOOKS, default=HOOKS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=400)
    given = parser.parse_args()
    dist.init_process_group("gloo")
    for name in given.tasks:
        task = TASKS[name]()
        for hook in given.hooks:
            runs = [train(task, hook, seed, given.steps) for seed in range(given.seeds)]
            bits, seconds, losses = zip(*runs, strict=True)
            if dist.get_rank() == 0:
                each = ", ".join(f"{final:.4f}" for final in losses)
                row = f"{max(bits):.2f} bits received | {1e3 * min(seconds):.1f} ms | {each}"
                print(f"| {name} | {dist.get_world_size()} | {hook} | {row} |", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
