"""Exports models to ONNX, and measures dusq's damage to each beside that to its safetensors."""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import safetensors.torch
import torch
import transformers
from torch import Tensor

_WINDOW = 128


class _FirstOutput(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor) -> Any:
        return self.model(tokens, attention_mask=torch.ones_like(tokens))[0]


def _run(path: Path, tokens: Tensor) -> Tensor:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(path, options)
    return torch.from_numpy(session.run(None, {"tokens": tokens.numpy()})[0])


def _damage(expected: Tensor, found: Tensor, are_logits: bool) -> float:
    """The mean KL divergence of logits, or the relative squared error of other outputs."""
    if not are_logits:
        return float((found - expected).square().sum() / expected.square().sum())
    expected, found = expected.log_softmax(-1), found.log_softmax(-1)
    return float((expected.exp() * (expected - found)).sum(-1).mean())


def _round_trip(dusq: str, path: Path, *options: str) -> tuple[Path, int]:
    """Returns the restored file, and the archive's size."""
    archive, restored = path.with_suffix(".dusq"), path.with_stem("restored")
    for command in (["compress", path, *options], ["decompress", archive, "-o", restored]):
        subprocess.run([dusq, *map(str, command), "--force"], check=True, capture_output=True)
    return restored, archive.stat().st_size


def _measure(folder: Path, options: argparse.Namespace, scratch: Path) -> None:
    architecture = transformers.AutoConfig.from_pretrained(folder).architectures[0]
    model = getattr(transformers, architecture).from_pretrained(folder, dtype=torch.float32)
    model.config.use_cache = False
    # Nothing that is measured passes through it, and it would take a share of the size.
    model.pooler = None
    wrapped, are_logits = _FirstOutput(model).eval(), model.get_output_embeddings() is not None
    text = options.text.read_text(encoding="utf-8")[: 10 * options.tokens]
    ids = transformers.AutoTokenizer.from_pretrained(folder).encode(text)[: options.tokens]
    tokens = torch.from_numpy(np.reshape(ids, (-1, _WINDOW)))

    exported, plain = scratch / "model.onnx", scratch / "model.safetensors"
    torch.onnx.export(wrapped, (tokens,), exported, input_names=["tokens"], dynamo=False)
    safetensors.torch.save_file({k: v.clone() for k, v in model.state_dict().items()}, plain)
    expected = _run(exported, tokens)
    for bits in options.bits:
        restored, size = _round_trip(options.dusq, exported, "--bits", bits)
        in_onnx = _damage(expected, _run(restored, tokens), are_logits)
        restored, _ = _round_trip(options.dusq, plain, "--size", str(size))
        model.load_state_dict(safetensors.torch.load_file(restored))
        with torch.no_grad():
            in_plain = _damage(expected, wrapped(tokens), are_logits)
        cells = f"{size / 1e6:.1f} MB | {in_plain:.3g} | {in_onnx:.3g} | {in_onnx / in_plain:.2f}"
        print(f"| {folder.name} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="+", type=Path, help="transformers folders of text models")
    add("--text", type=Path, required=True)
    add("--tokens", type=int, default=2048, help=f"a multiple of {_WINDOW}")
    add("--bits", nargs="+", default=["4", "6"])
    add("--dusq", default="target/release/dusq")
    options = parser.parse_args()
    print("| Model | Size | safetensors | ONNX | Ratio |\n| --- | --- | --- | --- | --- |")
    for folder in options.models:
        with tempfile.TemporaryDirectory() as scratch:
            _measure(folder, options, Path(scratch))


if __name__ == "__main__":
    main()
