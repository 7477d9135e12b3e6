"""Averaging the gradients of `DistributedDataParallel` at 2 bits a value."""

import itertools
from typing import Any

import torch
import torch.distributed as dist

from .. import _native
from .._tensors import describe

# Numbers this process's buckets, so that each gets a new seed and a run can be repeated.
_buckets = itertools.count()


def gradient_hook(
    process_group: dist.ProcessGroup | None,
    bucket: dist.GradBucket,  # type: ignore[name-defined]
) -> torch.futures.Future[torch.Tensor]:
    """Average a bucket with no bias: `model.register_comm_hook(None, gradient_hook)`.

    In place of `None`, give the model's process group if that is not the default one.
    """
    gradients: torch.Tensor = bucket.buffer()
    ranks = dist.get_world_size(process_group)
    if gradients.is_sparse or ranks == 1:
        work = dist.all_reduce(gradients.div_(ranks), group=process_group, async_op=True)
        return _then(work, lambda done: done.value()[0])

    on_host = gradients.cpu()
    code, _, values = describe(on_host)
    coder = _native.Bucket(code, [gradient.numel() for gradient in bucket.gradients()], ranks)
    seed = next(_buckets) * dist.get_world_size() + dist.get_rank()
    sent = torch.empty(ranks * coder.message_len(), dtype=torch.uint8, device="cpu")
    coder.encode(values, seed, sent.numpy())

    # This exchange is waited for, since a callback could start the next one in a different order
    # on each rank.
    received = torch.empty_like(sent, device=gradients.device)
    dist.all_to_all_single(received, sent.to(gradients.device), group=process_group)
    mean = sent[: coder.message_len()]
    coder.average(received.cpu().numpy(), seed, mean.numpy())
    means = list(received.chunk(ranks))
    work = dist.all_gather(means, mean.to(gradients.device), group=process_group, async_op=True)

    def decode(done: torch.futures.Future[Any]) -> torch.Tensor:
        done.value()  # It raises if the exchange failed.
        coder.decode(received.cpu().numpy(), values)
        return gradients if on_host is gradients else gradients.copy_(on_host)

    return _then(work, decode)


def _then(work: Any, finish: Any) -> torch.futures.Future[torch.Tensor]:
    future: torch.futures.Future[torch.Tensor] = work.get_future().then(finish)
    return future
