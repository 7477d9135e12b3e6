"""GGUF files written and read back by the `gguf` package."""

from pathlib import Path

import dusq
import gguf
import numpy as np
import pytest
import safetensors.numpy

Type = gguf.GGMLQuantizationType


def write(tensors, **options):
    writer = gguf.GGUFWriter("m.gguf", "llama", **options)
    writer.add_token_list(["a", "naïve"])
    writer.add_array("nested", [[1, 2], [3]])
    writer.add_float64("wide", 0.5)
    for name, (array, kind) in tensors.items():
        writer.add_tensor(name, array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def read(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def test_every_type_has_the_shape_and_bytes_that_the_package_gives():
    rng, tensors = np.random.default_rng(1), {}
    # ggml uses Q8_1 only for activations, and the package gives it an older size.
    for kind, (values, size) in gguf.GGML_QUANT_SIZES.items():
        if kind != Type.Q8_1:
            tensors[kind.name] = (rng.integers(0, 60, (3, 512 // values * size), np.uint8), kind)
    write(tensors)
    dusq.compress("m.gguf", codec="lossless")
    assert dusq.decompress("m.dusq").read_bytes() == Path("m.gguf").read_bytes()
    found = dusq.load_file("m.dusq")
    for name, tensor in read("m.gguf").items():
        if name != "BF16":
            np.testing.assert_array_equal(found[name], tensor.data, strict=True)


@pytest.mark.parametrize(
    ("kind", "share"),
    [(Type.Q8_0, 0.93), (Type.Q5_0, 0.93), (Type.Q5_1, 0.93), (Type.Q4_0, 0.9), (Type.MXFP4, 0.93)],
)
def test_quantized_blocks_shrink_and_are_exact(weights, kind, share):
    write({"output.weight": (gguf.quantize(weights(1024, 1024), kind), kind)})
    report = dusq.compress("m.gguf")
    assert not report["lossy"]
    assert report["output_bytes"] < share * report["input_bytes"]
    assert dusq.decompress("m.dusq").read_bytes() == Path("m.gguf").read_bytes()


def test_a_split_model_gets_the_steps_that_it_would_as_safetensors(weights):
    shapes = {"model.embed_tokens": (4096, 64), "model.norm": (64,)}
    for block in range(2):
        layers = {f"self_attn.{name}_proj": (64, 64) for name in "qkvo"}
        layers |= {"mlp.gate_proj": (256, 64), "mlp.up_proj": (256, 64), "mlp.down_proj": (64, 256)}
        shapes |= {f"model.layers.{block}.{name}": shape for name, shape in layers.items()}
    model = {f"{name}.weight": weights(*shape) for name, shape in shapes.items()}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 2)
    renamed = {name: names.get_name(name, (".weight",)) for name in model}
    write({renamed[name]: (array, None) for name, array in model.items()}, split_max_tensors=10)
    safetensors.numpy.save_file(model, "s.safetensors")
    dusq.compress("s.safetensors")

    with pytest.warns(dusq.DusqWarning, match="m-00002-of-00002.gguf"):
        assert dusq.compress("m-00001-of-00002.gguf", "m.dusq")["quantized_tensors"] == 15
    parts = sorted(dusq.decompress("m.dusq").iterdir())
    found = read(parts[0]) | read(parts[1])
    for name, expected in dusq.load_file("s.dusq").items():
        np.testing.assert_array_equal(found[renamed[name]].data, expected, err_msg=name)
