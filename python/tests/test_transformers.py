"""A small `transformers` model, through a folder and through `from_pretrained`."""

import json
import shutil
from pathlib import Path

import dusq
import pytest
import safetensors.torch
import tokenizers
import torch
import transformers
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer, LlamaForCausalLM


@pytest.fixture
def model():
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=512,
        hidden_size=128,
        intermediate_size=192,
        num_hidden_layers=2,
        num_attention_heads=4,
        tie_word_embeddings=True,
    )
    model = LlamaForCausalLM(config).eval()
    model.generation_config.max_new_tokens = 5
    model.save_pretrained("model", max_shard_size="400KB")
    words = tokenizers.models.WordLevel({"?": 0, "hello": 1}, unk_token="?")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words))
    tokenizer.save_pretrained("model")
    return model


def logits(model):
    with torch.no_grad():
        return model(torch.arange(32)[None]).logits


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


@pytest.mark.parametrize("cls", [AutoModelForCausalLM, LlamaForCausalLM])
def test_from_pretrained_gives_what_the_restored_folder_would(model, cls):
    dusq.compress("model", "m.dusq", codec="dual")
    expected = cls.from_pretrained(dusq.decompress("m.dusq"))
    loaded, info = dusq.from_pretrained(cls, "m.dusq", output_loading_info=True)
    assert type(loaded) is LlamaForCausalLM and not loaded.training
    assert not any(info.values())
    assert torch.equal(logits(loaded), logits(expected))
    assert loaded.lm_head.weight is loaded.model.embed_tokens.weight
    assert loaded.generation_config.max_new_tokens == 5


def test_from_pretrained_passes_arguments_on(model):
    shutil.copytree("model", "pipeline/encoder")
    shutil.copytree("model", "pipeline/decoder")
    dusq.compress("pipeline", "m.dusq", codec="lossless")
    loaded = dusq.from_pretrained(
        AutoModel, "m.dusq", subfolder="encoder", dtype=torch.bfloat16, use_cache=False
    )
    assert torch.equal(loaded.embed_tokens.weight, model.model.embed_tokens.weight.bfloat16())
    assert loaded.config.use_cache is False
    with pytest.raises(dusq.InputError, match="config.json"):
        dusq.from_pretrained(AutoModel, "m.dusq")


def test_from_pretrained_loads_the_tokenizer(model):
    dusq.compress("model", "m.dusq", codec="dual")
    assert dusq.from_pretrained(AutoTokenizer, "m.dusq").encode("hello") == [1]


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
