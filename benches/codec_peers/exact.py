"""The lossless rivals behind one interface, on one thread, each with its checksum if it has one."""

from typing import Any

import numpy as np
import torch
from lmz import DEFAULT_CHUNK_SIZE, codec, planner
from openzl import ext as zl
from zipnn import ZipNN

# OpenZL is faster on pieces that stay in the cache than on a whole model.
OPENZL_PIECE = 1 << 20
# It has two checksums. The one that is left covers the stored bytes, as dusq's does.
DISABLED = 2


def _pieces(data: bytearray, size: int) -> list[memoryview]:
    return [memoryview(data)[start : start + size] for start in range(0, len(data), size)]


class ZipNn:
    """It reorders bits in place, so each call needs a buffer of its own."""

    def __init__(self, dtype: torch.dtype) -> None:
        name = str(dtype).removeprefix("torch.")
        self.coder = ZipNN(input_format="byte", bytearray_dtype=name, threads=1)

    def encode(self, data: bytearray) -> tuple[int, Any]:
        packed = self.coder.compress(data)
        return len(packed), packed

    def decode(self, packed: Any) -> list[Any]:
        return [self.coder.decompress(packed)]


class Lmz:
    """Its public calls take files, so this makes the ones that they make for each chunk."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.size = dtype.itemsize
        self.kind = planner.KIND_BF16 if dtype == torch.bfloat16 else planner.KIND_BYTES

    def encode(self, data: bytearray) -> tuple[int, Any]:
        chunks = []
        for piece in _pieces(data, DEFAULT_CHUNK_SIZE):
            parts, form, flags, checksum = codec.encode_chunk(piece, self.size, kind=self.kind)
            chunks.append((b"".join(parts), form, self.size, flags, len(piece), checksum))
        return sum(len(chunk[0]) for chunk in chunks), chunks

    def decode(self, chunks: Any) -> list[Any]:
        return [codec.decode_chunk(*chunk) for chunk in chunks]


class OpenZl:
    """Exponents through Huffman codes, and the rest as it is."""

    def __init__(self, dtype: torch.dtype) -> None:
        splits: dict[torch.dtype, Any] = {
            torch.float32: zl.nodes.Float32Deconstruct,
            torch.bfloat16: zl.nodes.BFloat16Deconstruct,
        }
        compressor, coded, stored = zl.Compressor(), zl.graphs.Huffman(), zl.graphs.Store()
        if dtype in splits:
            graph = splits[dtype]()(compressor, sign_frac=stored, exponent=coded)
        elif dtype.itemsize > 1:
            # Its own split of f16 stores the other 11 bits in 16.
            graph = zl.nodes.TransposeSplit()(compressor, coded)
        else:
            graph = coded(compressor)
        compressor.select_starting_graph(graph)
        self.compressor, self.words = compressor, np.dtype(f"u{dtype.itemsize}")
        self.writer, self.reader = zl.CCtx(), zl.DCtx()

    def _frame(self, piece: memoryview) -> bytes:
        self.writer.ref_compressor(self.compressor)
        self.writer.set_parameter(zl.CParam.FormatVersion, zl.MAX_FORMAT_VERSION)
        self.writer.set_parameter(zl.CParam.ContentChecksum, DISABLED)
        words = np.frombuffer(piece, self.words)
        frame: bytes = self.writer.compress([zl.Input(zl.Type.Numeric, words)])
        return frame

    def encode(self, data: bytearray) -> tuple[int, Any]:
        frames = [self._frame(piece) for piece in _pieces(data, OPENZL_PIECE)]
        return sum(map(len, frames)), frames

    def decode(self, frames: Any) -> list[Any]:
        return [self.reader.decompress(frame)[0].content.as_nparray() for frame in frames]


Rival = ZipNn | Lmz | OpenZl
RIVALS: dict[str, type[Rival]] = {"ZipNN": ZipNn, "lmz": Lmz, "OpenZL": OpenZl}
