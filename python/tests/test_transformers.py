"""A small `transformers` model, through a folder and through `from_pretrained`."""

import json
from pathlib import Path

import dusq
import pytest
import safetensors.torch
import torch
from models import llama, logits, tokenizer
from transformers import AutoModelForCausalLM


@pytest.fixture
def model():
    model = llama()
    model.save_pretrained("model", max_shard_size="400KB")
    tokenizer().save_pretrained("model")
    return model


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def test_a_lossless_folder_is_identical(model):
    dusq.compress("model", "m.dusq", codec="lossless")
    dusq.decompress("m.dusq", "back")
    assert contents("back") == contents("model")
    assert "model.safetensors.index.json" in contents("back")


def test_the_default_gives_a_smaller_folder_that_works(model, sqnr):
    dusq.compress("model/")
    assert Path("model.dusq").stat().st_size < sum(map(len, contents("model").values())) / 3
    restored = AutoModelForCausalLM.from_pretrained(dusq.decompress("model.dusq"))
    assert sqnr(logits(model), logits(restored)) > 20


def test_from_pretrained_takes_a_base(model, sqnr):
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += torch.randn_like(parameter) * 2e-4
    model.save_pretrained("tuned")
    dusq.compress("tuned", "m.dusq", codec="dual", base="model")
    loaded = dusq.from_pretrained(AutoModelForCausalLM, "m.dusq", base="model")
    untuned = AutoModelForCausalLM.from_pretrained("model")
    assert sqnr(logits(model), logits(loaded)) > sqnr(logits(model), logits(untuned)) + 6


@pytest.mark.parametrize("options", [{"codec": "dual", "keep": "*"}, {"codec": "lossless"}])
def test_a_folder_of_pytorch_shards_works_afterwards(model, options):
    index = json.loads(Path("model/model.safetensors.index.json").read_text())
    for shard in set(index["weight_map"].values()):
        renamed = "pytorch_" + shard.replace("safetensors", "bin")
        torch.save(safetensors.torch.load_file(f"model/{shard}"), f"model/{renamed}")
        Path("model", shard).unlink()
        index = json.loads(json.dumps(index).replace(shard, renamed))
    Path("model/model.safetensors.index.json").unlink()
    Path("model/pytorch_model.bin.index.json").write_text(json.dumps(index))
    dusq.compress("model", "m.dusq", **options)
    restored = AutoModelForCausalLM.from_pretrained(dusq.decompress("m.dusq", "back"))
    assert torch.equal(logits(restored), logits(model))
    assert torch.equal(logits(dusq.from_pretrained(AutoModelForCausalLM, "m.dusq")), logits(model))
    assert contents("back") == contents("model")
    with pytest.warns(dusq.DusqWarning, match="keep the archive"):
        converted = dusq.decompress("m.dusq", "converted", to="safetensors")
    loaded = AutoModelForCausalLM.from_pretrained(converted, use_safetensors=True)
    assert torch.equal(logits(loaded), logits(model))


def test_a_folder_of_another_dtype_loads(model):
    dusq.compress("model", "m.dusq", codec="lossless")
    restored = AutoModelForCausalLM.from_pretrained(dusq.decompress("m.dusq", dtype=torch.bfloat16))
    assert torch.equal(restored.lm_head.weight, model.lm_head.weight.bfloat16().float())
