"""Keyword options, and warnings."""

import json
import subprocess
import sys
from pathlib import Path

import dusq
import numpy as np
import pytest
import safetensors.numpy
import torch


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "dusq", *arguments], capture_output=True, text=True, check=True
    )


@pytest.fixture
def tensors(weights):
    return {name: weights(128, 256) for name in ("a.weight", "b.weight", "c.weight")}


def test_options_have_the_command_lines_names(weights, sqnr):
    array = weights(200_000)
    data = dusq.encode(array, codec="dual", reference_std=float(array.std()), block=128)
    assert sqnr(array, dusq.decode(data)) == pytest.approx(7.07, abs=0.1)


@pytest.mark.parametrize(
    "spellings",
    [
        [{"bits": bits} for bits in (4, 4.0, "4", np.float32(4), np.array(4), torch.tensor(4.0))],
        [{"size": size} for size in ("50kB", 50_000, 5e4, np.int64(50_000))],
        [{"keep": keep} for keep in ("a.*", ["a.*"], {"a.*"}, np.array(["a.*"]))],
        [{"no_trellis": True}, {"no_trellis": np.True_, "bits": None, "keep": False}],
        [
            {"rule": ["a.*:bits=3", "b.*:codebook,clusters=4"]},
            {"rule": {"a.*": {"bits": 3}, "b.*": {"codec": "codebook", "clusters": 4}}},
            {"rule": [{"a.*": {"bits": 3}}, "b.*:codebook,clusters=4"]},
        ],
    ],
)
@pytest.mark.filterwarnings("ignore::dusq.DusqWarning")
def test_a_value_may_be_written_in_any_usual_way(tensors, spellings):
    archives = {dusq.save(tensors, **options) for options in spellings}
    assert len(archives) == 1
    assert dusq.save(tensors) not in archives


def test_a_design_is_a_file_or_a_dictionary(weights):
    Path("design.json").write_text(command("design", "--json").stdout)
    array, design = weights(5000) * 50, json.loads(Path("design.json").read_text())
    data = dusq.encode(array, codec="dual", design="design.json")
    assert data == dusq.encode(array, codec="dual", design=design)
    assert data != dusq.encode(array, codec="dual")
    with pytest.raises(FileNotFoundError, match="absent"):
        dusq.encode(array, codec="dual", design="absent.json")


@pytest.mark.parametrize("dtype", ["f16", "float16", np.float16, np.dtype("f2"), torch.float16])
def test_a_dtype_may_be_any_librarys(tensors, dtype):
    dusq.save_file(tensors, "m.dusq", codec="lossless")
    restored = safetensors.numpy.load_file(dusq.decompress("m.dusq", dtype=dtype, only="a.*"))
    assert [tensor.dtype for tensor in restored.values()] == [np.float16]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"codec": "zip"}, "`codec` takes one of \"lossless\", .*, not 'zip'"),
        ({"colour": 3}, "no option `colour`: the options are codec, bits"),
        ({"trellis": False}, "no option `trellis`: did you mean `no_trellis`"),
        ({"bits": True}, "`bits` takes a number, not True"),
        ({"bits": [4, 5]}, r"`bits` takes a number, not \[4, 5\]"),
        ({"clusters": -2}, "`clusters` takes a whole number, not -2"),
        ({"threads": 0}, "`threads` takes a whole number from 1"),
        ({"size": "big"}, "`size` takes a number of bytes"),
        ({"no_trellis": "no"}, "`no_trellis` takes True or False"),
        ({"keep": ["a", 3]}, "`keep` takes a string, or a list"),
        ({"rule": {"*": {"bit": 3}}}, "not `bit`"),
        ({"rule": {"*": 3}}, "`rule` takes"),
        ({"codec": "dual", "block": 9}, "block"),
        ({"codec": "dual", "no_trellis": True}, "`no_trellis`"),
        ({"bits": 4, "sqnr": 30}, "`bits`.*`sqnr`"),
    ],
)
def test_a_bad_option_is_named_as_python_names_it(weights, options, message):
    with pytest.raises(dusq.OptionError, match=message) as raised:
        dusq.encode(weights(10), **options)
    assert "--" not in str(raised.value)


def test_python_warns_of_what_the_command_warns_of(tensors):
    safetensors.numpy.save_file(tensors, "m.safetensors")
    printed = command("compress", "m.safetensors", "--codec", "dual")
    for call in (
        lambda: dusq.compress("m.safetensors", "a.dusq", codec="dual"),
        lambda: dusq.save_file(tensors, "b.dusq", codec="dual"),
        lambda: dusq.save(tensors, codec="dual"),
    ):
        with pytest.warns(dusq.DusqWarning) as caught:
            call()
        [warning] = caught
        assert warning.filename == __file__
        assert str(warning.message).partition("`")[0] in printed.stdout + printed.stderr
