"""The lossy codecs' comparisons. Speeds are in millions of weights a second."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import dusq
import numpy as np

from .adapters import Dusq, Faiss, Kmeans1d, NnCodec, ScikitLearn
from .measure import bits, measure, sqnr
from .report import Check, Row, excess, faster, gain
from .sources import Array, Source
from .timing import best_time

DECIBELS_A_BIT = 20 * math.log10(2)
BEYOND_CACHE = 32 << 20


def _nncodec(source: Source, rate: float, trellis: bool) -> NnCodec:
    """NNCodec at the step that gives a Gaussian of the source's RMS about `rate` bits."""
    step = source.rms * math.sqrt(2 * math.pi * math.e) / 2 ** (rate + trellis)
    return NnCodec(round(4 * math.log2(step)), trellis)


def trellis(sources: Sequence[Source], rates: Sequence[float]) -> Iterator[Row]:
    for source in sources:
        for rate in rates:
            peer = _nncodec(source, rate, trellis=True)
            theirs = measure(peer, source)
            step = peer.step
            for _ in range(4):
                step *= 2 ** (bits(Dusq(codec="uniform", step=step), source) - theirs.bits)
            ours = measure(Dusq(codec="uniform", step=step), source)
            # What is left of the difference in size, a few thousandths of a bit.
            level = ours.sqnr + DECIBELS_A_BIT * (theirs.bits - ours.bits)
            yield {
                "Source": source.name,
                "Bits": f"{theirs.bits:.2f}",
                "SQNR, dB": f"{level:.2f}",
                "Over NNCodec": gain(level, theirs.sqnr, 0 if source.real else -0.1),
                "Encode": faster(ours.encode, theirs.encode, 40),
                "Decode": faster(ours.decode, theirs.decode, 40),
            }


def _entropy(tensor: Array, step: float) -> float:
    counts = np.unique(np.rint(tensor / step), return_counts=True)[1]
    return float(counts @ np.log2(tensor.size / counts))


def _decode_beside_fill(codec: Dusq, source: Source) -> Check:
    """Both write to main memory: the source's largest matrix is repeated to outgrow the cache."""
    matrix = max(source.tensors, key=lambda tensor: tensor.size)
    out = np.concatenate([matrix] * math.ceil(BEYOND_CACHE / matrix.size))
    encoded = codec.encode(out)
    decoding, _ = best_time(lambda: dusq.decode(encoded, out=out, threads=1))
    filling, _ = best_time(lambda: out.fill(1))
    return faster(out.size / decoding / 1e6, out.size / filling / 1e6, 0.2)


def rounding(sources: Sequence[Source], rates: Sequence[float]) -> Iterator[Row]:
    for source in sources:
        for rate in rates:
            step = _nncodec(source, rate, trellis=False).step
            codec = Dusq(codec="uniform", step=step, no_trellis=True)
            ours = bits(codec, source)
            entropy = sum(_entropy(tensor, step) for tensor in source.tensors) / source.size
            yield {
                "Source": source.name,
                "Bits": f"{ours:.2f}",
                "Over the entropy": excess(ours, entropy, 0.01),
                "Decode / fill": _decode_beside_fill(codec, source),
            }


def cabac(sources: Sequence[Source], rates: Sequence[float]) -> Iterator[Row]:
    for source in sources:
        for rate in rates:
            peer = _nncodec(source, rate, trellis=False)
            codec = Dusq(codec="uniform", step=peer.step, no_trellis=True, entropy="cabac")
            ours, theirs = measure(codec, source), measure(peer, source)
            if abs(ours.sqnr - theirs.sqnr) > 0.01:
                raise SystemExit(f"the two steps differ: {ours.sqnr} and {theirs.sqnr} dB")
            yield {
                "Source": source.name,
                "Bits": f"{ours.bits:.2f}",
                "Size over NNCodec": excess(ours.bits, theirs.bits, 0),
                "Encode": faster(ours.encode, theirs.encode, 2),
                "Decode": faster(ours.decode, theirs.decode, 2),
            }


def codebook(sources: Sequence[Source]) -> Iterator[Row]:
    for source in sources:
        for clusters in (16, 256):
            ours = measure(Dusq(codec="codebook", clusters=clusters), source)
            scikit = measure(ScikitLearn(clusters), source)
            faiss = measure(Faiss(clusters), source)
            # The exact method takes too much time and memory for more centres.
            best = measure(Kmeans1d(clusters), source) if clusters == 16 else None
            yield {
                "Source": source.name,
                "Centres": str(clusters),
                "SQNR, dB": f"{ours.sqnr:.2f}",
                "Over scikit-learn": gain(ours.sqnr, scikit.sqnr, 0),
                "Over faiss": f"{ours.sqnr - faiss.sqnr:+.2f}",
                "Over the optimum": gain(ours.sqnr, best.sqnr, -0.05) if best else "",
                "Encode / scikit-learn": faster(ours.encode, scikit.encode, 100),
                "Encode / faiss": faster(ours.encode, faiss.encode, 10),
            }


def start(sources: Sequence[Source]) -> Iterator[Row]:
    """What Lloyd's iteration alone loses from each start, as a mean over the real matrices."""
    matrices = [
        Source(source.name, [tensor], real=True)
        for source in sources
        for tensor in source.tensors
        if source.real
    ]

    def mean_sqnr(**options: Any) -> float:
        codec = Dusq(codec="codebook", **options)
        return fmean(
            sqnr(matrix, [codec.decode(codec.encode(matrix.tensors[0]))]) for matrix in matrices
        )

    for clusters in (16, 64, 256):
        regrouped = mean_sqnr(clusters=clusters)
        row: Row = {"Centres": str(clusters)}
        for factor in (0, 0.25, 0.5, 0.75, 0.9, 1):
            plain = mean_sqnr(clusters=clusters, pdf_factor=factor, plain_lloyd=True)
            row[f"F = {factor}"] = f"{plain - regrouped:+.2f}"
        yield row
