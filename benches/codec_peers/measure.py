"""Size, error and speed of one codec on one source."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .adapters import Clusterer, Codec
from .sources import Array, Source
from .timing import best_time


@dataclass(frozen=True)
class Measured:
    bits: float
    sqnr: float
    encode: float
    """Millions of weights a second, as is `decode`."""
    decode: float


def bits(codec: Codec, source: Source) -> float:
    return 8 * sum(len(codec.encode(tensor)) for tensor in source.tensors) / source.size


def sqnr(source: Source, decoded: Sequence[Array]) -> float:
    noise = sum(
        float(np.square(tensor.ravel().astype(np.float64) - restored.ravel()).sum())
        for tensor, restored in zip(source.tensors, decoded, strict=True)
    )
    return 10 * math.log10(source.energy / noise) if noise else math.inf


def measure(codec: Codec, source: Source) -> Measured:
    encoding, encoded = best_time(lambda: [codec.encode(tensor) for tensor in source.tensors])
    decoding, decoded = best_time(lambda: [codec.decode(item) for item in encoded])
    size = math.nan if isinstance(codec, Clusterer) else sum(map(len, encoded))
    return Measured(
        bits=8 * size / source.size,
        sqnr=sqnr(source, decoded),
        encode=source.size / encoding / 1e6,
        decode=source.size / decoding / 1e6,
    )
