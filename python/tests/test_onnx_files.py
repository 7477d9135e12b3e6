"""ONNX files that PyTorch and the `onnx` package write, and that onnxruntime runs."""

from pathlib import Path

import dusq
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning"
)


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.attn = torch.nn.ModuleDict({name: torch.nn.Linear(64, 64) for name in "qkvo"})
        self.gate_proj, self.up_proj = (torch.nn.Linear(64, 256, bias=False) for _ in range(2))
        self.down_proj = torch.nn.Linear(256, 64, bias=False)

    def forward(self, x):
        heads = [self.attn[name](x).unflatten(-1, (4, 16)).transpose(1, 2) for name in "qkv"]
        attended = torch.nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.attn["o"](attended.transpose(1, 2).flatten(2))
        return x + self.down_proj(torch.nn.functional.silu(self.gate_proj(x)) * self.up_proj(x))


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = torch.nn.Embedding(4096, 64)
        self.layers = torch.nn.Sequential(Block(), Block())
        self.head = torch.nn.Linear(64, 4096)

    def forward(self, tokens):
        return self.head(self.layers(self.embedding(tokens)))


TOKENS = np.arange(32).reshape(2, 16)


@pytest.fixture
def model():
    torch.manual_seed(1)
    model = Model().eval()
    torch.onnx.export(model, (torch.tensor(TOKENS),), "m.onnx", input_names=["x"], dynamo=False)
    return model


def run(path, x=TOKENS):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(None, {"x": x})[0]


def test_each_matrix_is_as_precise_as_in_safetensors(model, sqnr):
    exported = onnx.load("m.onnx").graph.initializer
    assert sum(tensor.name.startswith("onnx::MatMul") for tensor in exported) == 15
    dusq.compress("m.onnx")
    restored = dusq.decompress("m.dusq")
    onnx.checker.check_model(restored)
    assert 25 < sqnr(run("m.onnx"), run(restored)) < 60

    state = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    plain, found = dusq.load(dusq.save(state)), dusq.load_file("m.dusq")
    names = {array.flat[0]: name for name, array in state.items()}
    for tensor in (tensor for tensor in exported if len(tensor.dims) == 2):
        array = numpy_helper.to_array(tensor)
        name = names[array.flat[0]]
        expected = sqnr(state[name], plain[name])
        assert sqnr(array, found[tensor.name]) == pytest.approx(expected, abs=0.6), name


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_runs(model, sqnr, one_file):
    Path("model").mkdir()
    options = {"save_as_external_data": True, "all_tensors_to_one_file": one_file}
    onnx.save(onnx.load("m.onnx"), "model/m.onnx", **options)
    assert dusq.compress("model", "m.dusq")["quantized_tensors"] == 16
    assert 25 < sqnr(run("m.onnx"), run(dusq.decompress("m.dusq") / "m.onnx")) < 60
    dusq.compress("model", "exact.dusq", codec="lossless")
    for path in dusq.decompress("exact.dusq").iterdir():
        assert path.read_bytes() == Path("model", path.name).read_bytes()


def test_branches_with_constants_run(weights, sqnr):
    def value(name):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, None)

    def branch():
        kernels = helper.make_tensor("", TensorProto.FLOAT, (32, 16, 3), weights(32 * 16 * 3))
        constant = helper.make_node("Constant", [], ["w"], value=kernels)
        convolution = helper.make_node("Conv", ["x", "w"], ["y"])
        return helper.make_graph([constant, convolution], "branch", [], [value("y")])

    choice = helper.make_node("If", ["flag"], ["z"], then_branch=branch(), else_branch=branch())
    flag = numpy_helper.from_array(np.array(True), "flag")
    graph = helper.make_graph([choice], "main", [value("x")], [value("z")], [flag])
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), "m.onnx")
    assert dusq.compress("m.onnx")["quantized_tensors"] == 2
    x = weights(1, 16, 50)
    assert 25 < sqnr(run("m.onnx", x), run(dusq.decompress("m.dusq"), x)) < 60


def test_every_type_is_read_as_the_package_reads_it():
    codes = [code for code in TensorProto.DataType.values() if 0 < code <= 24 and code != 8]
    arrays = [np.ones((2, 4)).astype(helper.tensor_dtype_to_np_dtype(code)) for code in codes]
    tensors = [numpy_helper.from_array(array, array.dtype.name) for array in arrays]
    onnx.save(helper.make_model(helper.make_graph([], "main", [], [], tensors)), "m.onnx")
    dusq.compress("m.onnx")
    assert dusq.decompress("m.dusq").read_bytes() == Path("m.onnx").read_bytes()
    found = dusq.load_file("m.dusq", "pt")
    for tensor in tensors:
        is_packed = len(tensor.raw_data) < 8
        assert str(found[tensor.name].dtype) == f"torch.{'uint8' if is_packed else tensor.name}"
        assert found[tensor.name].view(torch.uint8).numpy().tobytes() == tensor.raw_data
