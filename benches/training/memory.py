"""The time that one thread takes over a bucket of gradients, and over a sparse update."""

import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import dusq
import torch
import torch.distributed as dist
from dusq._native import Bucket
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook

# One block of a transformer, and a bucket of about DistributedDataParallel's usual 25 MiB.
SHAPES = [(2304, 768), (2304,), (768, 768), (768,), (3072, 768), (3072,), (768, 3072), (768,)]


def fastest(work: Callable[[], object], prepare: Callable[[], object] = tuple) -> float:
    """In milliseconds of CPU time, which other work on the machine sways less than the clock."""
    times = []
    for _ in range(5):
        prepare()
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return 1e3 * min(times)


def bucket() -> None:
    lens = [torch.Size(shape).numel() for shape in SHAPES]
    gradients = torch.randn(sum(lens))
    buffer = gradients.clone()
    views = [
        part.view(shape) for part, shape in zip(torch.split(buffer, lens), SHAPES, strict=True)
    ]
    peers: Any = SimpleNamespace(
        buffer=lambda: buffer, gradients=lambda: views, index=lambda: 0, is_last=lambda: True
    )

    def power_sgd(rank: int) -> float:
        # With one process, nothing is sent.
        state = powerSGD_hook.PowerSGDState(None, rank, 2)
        state.iter = 2
        return fastest(
            lambda: powerSGD_hook.powerSGD_hook(state, peers).wait(),
            lambda: buffer.copy_(gradients),
        )

    def ours(ranks: int) -> float:
        values = buffer.view(torch.uint8).numpy()

        def work() -> None:
            coder = Bucket("F32", lens, ranks)
            messages = torch.empty(ranks * coder.message_len(), dtype=torch.uint8).numpy()
            mean = torch.empty(coder.message_len(), dtype=torch.uint8).numpy()
            coder.encode(values, 1, messages)
            coder.average(messages, 2, mean)
            coder.decode(messages, values)

        return fastest(work, lambda: buffer.copy_(gradients))

    print(f"A bucket of {len(buffer):,} f32 gradients")
    store = dist.HashStore()  # type: ignore[attr-defined]
    dist.init_process_group("gloo", store=store, rank=0, world_size=1)
    for rank in (1, 4):
        print(f"| PowerSGD at rank {rank} | {power_sgd(rank):.1f} ms |")
    dist.destroy_process_group()
    for ranks in (2, 4):
        print(f"| dusq among {ranks} processes: encode, average, decode | {ours(ranks):.1f} ms |")


def update() -> None:
    old = {
        f"layers.{layer}.{number}.weight": (0.02 * torch.randn(shape)).bfloat16()
        for layer in range(8)
        for number, shape in enumerate(SHAPES)
    }
    # A step of training moves a bf16 weight to its neighbour, if at all.
    new = {}
    for name, weights in old.items():
        draws = torch.rand(weights.shape)
        steps = (draws < 0.005).short() - (draws > 0.995).short()
        new[name] = (weights.view(torch.int16) + steps).view(torch.bfloat16)

    def plain() -> list[tuple[torch.Tensor, torch.Tensor]]:
        pairs = ((new[name].view(-1), old[name].view(-1)) for name in old)
        return [(at := (now != then).nonzero()[:, 0], now[at]) for now, then in pairs]

    def make() -> bytes:
        return dusq.save(new, base=old, codec="lossless", threads=1)

    data, weights_now = make(), {name: weights.clone() for name, weights in old.items()}

    def reset() -> None:
        for name, weights in weights_now.items():
            weights.copy_(old[name])

    def apply() -> None:
        dusq.load(data, "pt", base=weights_now, out=weights_now, threads=1)

    def read() -> list[object]:
        return [weights.view(-1).view(torch.int64).numpy().max() for weights in old.values()]

    count = sum(weights.numel() for weights in old.values())
    changed = sum(len(at) for at, _ in plain())
    print(f"An update to {changed:,} of {count:,} bf16 weights, in {len(data):,} bytes")
    print(f"| `(new != old).nonzero()` and a gather | {fastest(plain):.1f} ms |")
    print(f"| `dusq.save(new, base=old)` | {fastest(make):.1f} ms |")
    print(f"| One pass that reads the weights | {fastest(read):.1f} ms |")
    print(f"| `dusq.load(data, base=weights, out=weights)` | {fastest(apply, reset):.1f} ms |")
    assert all(torch.equal(weights_now[name], new[name]) for name in new)


if __name__ == "__main__":
    torch.set_num_threads(1)
    bucket()
    update()
