"""The lossless codec beside ZipNN, on whole models. Speeds are in MB/s.

Both return new buffers, and faulting in fresh pages can take longer than either takes to fill
them. Which pages a buffer gets is up to glibc's malloc, so it is told: first to give back all
that is free before each run, as in a new process, and then to keep everything.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch

from .adapters import Dusq, ZipNn
from .measure import best_time
from .report import Check, Row, faster
from .sources import model_tensors

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
# A virtual machine can take several runs to get the pages from its host.
PATIENCE = 10.0


def _bytes_of(tensor: torch.Tensor) -> bytes:
    return tensor.view(torch.uint8).numpy().tobytes()


def _row(model: Path, pages: str, prepare: Callable[[], None]) -> Row:
    tensors = model_tensors(model)
    dtype = max(tensors, key=lambda tensor: tensor.numel()).dtype
    whole = torch.cat([tensor.flatten() for tensor in tensors if tensor.dtype == dtype])
    del tensors
    original = _bytes_of(whole)

    ours = Dusq("pt", codec="lossless")
    our_encoding, archive = best_time(lambda: ours.encode(whole), prepare, PATIENCE)
    our_decoding, restored = best_time(lambda: ours.decode(archive), prepare, PATIENCE)

    peer, buffer = ZipNn(dtype), bytearray(original)

    def refill() -> None:
        buffer[:] = original
        prepare()

    encoding, packed = best_time(lambda: peer.encode(buffer), refill, PATIENCE)
    decoding, unpacked = best_time(lambda: peer.decode(packed), prepare, PATIENCE)
    if not _bytes_of(restored) == original == bytes(unpacked):
        raise SystemExit(f"{model} did not come back the same")
    size, their_size = len(archive) / len(original), len(packed) / len(original)
    megabytes = len(original) / 1e6
    return {
        "Model": f"{model.name}, {str(dtype).removeprefix('torch.')}",
        "Pages": pages,
        "Size / ZipNN": Check(f"{size:.2%} / {their_size:.2%}", size <= their_size),
        "Encode": faster(megabytes / our_encoding, megabytes / encoding, 2),
        "Decode": faster(megabytes / our_decoding, megabytes / decoding, 2),
    }


def table(models: Sequence[Path]) -> Iterator[Row]:
    libc = ctypes.CDLL(None)
    for model in models:
        yield _row(model, "fresh", lambda: libc.malloc_trim(0))
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, -1)
    for model in models:
        yield _row(model, "reused", lambda: None)
