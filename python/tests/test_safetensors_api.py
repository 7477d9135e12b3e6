"""`save_file`, `load_file` and `safe_open`, against the `safetensors` package."""

import subprocess
import sys
from pathlib import Path

import dusq
import numpy as np
import pytest
import safetensors
import safetensors.numpy
import safetensors.torch
import torch

TYPES = [
    "bool",
    "uint8",
    "int8",
    "uint16",
    "int16",
    "uint32",
    "int32",
    "uint64",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex64",
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e8m0fnu",
    "float4_e2m1fn_x2",
]


def every_type():
    bits = torch.randint(0, 2, (6, 16), dtype=torch.uint8, generator=torch.manual_seed(0))
    tensors = {name: bits.clone().view(getattr(torch, name)) for name in TYPES}
    return tensors | {"scalar": torch.tensor(2.5), "empty": torch.zeros(0, 3), "é/\n": bits[0] + 1}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    assert safetensors.torch.save(found) == safetensors.torch.save(expected)


def test_every_type_written_by_safetensors_is_read():
    safetensors.torch.save_file(every_type(), "m.safetensors", {"format": "pt"})
    dusq.compress("m.safetensors", "m.dusq", codec="dual")
    assert_same(dusq.load_file("m.dusq", framework="pt"), every_type())
    dusq.decompress("m.dusq", "back.safetensors")
    assert Path("back.safetensors").read_bytes() == Path("m.safetensors").read_bytes()


def test_safetensors_reads_every_type_that_was_saved():
    dusq.save_file(every_type(), "m.dusq", {"a": "b"}, codec="dual")
    dusq.decompress("m.dusq", "back.safetensors")
    assert_same(safetensors.torch.load_file("back.safetensors"), every_type())
    assert safetensors.safe_open("back.safetensors", "pt").metadata() == {"a": "b"}


def test_saving_quantizes_matrices_and_reports(weights, sqnr):
    tensors = {"weight": weights(256, 300).T, "bias": torch.from_numpy(weights(256))}
    report = dusq.save_file(tensors, Path("m.dusq"), codec="dual")
    loaded = dusq.load_file(Path("m.dusq"))
    assert 8.5 < sqnr(tensors["weight"], loaded["weight"]) < 10
    np.testing.assert_array_equal(loaded["bias"], tensors["bias"])
    assert loaded["weight"].flags.writeable
    assert Path("m.dusq").stat().st_size in report.values()


def test_save_and_load_work_in_memory():
    data = dusq.save(every_type(), {"a": "b"}, codec="lossless")
    dusq.save_file(every_type(), "m.dusq", {"a": "b"}, codec="lossless")
    assert data == Path("m.dusq").read_bytes()
    assert_same(dusq.load(data, "pt"), every_type())


def test_the_tensors_of_a_large_model_are_aligned_and_apart(weights):
    tensors = {
        f"{size}.{n}": weights(size) for size in (0, 1, 999_999, 1_100_000) for n in range(5)
    }
    data = dusq.save(tensors | {"flags": np.ones(3, bool)}, codec="lossless")
    for framework in ("np", "pt"):
        loaded = dusq.load(data, framework)
        for name, tensor in tensors.items():
            np.testing.assert_array_equal(loaded[name], tensor, strict=True)
            assert np.asarray(loaded[name]).flags.aligned
    # It refuses tensors that share a storage.
    safetensors.torch.save(loaded)


def test_saving_replaces_a_file_unless_told_not_to(weights):
    dusq.save_file({"old": weights(3)}, "m.dusq", codec="lossless")
    dusq.save_file({"new": weights(3)}, "m.dusq", codec="lossless")
    with pytest.raises(FileExistsError):
        dusq.save_file({"newer": weights(3)}, "m.dusq", codec="lossless", force=False)
    assert list(dusq.load_file("m.dusq")) == ["new"]


def test_numpy_without_bfloat16_gets_the_same_values_as_float32():
    dusq.save_file({"w": torch.tensor([1.5, -3e30]).bfloat16()}, "m.dusq", codec="lossless")
    script = """import dusq, sys
w = dusq.load_file("m.dusq")["w"]
print(w.dtype, w.tolist(), "torch" in sys.modules)"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed == f"float32 {torch.tensor([1.5, -3e30]).bfloat16().tolist()} False\n"


@pytest.mark.parametrize("metadata", [None, {"k": "v"}])
def test_safe_open_answers_as_safetensors_does(weights, metadata):
    tensors = {"b": weights(9, 4), "a": np.arange(5, dtype=np.int8), "c": np.arange(3)}
    safetensors.numpy.save_file(tensors, "m.safetensors", metadata)
    dusq.compress("m.safetensors", "m.dusq", codec="lossless")
    with dusq.safe_open("m.dusq", "np") as ours, safetensors.safe_open("m.safetensors", "np") as f:
        assert ours.keys() == f.keys()
        assert ours.offset_keys() == f.offset_keys()
        assert ours.metadata() == f.metadata()
        for name in tensors:
            np.testing.assert_array_equal(ours.get_tensor(name), f.get_tensor(name), strict=True)
            assert ours.get_slice(name).get_shape() == f.get_slice(name).get_shape()
            assert ours.get_slice(name).get_dtype() == f.get_slice(name).get_dtype()
        with pytest.raises(KeyError, match="absent"):
            ours.get_tensor("absent")
    with pytest.raises(ValueError, match="closed"):
        ours.get_tensor("a")


@pytest.mark.parametrize("framework", ["np", "pt"])
def test_a_slice_is_that_part_of_the_whole(weights, framework):
    dusq.save_file({"w": weights(2000, 7, 99)}, "m.dusq", codec="dual")
    s = np.s_
    indices = [s[:], s[5:9], s[1990:5000], s[-3:], s[9:5], s[3:1900:7], 4, -1, np.int64(8)]
    indices += [s[...], s[..., 2], s[700:1500, 1:3], s[:, :, ::2], s[5, 2, 1], s[None], s[[1, 5]]]
    with dusq.safe_open("m.dusq", framework) as f:
        whole = f.get_tensor("w")
        for index in indices + ([s[9:2:-2], s[::-1]] if framework == "np" else []):
            np.testing.assert_array_equal(f.get_slice("w")[index], whole[index], strict=True)
        with pytest.raises(IndexError):
            f.get_slice("w")[2000]


def test_a_slice_reads_only_its_chunks(weights):
    dusq.save_file({"w": weights(4096, 1024)}, "m.dusq", codec="dual")
    damaged = bytearray(Path("m.dusq").read_bytes())
    damaged[len(damaged) * 3 // 4] ^= 1
    Path("m.dusq").write_bytes(damaged)
    with dusq.safe_open("m.dusq", "np") as f:
        assert f.get_slice("w")[:10].shape == (10, 1024)
        with pytest.raises(dusq.ArchiveError, match="checksum"):
            f.get_tensor("w")


def test_tensors_go_to_the_device(weights):
    dusq.save_file({"w": weights(3)}, "m.dusq", codec="lossless")
    assert dusq.load_file("m.dusq", "pt", device="meta")["w"].is_meta


@pytest.mark.parametrize("device", ["cpu", "meta", torch.device("cpu")])
def test_a_device_in_second_place_means_torch_as_in_safetensors(weights, device):
    dusq.save_file({"w": weights(3)}, "m.dusq", codec="lossless")
    assert dusq.load_file("m.dusq", device)["w"].device == torch.device(device)


def test_names_that_repeat_across_files_are_told_apart(weights):
    files = ["unet/m.safetensors", "vae/m.safetensors", "vae/m.fp16.safetensors"]
    for value, file in enumerate(files):
        Path("model", file).parent.mkdir(parents=True, exist_ok=True)
        safetensors.numpy.save_file({"w": np.array(value)}, Path("model", file))
    dusq.compress("model", "m.dusq", codec="lossless")
    assert dusq.load_file("m.dusq") == {
        "unet/w": 0,
        "vae/m.safetensors/w": 1,
        "vae/m.fp16.safetensors/w": 2,
    }


def test_a_delta_needs_its_base(weights, sqnr):
    base = {"w": weights(300, 256)}
    tuned = {"w": base["w"] + weights(300, 256) / 100}
    safetensors.numpy.save_file(base, "base.safetensors")
    safetensors.numpy.save_file(tuned, "other.safetensors")
    dusq.save_file(tuned, "m.dusq", codec="dual", base="base.safetensors")
    assert sqnr(tuned["w"], dusq.load_file("m.dusq", base=Path("base.safetensors"))["w"]) > 45
    for wrong in (None, "other.safetensors"):
        with pytest.raises(dusq.DeltaError, match="base"):
            dusq.load_file("m.dusq", base=wrong)


def test_nested_state_is_refused_with_the_way_to_save_it():
    with pytest.raises(TypeError, match="'optimizer' is a dictionary.*torch.save"):
        dusq.save({"optimizer": {"step": np.zeros(1)}})


def test_errors_have_their_usual_types():
    with pytest.raises(FileNotFoundError, match="absent.dusq"):
        dusq.load_file("absent.dusq")
    Path("page.safetensors").write_text("<!DOCTYPE html><html>Not found</html>")
    with pytest.raises(dusq.InputError, match="HTML"):
        dusq.compress("page.safetensors", codec="dual")
    with pytest.raises(dusq.ArchiveError):
        dusq.load_file("page.safetensors")
    with pytest.raises(ValueError, match="jax"):
        dusq.load_file("page.safetensors", framework="jax")
