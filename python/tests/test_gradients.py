import os

import dusq
import numpy as np
import pytest
import torch
import torch.distributed as dist
from dusq.distributed import gradient_hook
from torch.nn.parallel import DistributedDataParallel

RANKS = 3


def network(dtype=torch.float32):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(64, 300), torch.nn.Tanh(), torch.nn.Linear(300, 64)]
    return torch.nn.Sequential(torch.nn.Embedding(50, 64), *layers).to(dtype)


def hooked(model, group=None):
    model = DistributedDataParallel(model, bucket_cap_mb=0.05, process_group=group)
    model.register_comm_hook(group, gradient_hook)
    return model


def gradients(model, rank, factor=1.0):
    model.zero_grad()
    tokens = torch.arange(8, device=next(model.parameters()).device) + 4 * rank
    (model(tokens).float().square().sum() * factor).backward()
    return torch.cat([p.grad.to_dense().flatten().float() for p in model.parameters()])


def exact(ranks):
    return torch.stack([gradients(network(), rank) for rank in ranks]).mean(0)


def error(found, wanted):
    return ((found - wanted).square().sum() / wanted.square().sum()).item()


def check_on_one_rank(rank, store):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=RANKS)
    wanted = exact(range(RANKS))
    for dtype in (torch.float32, torch.bfloat16):
        model = hooked(network(dtype))
        steps = torch.stack([gradients(model, rank) for _ in range(30)])
        assert 0.1 < error(steps[-1], wanted) < 0.35
        assert error(steps.mean(0), wanted) < 0.35 / 30
        firsts = steps.clone()
        dist.broadcast(firsts, 0)
        assert torch.equal(steps, firsts)

        # As with loss scaling: every rank sees the overflow, and the next step is sound.
        assert not gradients(model, rank, np.inf if rank == 1 else 1.0).isfinite().all()
        assert error(gradients(model, rank), wanted) < 0.35

    sparse = network()
    sparse[0].sparse = True
    found = gradients(hooked(sparse), rank)
    assert error(found[: 50 * 64], wanted[: 50 * 64]) < 1e-9 and error(found, wanted) < 0.35

    groups = [dist.new_group([0, 1]), dist.new_group([2])]
    found = gradients(hooked(network(), groups[rank // 2]), rank)
    assert error(found, exact([0, 1])) < 0.35 if rank < 2 else torch.equal(found, exact([2]))
    dist.destroy_process_group()


@pytest.mark.skipif(not dist.is_gloo_available(), reason="it needs gloo")
def test_ranks_get_the_same_unbiased_mean():
    torch.multiprocessing.spawn(check_on_one_rank, (os.path.abspath("store"),), RANKS)


def test_unbiased_updates_average_out(weights, sqnr):
    update = weights(100, 200)
    messages = [dusq.encode(update, codec="unbiased") for _ in range(100)]
    assert {len(message) for message in messages} == {len(messages[0])}
    assert len(messages[0]) <= 66 * -(-update.size // 256) + 80  # its blocks, and the frame
    assert sqnr(update, np.mean([dusq.decode(message) for message in messages], 0)) > 28
    assert len({dusq.encode(update, codec="unbiased", seed=5) for _ in range(2)}) == 1
