"""diffusers, sentence-transformers and PEFT through `from_pretrained`, and `load_into`."""

from pathlib import Path

import diffusers
import dusq
import peft
import pytest
import torch
import transformers
from models import SIZES, assert_same_weights, both_ways, llama, logits, restored, tokenizer
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules


def unet():
    torch.manual_seed(0)
    return diffusers.UNet2DModel(
        sample_size=8,
        block_out_channels=(32, 64),
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
        layers_per_block=1,
    )


@pytest.mark.parametrize(
    ("saving", "loading"),
    [
        ({}, {}),
        ({"max_shard_size": "1MB"}, {"torch_dtype": torch.bfloat16, "device_map": "cpu"}),
        ({}, {"low_cpu_mem_usage": False}),
        ({"safe_serialization": False}, {"use_safetensors": False}),
    ],
)
def test_a_diffusers_model(saving, loading):
    unet().save_pretrained("model", **saving)
    loaded, _ = both_ways(diffusers.UNet2DModel, **loading)
    assert loaded.config._name_or_path == "m.dusq"


@pytest.mark.parametrize("keep_compressed", [False, True])
def test_a_diffusers_pipeline(keep_compressed):
    pipeline = diffusers.DDPMPipeline(unet().half(), diffusers.DDPMScheduler())
    pipeline.save_pretrained("model", variant="fp16")
    cls = diffusers.DiffusionPipeline
    expected = cls.from_pretrained(restored(), variant="fp16")
    loaded = dusq.from_pretrained(cls, "m.dusq", variant="fp16", keep_compressed=keep_compressed)
    assert (
        type(loaded.unet.mid_block.resnets[0].conv1.weight).__name__ == "Stored"
    ) == keep_compressed
    found, wanted = (
        each(generator=torch.manual_seed(0), num_inference_steps=2, output_type="np").images
        for each in (loaded, expected)
    )
    assert (found == wanted).all()


def test_a_sentence_transformer():
    transformers.BertModel(transformers.BertConfig(**SIZES)).save_pretrained("bert")
    tokenizer().save_pretrained("bert")
    layers = [modules.Transformer("bert"), modules.Pooling(128), modules.Dense(128, 256)]
    SentenceTransformer(modules=layers, device="cpu").save("model", create_model_card=False)
    expected = SentenceTransformer(restored(), device="cpu")
    loaded = dusq.from_pretrained(SentenceTransformer, "m.dusq", device="cpu")
    assert_same_weights(loaded, expected)
    assert (loaded.encode("hello") == expected.encode("hello")).all()


def test_a_peft_adapter():
    llama().save_pretrained("base")
    dusq.compress("base", codec="lossless")
    base = transformers.AutoModelForCausalLM.from_pretrained("base")
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=64, init_lora_weights=False)
    peft.get_peft_model(base, config).save_pretrained("model")
    _, expected = both_ways(peft.AutoPeftModelForCausalLM)
    for keep_compressed in (False, True):
        base = dusq.from_pretrained(
            transformers.AutoModelForCausalLM, "base.dusq", keep_compressed=keep_compressed
        )
        adapted = dusq.from_pretrained(peft.PeftModel, "m.dusq", base)
        assert torch.equal(logits(adapted), logits(expected))
    assert torch.equal(logits(adapted.merge_and_unload()), logits(expected.merge_and_unload()))


def network(seed):
    torch.manual_seed(seed)
    layers = [torch.nn.Conv2d(32, 64, 3), torch.nn.BatchNorm2d(64), torch.nn.Linear(128, 128)]
    return torch.nn.Sequential(*layers)


@pytest.mark.parametrize(
    "change", [{}, {"dtype": torch.bfloat16}, {"memory_format": torch.channels_last}]
)
def test_load_into_fills_the_modules_own_memory(change):
    dusq.save_file({f"net.{k}": v for k, v in network(0).state_dict().items()}, "m.dusq")
    found, expected = network(1).to(**change), network(2).to(**change)
    expected.load_state_dict({k[4:]: v for k, v in dusq.load_file("m.dusq", "pt").items()})
    places = [parameter.data_ptr() for parameter in found.parameters()]
    assert dusq.load_into(found, "m.dusq", prefix="net.") == ([], [])
    assert_same_weights(found, expected)
    assert places == [parameter.data_ptr() for parameter in found.parameters()]


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("keep_compressed", [False, True])
def test_load_into_keeps_tied_weights_tied(device, keep_compressed):
    llama().save_pretrained("model")
    expected = transformers.LlamaForCausalLM.from_pretrained(restored())
    with torch.device(device):
        found = llama(1)
    found.model.rotary_emb = expected.model.rotary_emb
    dusq.load_into(found, Path("m.dusq").read_bytes(), keep_compressed=keep_compressed)
    assert found.lm_head.weight is found.model.embed_tokens.weight
    assert torch.equal(logits(found), logits(expected))
    assert not keep_compressed or not found.lm_head.weight.recipe.is_pinned


def test_load_into_reports_what_does_not_fit():
    state = network(0).state_dict()
    state["other"] = state.pop("2.bias")
    dusq.save_file(state, "m.dusq")
    assert dusq.load_into(network(1), "m.dusq", strict=False) == (["2.bias"], ["other"])
    with pytest.raises(RuntimeError, match="2.bias"):
        dusq.load_into(network(1), "m.dusq")
    with pytest.raises(RuntimeError, match="size mismatch for weight"):
        dusq.load_into(torch.nn.Linear(5, 128), "m.dusq", prefix="2.", strict=False)
