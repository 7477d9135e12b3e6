"""Checkpoints written by `torch.save`."""

import argparse
import json
import os
from collections import OrderedDict
from functools import partial
from pathlib import Path

import dusq
import pytest
import safetensors
import safetensors.torch
import torch


def views():
    storage = torch.randn(64, 80, generator=torch.manual_seed(1))
    return {
        "whole": storage,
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


@pytest.mark.parametrize("zipped", [True, False])
def test_views_of_shared_storage_come_back_as_safetensors(zipped):
    torch.save(views(), "m.pt", _use_new_zipfile_serialization=zipped)
    dusq.compress("m.pt", "m.dusq", codec="dual", keep="*")
    assert dusq.decompress("m.dusq") == Path("m.restored.safetensors")
    assert_same(safetensors.torch.load_file("m.restored.safetensors"), views())


@pytest.mark.parametrize("zipped", [True, False])
def test_lossless_keeps_the_file_and_its_tensors_can_be_read(zipped):
    torch.save(views(), "m.pth", _use_new_zipfile_serialization=zipped)
    dusq.compress("m.pth", "m.dusq", codec="lossless")
    assert dusq.decompress("m.dusq").read_bytes() == Path("m.pth").read_bytes()
    assert_same(dusq.load_file("m.dusq", "pt"), views())


def test_what_is_no_tensor_is_kept_in_the_metadata(sqnr):
    layer = torch.nn.Linear(300, 200)
    notes = {"epoch": 3, "loss": 0.25, "names": ["a", None, True], "empty": {}}
    torch.save({"state_dict": layer.state_dict(), "best": float("inf"), **notes}, "m.pt")
    dusq.compress("m.pt", "m.dusq", codec="dual")
    with safetensors.safe_open(dusq.decompress("m.dusq"), "pt") as f:
        assert torch.equal(f.get_tensor("state_dict.bias"), layer.bias)
        assert 8.5 < sqnr(layer.weight.detach(), f.get_tensor("state_dict.weight")) < 14
        kept = json.loads(f.metadata()["pytorch"])
    assert {key: kept[key] for key in notes} == notes
    assert kept["best"] == {"__float__": "inf"}
    assert kept["state_dict"]["bias"] == {"__tensor__": "state_dict.bias"}


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("zipped", [True, False])
def test_a_container_that_is_saved_twice_is_kept_or_refused(zipped, protocol):
    save = partial(torch.save, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    state = torch.nn.Linear(2, 2).state_dict()
    save({"model": state, "ema": state}, "m.pt")
    dusq.compress("m.pt", "m.dusq")
    assert dusq.load_file("m.dusq").keys() == {
        "ema.bias",
        "ema.weight",
        "model.bias",
        "model.weight",
    }

    many = {str(number): torch.ones(1) for number in range(100)}
    for shared in (dict(state), OrderedDict(state), [1, 2]):
        save({**many, "model": shared, "ema": {"copy": shared}}, "m.pt")
        with pytest.raises(dusq.InputError, match="ema.copy"):
            dusq.compress("m.pt", "n.dusq")


@pytest.mark.parametrize("codec", ["dual", "lossless"])
def test_a_file_of_the_older_format_must_be_whole(codec):
    torch.save(torch.nn.Linear(30, 20).state_dict(), "m.pt", _use_new_zipfile_serialization=False)
    whole = Path("m.pt").read_bytes()
    for damaged, named in [
        (whole[:200], "interrupted download: found 200"),
        (whole[:-1], "interrupted download"),
        (whole + whole, f"extra bytes.*expected {len(whole)} bytes"),
    ]:
        Path("m.pt").write_bytes(damaged)
        with pytest.raises(dusq.InputError, match=named):
            dusq.compress("m.pt", codec=codec)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("pickled code ran",)


@pytest.mark.parametrize(
    ("saved", "named"),
    [
        ({"w": torch.ones(3), "args": argparse.Namespace(lr=1)}, "args.*argparse.Namespace"),
        ({"w": torch.ones(3), "trap": Trap()}, "trap.*mkdir"),
        ({"w": torch.eye(3).to_sparse()}, "sparse"),
        ({"a.b": torch.ones(1), "a": {"b": torch.zeros(1)}}, "a.b"),
        (torch.ones(3), "dictionary"),
        (torch.nn.Linear(3, 3), "state_dict|persistent id"),
        ({"ema": torch.nn.Linear(3, 3)}, "state_dict|persistent id"),
    ],
)
@pytest.mark.parametrize("zipped", [True, False])
def test_what_cannot_be_kept_is_refused_by_name_but_lossless_takes_it(saved, named, zipped):
    torch.save(saved, "m.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(dusq.InputError, match=named):
        dusq.compress("m.pt", "m.dusq", codec="dual")
    assert os.listdir() == ["m.pt"]
    dusq.compress("m.pt", "m.dusq", codec="lossless")
    assert dusq.decompress("m.dusq", "back.pt").read_bytes() == Path("m.pt").read_bytes()
    assert sorted(os.listdir()) == ["back.pt", "m.dusq", "m.pt"]
