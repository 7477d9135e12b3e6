"""The lossless codec beside ZipNN, lmz and OpenZL, on one thread. Speeds are in MB/s.

All return new buffers, and faulting in fresh pages can take longer than any takes to fill them.
Which pages a buffer gets is up to glibc's malloc, so it is told: first to give back all that is
free before each run, as in a new process, and then to keep everything.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import dusq
import torch

from .exact import RIVALS, Rival
from .report import Check, Row, faster
from .sources import model_tensors
from .timing import best_time

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
# Far more than the cache holds.
MOST_BYTES = 96 << 20
PATIENCE = 0.5
FP8_LARGEST = 448


@dataclass(frozen=True)
class Measured:
    size: int
    encoding: float
    decoding: float


def _weights(model: Path) -> Iterator[torch.Tensor]:
    """A model's matrices as one vector. One in f32 also gives f16, and fp8 scaled by tensor."""
    matrices = [tensor for tensor in model_tensors(model) if tensor.ndim > 1]
    changes: list[Callable[[torch.Tensor], torch.Tensor]] = [lambda matrix: matrix]
    if matrices[0].dtype == torch.float32:
        changes += [
            lambda matrix: matrix.half(),
            lambda matrix: (matrix * (FP8_LARGEST / matrix.abs().max())).to(torch.float8_e4m3fn),
        ]
    for change in changes:
        whole = torch.cat([change(matrix).flatten() for matrix in matrices])
        yield whole[-(MOST_BYTES // whole.itemsize) :].clone()


def _bytes_of(tensor: torch.Tensor) -> bytes:
    return tensor.view(torch.uint8).numpy().tobytes()


def _ours(whole: torch.Tensor, prepare: Callable[[], None]) -> Measured:
    encoding, archive = best_time(
        lambda: dusq.encode(whole, codec="lossless", threads=1), prepare, PATIENCE
    )
    decoding, restored = best_time(
        lambda: dusq.decode(archive, framework="pt", threads=1), prepare, PATIENCE
    )
    if _bytes_of(restored) != _bytes_of(whole):
        raise SystemExit("dusq did not give the same bytes back")
    return Measured(len(archive), encoding, decoding)


def _theirs(rival: Rival, original: bytes, prepare: Callable[[], None]) -> Measured:
    buffer = bytearray(original)

    def refill() -> None:
        buffer[:] = original
        prepare()

    encoding, (size, packed) = best_time(lambda: rival.encode(buffer), refill, PATIENCE)
    decoding, pieces = best_time(lambda: rival.decode(packed), prepare, PATIENCE)
    if b"".join(pieces) != original:
        raise SystemExit(f"{type(rival).__name__} did not give the same bytes back")
    return Measured(size, encoding, decoding)


def _row(name: str, whole: torch.Tensor, pages: str, prepare: Callable[[], None]) -> Row:
    original, ours = _bytes_of(whole), _ours(whole, prepare)
    rivals = {name: _theirs(make(whole.dtype), original, prepare) for name, make in RIVALS.items()}

    def speed(seconds: Callable[[Measured], float]) -> Check:
        best, megabytes = min(rivals, key=lambda name: seconds(rivals[name])), len(original) / 1e6
        check = faster(megabytes / seconds(ours), megabytes / seconds(rivals[best]), 2)
        return Check(f"{check.text} {best}", check.met)

    sizes = [measured.size for measured in (ours, *rivals.values())]
    return {
        "Model": f"{name}, {str(whole.dtype).removeprefix('torch.')}",
        "Pages": pages,
        " / ".join(["Size", *RIVALS]): Check(
            " / ".join(f"{size / len(original):.2%}" for size in sizes),
            ours.size <= 1.005 * min(sizes),
        ),
        "Encode / the fastest": speed(lambda measured: measured.encoding),
        "Decode / the fastest": speed(lambda measured: measured.decoding),
    }


def table(models: Sequence[Path]) -> Iterator[Row]:
    libc = ctypes.CDLL(None)
    inputs = [(model.name, whole) for model in models for whole in _weights(model)]
    for name, whole in inputs:
        yield _row(name, whole, "fresh", lambda: libc.malloc_trim(0))
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, -1)
    for name, whole in inputs:
        yield _row(name, whole, "reused", lambda: None)
