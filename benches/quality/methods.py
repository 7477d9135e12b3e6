"""The compressors under test. Each one writes the weights it restores, and returns its size."""

import argparse
import ctypes
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Protocol

import torch
from safetensors.torch import save_file
from torch import Tensor

from .checkpoint import Checkpoint


def add_program_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--dusq", type=Path, default=Path("target/release/dusq"), help="the command under test")
    add("--ggml", type=Path, default=Path(sys.prefix, "lib/libggml-base.so"), help="ggml's library")


class Method(Protocol):
    @property
    def tool(self) -> str:
        """The program's name."""

    @property
    def setting(self) -> str:
        """What tells this method from the program's others."""

    def round_trip(self, checkpoint: Checkpoint, restored: Path) -> int:
        """Writes the restored weights file and returns the compressed size in bytes."""


@dataclass(frozen=True)
class Dusq:
    """The real command, there and back."""

    program: Path
    options: tuple[str, ...] = ()
    base: Path | None = None
    tool = "dusq"

    @property
    def setting(self) -> str:
        return " ".join((("--base",) if self.base else ()) + self.options) or "default"

    def round_trip(self, checkpoint: Checkpoint, restored: Path) -> int:
        archive = restored.with_suffix(".dusq")
        self._run("compress", checkpoint.path, "-o", archive, *self.options)
        self._run("decompress", archive, "-o", restored)
        return archive.stat().st_size

    def _run(self, *arguments: str | Path) -> None:
        base: list[str | Path] = ["--base", self.base] if self.base else []
        subprocess.run([self.program, *arguments, *base], check=True, stdout=subprocess.DEVNULL)


# The values of `enum ggml_type`.
GGML_TYPES = {"Q3_K": 11, "Q4_K": 12, "Q6_K": 14, "IQ4_XS": 23}
# What `llama-quantize` gives to half of the value and down projections in each mix.
GGML_MIXES = {"Q3_K": "Q4_K", "IQ4_XS": "IQ4_XS", "Q4_K": "Q6_K"}
_GGML_BLOCK = 256
_GGML_SMALLEST = 4096
_EMBEDDING = re.compile(r"(embed_tokens|embed_out|word_embeddings|wte|shared|lm_head)\.weight$")
_VALUE_OR_DOWN = re.compile(
    r"\.(v_proj|value|v|down_proj|mlp\.c_proj|dense_4h_to_h|\d+\.output\.dense|fc2|wo)\.weight$"
)


@dataclass(frozen=True)
class Ggml:
    """One ggml type on every flattened matrix, or a mix as `llama-quantize` makes them."""

    library: Path
    type_name: str
    mix: bool = False
    tool = "ggml"

    @property
    def setting(self) -> str:
        return f"{self.type_name} mix" if self.mix else self.type_name

    def round_trip(self, checkpoint: Checkpoint, restored: Path) -> int:
        tensors, size = dict(checkpoint.tensors), 0
        wider = _wider_layers(checkpoint) if self.mix else set()
        for name, tensor in checkpoint.weights.items():
            if not is_quantized_by_ggml(tensor):
                size += tensor.nbytes
                continue
            type_name = GGML_MIXES[self.type_name] if name in wider else self.type_name
            if self.mix and _EMBEDDING.search(name):
                type_name = "Q6_K"
            blocks = quantize(self.library, type_name, tensor).blocks
            tensors[name] = _dequantize(self.library, type_name, blocks, tensor)
            size += blocks.nbytes
        save_file(tensors, restored, {"format": "pt"})
        return size


def is_quantized_by_ggml(tensor: Tensor) -> bool:
    return tensor.dim() >= 2 and tensor.numel() >= _GGML_SMALLEST


def _wider_layers(checkpoint: Checkpoint) -> set[str]:
    """The value and down projections of the first and last eighth, and every third between."""
    names = filter(_VALUE_OR_DOWN.search, checkpoint.weights)
    layers = {name: int(re.findall(r"\.(\d+)\.", name)[0]) for name in names}
    n = max(layers.values(), default=0) + 1
    return {k for k, i in layers.items() if i < n // 8 or i >= 7 * n // 8 or (i - n // 8) % 3 == 2}


class Quantized(NamedTuple):
    blocks: Tensor
    seconds: float


# Tensors hash by identity, so a mix reuses the blocks of its plain types.
@lru_cache(maxsize=2048)
def quantize(library: Path, type_name: str, tensor: Tensor) -> Quantized:
    padding = -tensor.numel() % _GGML_BLOCK
    values = torch.nn.functional.pad(tensor.flatten().float(), (0, padding))
    blocks = torch.zeros(len(values), dtype=torch.uint8)
    function = ctypes.CDLL(str(library)).ggml_quantize_chunk
    function.restype = ctypes.c_size_t
    extent = map(ctypes.c_int64, (0, len(values) // _GGML_BLOCK, _GGML_BLOCK))
    start = time.perf_counter()
    size = function(GGML_TYPES[type_name], _pointer(values), _pointer(blocks), *extent, None)
    seconds = time.perf_counter() - start
    return Quantized(blocks[:size].clone(), seconds)


def _dequantize(library: Path, type_name: str, blocks: Tensor, like: Tensor) -> Tensor:
    values = torch.empty(like.numel() + -like.numel() % _GGML_BLOCK)
    symbol = "dequantize_row_" + type_name.lower().replace("_k", "_K")
    ctypes.CDLL(str(library))[symbol](
        _pointer(blocks), _pointer(values), ctypes.c_int64(len(values))
    )
    return values[: like.numel()].view(like.shape)


def _pointer(tensor: Tensor) -> ctypes.c_void_p:
    return ctypes.c_void_p(tensor.data_ptr())


@dataclass(frozen=True)
class NnCodec:
    """NNCodec with its trellis. Neither value of `opt_qp`, a step for each tensor, always wins."""

    qp: int
    opt_qp: bool

    @property
    def tool(self) -> str:
        return "NNCodec opt_qp" if self.opt_qp else "NNCodec"

    @property
    def setting(self) -> str:
        return f"qp {self.qp}"

    def round_trip(self, checkpoint: Checkpoint, restored: Path) -> int:
        from nncodec import nnc  # Slow to import, and needed for vision models only.

        arrays = {name: t.float().numpy() for name, t in checkpoint.weights.items()}
        stream = nnc.compress(
            arrays,
            os.devnull,
            qp=self.qp,
            # Its default of -75 costs MobileNetV2 0.13 bits more, for the same damage.
            nonweight_qp=min(self.qp - 14, -48),
            use_dq=True,
            opt_qp=self.opt_qp,
            return_bitstream=True,
        )
        size = len(stream)
        decoded = {name: torch.from_numpy(a) for name, a in nnc.decompress(stream).items()}
        save_file(checkpoint.tensors | decoded, restored, {"format": "pt"})
        return size
