"""Writes a safetensors file's tensors in each of the other formats, with that format's own library."""

import argparse
import shutil
from pathlib import Path

import gguf
import onnx
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from torch import Tensor

_TYPES = {
    torch.float32: (gguf.GGMLQuantizationType.F32, onnx.TensorProto.FLOAT),
    torch.float16: (gguf.GGMLQuantizationType.F16, onnx.TensorProto.FLOAT16),
    torch.bfloat16: (gguf.GGMLQuantizationType.BF16, onnx.TensorProto.BFLOAT16),
}


def _write_gguf(tensors: dict[str, Tensor], path: Path) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor.view(torch.uint8).numpy(), raw_dtype=_TYPES[tensor.dtype][0])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _write_onnx(tensors: dict[str, Tensor], out: Path) -> None:
    model = onnx.helper.make_model(onnx.helper.make_graph([], "weights", [], []))
    for name, tensor in tensors.items():
        raw, code = tensor.view(torch.uint8).numpy().tobytes(), _TYPES[tensor.dtype][1]
        model.graph.initializer.add(name=name, data_type=code, dims=tensor.shape, raw_data=raw)
    onnx.save(model, out / "model.onnx")
    (out / "onnx-external").mkdir()
    onnx.save(model, out / "onnx-external/model.onnx", save_as_external_data=True, location="data")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("out", type=Path, help="a new folder")
    options = parser.parse_args()
    out, tensors = options.out, safetensors.torch.load_file(options.weights)
    out.mkdir(parents=True)
    shutil.copy(options.weights, out / "model.safetensors")
    torch.save(tensors, out / "zipped.pt")
    torch.save(tensors, out / "older.pt", _use_new_zipfile_serialization=False)
    dcp.state_dict_saver.save(tensors, checkpoint_id=out / "distributed")
    floats = {name: tensor for name, tensor in tensors.items() if tensor.dtype in _TYPES}
    _write_gguf(floats, out / "model.gguf")
    _write_onnx(floats, out)


if __name__ == "__main__":
    main()
