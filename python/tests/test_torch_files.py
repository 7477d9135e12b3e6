"""Checkpoints written by `torch.save`, and read back by `torch.load`."""

import argparse
import copy
import json
import os
import zipfile
from collections import Counter, OrderedDict
from functools import partial
from pathlib import Path

import dusq
import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp

both_containers = pytest.mark.parametrize("zipped", [True, False])
load = partial(torch.load, weights_only=False)


def save(saved, zipped=True, **options):
    torch.save(saved, "m.pt", _use_new_zipfile_serialization=zipped, **options)


def round_trip(**options):
    dusq.compress("m.pt", "m.dusq", force=True, **options)
    return dusq.decompress("m.dusq", force=True)


def matrix(seed=1):
    return 0.02 * torch.randn(128, 160, generator=torch.manual_seed(seed))


def views():
    storage = matrix()[:64, :80].clone()
    return {
        "weight": storage,
        "tied": storage,
        "rows": storage[10:20],
        "transposed": storage.T,
        "strided": storage[1::3, 5::2],
        "expanded": storage[0, :4].expand(3, 4),
        "parameter": torch.nn.Parameter(storage[:2].bfloat16()),
        "steps": torch.tensor(7),
        "mask": storage[0] > 0,
        "empty": torch.zeros(0, 2),
    }


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        assert found[name].dtype == tensor.dtype
        assert torch.equal(found[name], tensor), name


@both_containers
def test_views_and_ties_stay_so(zipped, sqnr):
    halves = dict(zip(["a.weight", "b.weight"], matrix(2).chunk(2), strict=True))
    save(views() | halves | {"head.weight": halves["a.weight"]}, zipped)
    path = round_trip()
    assert path == Path("m.restored.pt")
    assert not zipped or zipfile.ZipFile(path).testzip() is None
    found = torch.load(path, weights_only=True, mmap=zipped)
    assert_same(dusq.load_file("m.dusq", "pt"), found)
    assert_same({name: found[name] for name in views()}, views())
    assert 25 < sqnr(matrix(2), torch.cat([found["head.weight"], found["b.weight"]])) < 60
    assert found["head.weight"].data_ptr() == found["a.weight"].data_ptr()
    for name, original in views().items():
        assert type(found[name]) is type(original)
        assert (found[name].shape, found[name].stride()) == (original.shape, original.stride())
    shared = ["weight", "tied", "rows", "transposed", "strided", "expanded"]
    assert len({found[name].untyped_storage().data_ptr() for name in shared}) == 1


@both_containers
def test_lossless_keeps_the_file_and_its_tensors_can_be_read(zipped):
    save(views(), zipped)
    assert round_trip(codec="lossless").read_bytes() == Path("m.pt").read_bytes()
    assert_same(dusq.load_file("m.dusq", "pt"), views())
    with pytest.warns(dusq.DusqWarning, match="keep the archive"):
        converted = dusq.decompress("m.dusq", to="safetensors")
    assert_same(safetensors.torch.load_file(converted), views())


class Settings(dict):
    pass


def other_values():
    shared = [1, 2]
    return {
        "args": argparse.Namespace(lr=0.1),
        "settings": Settings(a=1),
        "scalar": np.float32(2.5),
        "bytes": b"\x00\xff",
        "counter": Counter("aab"),
        "size": torch.Size([2, 3]),
        ("a", "tuple"): {1, 2},
        1: shared,
        "1": shared,
        "huge": 10**30,
    }


@pytest.mark.parametrize("protocol", [2, 4, 5])
@both_containers
def test_what_is_no_tensor_comes_back(zipped, protocol, sqnr):
    save({"weight": matrix(), **other_values()}, zipped, pickle_protocol=protocol)
    found = load(round_trip())
    assert 25 < sqnr(matrix(), found.pop("weight")) < 60
    assert found == other_values()
    assert list(map(type, found.values())) == list(map(type, other_values().values()))
    assert found[1] is found["1"]


@pytest.mark.filterwarnings("ignore:.*(deprecated|TypedStorage|[Ss]parse)")
def test_unusual_tensors_keep_their_values():
    complex_values = torch.complex(matrix(1), matrix(2))
    saved = {
        "negative": complex_values[:4, :4].clone().conj().imag,
        "conjugate": complex_values.conj(),
        "expanded": torch.zeros(1).expand(20_000_000),
        "fp8": matrix().to(torch.float8_e4m3fn),
        "sparse": matrix().relu().to_sparse(),
        "quantized": torch.quantize_per_tensor(matrix(), 0.001, 0, torch.qint8),
        "keys": {1: torch.ones(2), "1": torch.zeros(2)},
        "a.b": torch.ones(1),
        "a": {"b": torch.zeros(1)},
    }
    assert saved["negative"].is_neg()
    save(saved)
    assert round_trip().read_bytes() == Path("m.pt").read_bytes()
    del saved["sparse"], saved["quantized"]
    save(saved)
    round_trip()
    read = dusq.load_file("m.dusq", "pt")
    for name in ("negative", "conjugate", "expanded"):
        assert torch.equal(read[name], saved[name])
    assert len(read) == 8


@both_containers
def test_33_000_tensors_come_back(zipped):
    save({f"t{number}": torch.tensor([number]) for number in range(33_000)}, zipped)
    assert round_trip().read_bytes() == Path("m.pt").read_bytes()
    assert dusq.safe_open("m.dusq").get_tensor("t32999") == 32_999


def network():
    torch.manual_seed(1)
    layers = OrderedDict(conv=torch.nn.Conv2d(16, 32, 3), flat=torch.nn.Flatten())
    layers["fc"] = torch.nn.Linear(128, 64)
    return torch.nn.Sequential(layers).to(memory_format=torch.channels_last)


def images():
    return torch.randn(8, 16, 4, 4, generator=torch.manual_seed(2))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("container", ["zipped", "older", "script"])
def test_a_whole_module_runs(container, sqnr):
    if container == "script":
        torch.jit.script(network()).save("m.pt")
    else:
        save(network(), container == "zipped")
    restored = (torch.jit.load if container == "script" else load)(round_trip())
    with torch.no_grad():
        assert 25 < sqnr(network()(images()), restored(images())) < 60
    assert_same(dusq.load_file("m.dusq", "pt"), restored.state_dict())


def train(model, optimizer, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        loss = (model(images()) - 1).square().mean()
        loss.backward()
        optimizer.step()
    return loss.item()


def trained():
    model = network()
    optimizer = torch.optim.AdamW(model.parameters())
    train(model, optimizer, 3)
    return model, optimizer


def test_training_resumes():
    model, optimizer = trained()
    save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": 3})
    assert dusq.compress("m.pt", "m.dusq")["lossy"]
    found = torch.load(dusq.decompress("m.dusq", "step.pt"), weights_only=True)
    resumed = network()
    resumed.load_state_dict(found["model"])
    resumed_optimizer = torch.optim.AdamW(resumed.parameters())
    resumed_optimizer.load_state_dict(found["optimizer"])
    expected = train(model, optimizer, 5)
    assert train(resumed, resumed_optimizer, 5) == pytest.approx(expected, rel=0.02)
    assert "optimizer.state.0.exp_avg_sq" in dusq.safe_open("m.dusq").keys()  # noqa: SIM118


@pytest.mark.filterwarnings("ignore:.*(single process|torch.distributed is)")
def test_a_distributed_checkpoint_loads(sqnr):
    model, optimizer = trained()
    state = {"model": model.state_dict(), "optim": optimizer.state_dict(), "step": 3}
    dcp.save(state, storage_writer=dcp.FileSystemWriter("step", thread_count=2))
    dusq.compress("step", "exact.dusq", codec="lossless")
    dusq.decompress("exact.dusq", "exact")
    for path in Path("step").iterdir():
        assert Path("exact", path.name).read_bytes() == path.read_bytes()

    dusq.compress("step", "step.dusq")
    found = copy.deepcopy(state) | {"model": network().state_dict(), "step": 0}
    dcp.load(found, checkpoint_id=dusq.decompress("step.dusq"))
    assert found["step"] == 3
    assert 25 < sqnr(state["model"]["fc.weight"], found["model"]["fc.weight"]) < 60
    read = dusq.load_file("step.dusq", "pt")
    assert torch.equal(read["model.fc.weight"], found["model"]["fc.weight"])

    Path("step/__0_1.distcp").unlink()
    with pytest.raises(dusq.InputError, match="__0_1.distcp.*missing"):
        dusq.compress("step", "broken.dusq")


def test_a_delta_finds_its_base_in_another_format(sqnr):
    tuned = matrix() + 0.01 * matrix(2)
    safetensors.torch.save_file({"fc.weight": matrix()}, "base.safetensors")
    save({"state_dict": {"fc.weight": tuned}, "args": argparse.Namespace()})
    assert dusq.compress("m.pt", base="base.safetensors", codec="dual")["delta_tensors"] == 1
    found = load(dusq.decompress("m.dusq", base="base.safetensors"))
    assert sqnr(tuned, found["state_dict"]["fc.weight"]) > 45


def test_safetensors_keep_what_is_no_tensor_in_their_metadata():
    layer = torch.nn.Linear(300, 200)
    notes = {"epoch": 3, "loss": 0.25, "names": ["a", None, True], "empty": {}}
    save({"state_dict": layer.state_dict(), "best": float("inf"), **notes})
    round_trip()
    with pytest.warns(dusq.DusqWarning):
        dusq.decompress("m.dusq", "m.safetensors")
    with safetensors.safe_open("m.safetensors", "pt") as f:
        assert torch.equal(f.get_tensor("state_dict.bias"), layer.bias)
        kept = json.loads(f.metadata()["pytorch"])
    assert {key: kept[key] for key in notes} == notes
    assert kept["best"] == {"__float__": "inf"}
    assert kept["state_dict"]["bias"] == {"__tensor__": "state_dict.bias"}


@pytest.mark.parametrize("codec", ["dual", "lossless"])
def test_a_file_of_the_older_format_must_be_whole(codec):
    save(torch.nn.Linear(30, 20).state_dict(), zipped=False)
    whole = Path("m.pt").read_bytes()
    for damaged, named in [
        (whole[:200], "interrupted download.*found 200"),
        (whole[:-1], "interrupted download"),
        (whole + b"abc", f"extra bytes.*expected {len(whole)} bytes"),
    ]:
        Path("m.pt").write_bytes(damaged)
        with pytest.raises(dusq.InputError, match=named):
            dusq.compress("m.pt", codec=codec)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("pickled code ran",)


@both_containers
def test_no_pickled_code_is_run(zipped):
    save({"weight": matrix(), "trap": Trap()}, zipped)
    round_trip()
    with pytest.warns(dusq.DusqWarning):
        dusq.decompress("m.dusq", to="safetensors")
    assert sorted(os.listdir()) == ["m.dusq", "m.pt", "m.restored.pt", "m.restored.safetensors"]
