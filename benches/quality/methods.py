"""The compressors under test. Each one writes the weights it restores, and returns its size."""

import argparse
import ctypes
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import torch
from safetensors.torch import save_file
from torch import Tensor

from .results import CALIBRATED, UNCALIBRATED
from .subject import Subject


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

    @property
    def is_calibrated(self) -> bool:
        """Whether it sees data."""

    def round_trip(self, subject: Subject, restored: Path) -> int:
        """Writes the restored weights file and returns the compressed size in bytes."""


@dataclass(frozen=True)
class Dusq:
    """The real command, there and back."""

    program: Path
    options: tuple[str, ...]
    is_calibrated: bool
    base: Path | None

    @property
    def tool(self) -> str:
        return CALIBRATED if self.is_calibrated else UNCALIBRATED

    @property
    def setting(self) -> str:
        return " ".join((("--base",) if self.base else ()) + self.options) or "default"

    def round_trip(self, subject: Subject, restored: Path) -> int:
        archive = restored.with_suffix(".dusq")
        statistics = ["--calibration", str(subject.calibration)] if self.is_calibrated else []
        self._run("compress", subject.checkpoint.path, "-o", archive, *self.options, *statistics)
        self._run("decompress", archive, "-o", restored)
        return archive.stat().st_size

    def _run(self, *arguments: str | Path) -> None:
        base: list[str | Path] = ["--base", self.base] if self.base else []
        subprocess.run([self.program, *arguments, *base], check=True, stdout=subprocess.DEVNULL)


# The values of `enum ggml_type`.
GGML_TYPES = {"Q3_K": 11, "Q4_K": 12, "Q6_K": 14, "IQ4_XS": 23}
_GGML_BLOCK = 256
_GGML_SMALLEST = 4096


@dataclass(frozen=True)
class Ggml:
    """One ggml type on every flattened matrix. `llama.py` has `llama-quantize`'s mixes."""

    library: Path
    setting: str
    tool = "ggml"
    is_calibrated = False

    def round_trip(self, subject: Subject, restored: Path) -> int:
        tensors, size = dict(subject.checkpoint.tensors), 0
        for name, tensor in subject.checkpoint.weights.items():
            if not is_quantized_by_ggml(tensor):
                size += tensor.nbytes
                continue
            blocks = quantize(self.library, self.setting, tensor).blocks
            tensors[name] = _dequantize(self.library, self.setting, blocks, tensor)
            size += blocks.nbytes
        save_file(tensors, restored, {"format": "pt"})
        return size


def is_quantized_by_ggml(tensor: Tensor) -> bool:
    return tensor.dim() >= 2 and tensor.numel() >= _GGML_SMALLEST


class Quantized(NamedTuple):
    blocks: Tensor
    seconds: float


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
    """NNCodec with its trellis, and a step for each tensor."""

    qp: int
    tool = "NNCodec"
    is_calibrated = False

    @property
    def setting(self) -> str:
        return f"qp {self.qp}"

    def round_trip(self, subject: Subject, restored: Path) -> int:
        from nncodec import nnc  # Slow to import, and needed for vision models only.

        checkpoint = subject.checkpoint
        arrays = {name: t.float().numpy() for name, t in checkpoint.weights.items()}
        stream = nnc.compress(
            arrays,
            os.devnull,
            qp=self.qp,
            # Its default of -75 costs MobileNetV2 0.13 bits more, for the same damage.
            nonweight_qp=min(self.qp - 14, -48),
            use_dq=True,
            opt_qp=True,
            return_bitstream=True,
        )
        size = len(stream)
        decoded = {name: torch.from_numpy(a) for name, a in nnc.decompress(stream).items()}
        save_file(checkpoint.tensors | decoded, restored, {"format": "pt"})
        return size
