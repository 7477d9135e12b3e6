"""`dusq.from_pretrained`, beside `transformers` on the restored folder."""

import gc
import io
import json
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import dusq
import gguf
import peft
import pytest
import safetensors.torch
import torch
import transformers
from models import (
    IDS,
    SIZES,
    assert_same_weights,
    both_ways,
    llama,
    logits,
    mixtral,
    restored,
    tokenizer,
)
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer, LlamaForCausalLM


@pytest.fixture
def model():
    model = llama()
    model.generation_config.max_new_tokens = 5
    model.save_pretrained("model", max_shard_size="400KB")
    tokenizer().save_pretrained("model")
    return model


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


def configure(**settings):
    path = Path("model/config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def save_as_pytorch(state):
    for path in Path("model").glob("*.safetensors*"):
        path.unlink()
    torch.save(state, "model/pytorch_model.bin")


def save_adapter(model, folder):
    config = peft.LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    peft.get_peft_model(model, config).save_pretrained(folder)


@pytest.mark.parametrize("cls", [AutoModelForCausalLM, LlamaForCausalLM])
def test_a_plain_model(model, cls):
    expected = cls.from_pretrained(restored())
    loaded, info = dusq.from_pretrained(cls, "m.dusq", output_loading_info=True)
    assert_same_weights(loaded, expected)
    assert not loaded.training and not any(info.values())
    assert torch.equal(logits(loaded), logits(expected))
    assert loaded.lm_head.weight is loaded.model.embed_tokens.weight
    assert loaded.generation_config.max_new_tokens == 5
    assert loaded.name_or_path == loaded.config.name_or_path == "m.dusq"


@pytest.mark.parametrize("format", ["safetensors", "bin"])
def test_no_weights_reach_the_disk_and_nothing_stays_behind(model, scratch, monkeypatch, format):
    if format == "bin":
        save_as_pytorch(model.state_dict())
    expected, sizes = AutoModelForCausalLM.from_pretrained(restored()), []
    gc.collect()
    before = safetensors.safe_open, transformers.modeling_utils.safe_open, torch.load

    def measure(*_, **__):
        sizes.append(sum(path.lstat().st_size for path in scratch.glob("dusq-*/m/*")))

    monkeypatch.setattr(LlamaForCausalLM, "adjust_generation_fn", measure)
    loaded = dusq.from_pretrained(AutoModelForCausalLM, "m.dusq")
    assert_same_weights(loaded, expected)
    assert 0 < sizes[0] < 20_000
    assert before == (safetensors.safe_open, transformers.modeling_utils.safe_open, torch.load)
    del loaded
    gc.collect()
    with pytest.raises(TypeError):
        dusq.from_pretrained(AutoModelForCausalLM, "m.dusq", colour=3)
    assert not list(scratch.glob("dusq-*"))


@pytest.mark.parametrize("arguments", [{}, {"dtype": torch.bfloat16}, {"device_map": "cpu"}])
def test_a_pytorch_file_is_decoded_a_tensor_at_a_time(model, monkeypatch, arguments):
    save_as_pytorch(model.state_dict())
    configure(dtype=None)  # It is then read from the file.
    monkeypatch.delattr("dusq._models.folder.Folder.restore")
    loaded, _ = both_ways(AutoModelForCausalLM, **arguments)
    assert loaded.lm_head.weight is loaded.model.embed_tokens.weight


def test_a_pytorch_files_weights_can_stay_compressed(model):
    save_as_pytorch(model.state_dict())
    expected = AutoModelForCausalLM.from_pretrained(restored())
    loaded = dusq.from_pretrained(AutoModelForCausalLM, "m.dusq", keep_compressed=True)
    assert torch.equal(logits(loaded), logits(expected))
    assert loaded.lm_head.weight is loaded.model.embed_tokens.weight
    assert not loaded.lm_head.weight.recipe.is_pinned


def test_other_code_gets_a_pytorch_file_as_it_was_saved(model):
    class Reader:
        def from_pretrained(folder):
            return SimpleNamespace(**torch.load(f"{folder}/pytorch_model.bin", "cpu"))

    save_as_pytorch({"epoch": 3, "net": model.state_dict()})
    dusq.compress("model", "m.dusq", codec="lossless")
    found = dusq.from_pretrained(Reader, "m.dusq")
    assert found.epoch == 3 and torch.equal(found.net["lm_head.weight"], model.lm_head.weight)


def test_arguments_are_passed_on(model):
    shutil.move("model", "encoder")
    shutil.copytree("encoder", "model/encoder")
    llama(1).save_pretrained("model/encoder", variant="other")
    llama(2).save_pretrained("model/decoder")
    arguments = {"dtype": torch.bfloat16, "use_cache": False, "disable_mmap": True}
    loaded, _ = both_ways(AutoModel, subfolder="encoder", variant="other", **arguments)
    assert loaded.dtype == torch.bfloat16 and loaded.config.use_cache is False
    with pytest.raises(dusq.InputError, match="config.json"):
        dusq.from_pretrained(AutoModel, "m.dusq")


def test_values_too_large_for_the_dtype_become_what_torch_makes_them():
    model = llama()
    model.lm_head.weight.data[0, 0] = 1e6
    model.save_pretrained("model")
    loaded, _ = both_ways(AutoModelForCausalLM, {"codec": "lossless"}, dtype=torch.float16)
    assert loaded.lm_head.weight[0, 0].isinf()


def test_a_tokenizer_and_a_configuration(model):
    dusq.compress("model", "m.dusq")
    assert dusq.from_pretrained(AutoTokenizer, "m.dusq").encode("hello") == [1]
    assert dusq.from_pretrained(transformers.AutoConfig, "m.dusq").hidden_size == 128


def test_a_delta(model):
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter) * 2e-4
    model.save_pretrained("tuned")
    dusq.compress("tuned", "m.dusq", codec="dual", base="model")
    expected = LlamaForCausalLM.from_pretrained(dusq.decompress("m.dusq", base="model"))
    assert_same_weights(dusq.from_pretrained(LlamaForCausalLM, "m.dusq", base="model"), expected)


def test_experts_that_the_library_fuses():
    mixtral().save_pretrained("model")
    both_ways(AutoModelForCausalLM)


def test_an_adapter_beside_the_model(model):
    save_adapter(llama(), "model")
    loaded, expected = both_ways(AutoModelForCausalLM)
    assert any("lora_A" in name for name in loaded.state_dict())
    assert torch.equal(logits(loaded), logits(expected))


@pytest.mark.parametrize("has_config", [False, True])
def test_an_adapter_alone_loads_its_base(has_config):
    llama().save_pretrained("base")
    save_adapter(LlamaForCausalLM.from_pretrained("base"), "model")
    if has_config:
        shutil.copy("base/config.json", "model")
    try:
        expected = AutoModelForCausalLM.from_pretrained(restored())
    except OSError:
        # The library looks for the weights beside config.json. Random ones would be wrong.
        with pytest.raises(OSError, match="no file named model.safetensors"):
            dusq.from_pretrained(AutoModelForCausalLM, "m.dusq")
        assert has_config
    else:
        assert_same_weights(dusq.from_pretrained(AutoModelForCausalLM, "m.dusq"), expected)


def test_fp8_with_a_nested_text_configuration():
    text = SIZES | {"intermediate_size": 256, "num_key_value_heads": 4, "head_dim": 32}
    text |= {"layer_types": ["full_attention"] * 2}
    config = transformers.Qwen3_5Config(text_config=text, vision_config={"depth": 1})
    config.save_pretrained("model")
    tensors = transformers.Qwen3_5ForCausalLM(config.text_config).state_dict()
    for name in [name for name in tensors if name.endswith("_proj.weight")]:
        scale = tensors[name].abs().max() / 448
        tensors[name] = (tensors[name] / scale).to(torch.float8_e4m3fn)
        tensors[f"{name}_scale_inv"] = scale.repeat([n // 128 for n in tensors[name].shape])
    safetensors.torch.save_file(tensors, "model/model.safetensors", {"format": "pt"})
    configure(quantization_config={"quant_method": "fp8", "weight_block_size": [128, 128]})
    loaded, _ = both_ways(AutoModelForCausalLM)
    assert 0.01 < loaded.model.layers[0].mlp.up_proj.weight.abs().max() < 1


def test_generation_settings_in_the_configuration(model):
    Path("model/generation_config.json").unlink()
    configure(num_beams=3, no_repeat_ngram_size=2)
    loaded, expected = both_ways(AutoModelForCausalLM)
    assert loaded.generation_config == expected.generation_config
    assert loaded.generation_config.num_beams == 3


def test_weights_that_the_configuration_names(model):
    llama(1).save_pretrained("other")
    shutil.copy("other/model.safetensors", "model/better.safetensors")
    configure(transformers_weights="better.safetensors")
    loaded, _ = both_ways(AutoModelForCausalLM, {"codec": "lossless"})
    assert torch.equal(logits(loaded), logits(llama(1)))


def test_custom_generation(model, tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "m"))
    Path("model/custom_generate").mkdir()
    Path("model/custom_generate/generate.py").write_text("def generate(*a, **k): return 'own'")
    loaded, expected = both_ways(AutoModelForCausalLM, trust_remote_code=True)
    assert loaded.generate(IDS) == expected.generate(IDS) == "own"


def test_wav2vec2s_languages():
    convolutions = {"conv_dim": [32], "conv_stride": [5], "conv_kernel": [10]}
    config = transformers.Wav2Vec2Config(
        **SIZES, **convolutions, adapter_attn_dim=16, do_stable_layer_norm=True
    )
    model = transformers.Wav2Vec2ForCTC(config)
    model.save_pretrained("model")
    for language in ("fra", "deu"):
        tensors = {name: torch.randn_like(each) for name, each in model._get_adapters().items()}
        safetensors.torch.save_file(tensors, f"model/adapter.{language}.safetensors")
    loaded, expected = both_ways(transformers.Wav2Vec2ForCTC, target_lang="fra")
    french = loaded.lm_head.weight.clone()
    for each in (loaded, expected):
        each.load_adapter("deu")
    assert_same_weights(loaded, expected)
    assert not torch.equal(loaded.lm_head.weight, french) and french.std() > 0.5


def test_a_configuration_from_elsewhere(model):
    llama(rms_norm_eps=0.5).save_pretrained("other")
    loaded, _ = both_ways(LlamaForCausalLM, config="other")
    assert loaded.config.rms_norm_eps == 0.5
    dusq.compress("other/model.safetensors", "lone.dusq", codec="lossless")
    lone = dusq.from_pretrained(LlamaForCausalLM, "lone.dusq", config=model.config)
    assert_same_weights(lone, model)


@pytest.mark.parametrize("make", [llama, mixtral])
def test_offloading_to_disk(make):
    make().save_pretrained("model")
    names = ["embed_tokens", "layers.0", "norm", "rotary_emb"]
    places = {f"model.{name}": "cpu" for name in names} | {"lm_head": "cpu"}
    arguments = {"device_map": places | {"model.layers.1": "disk"}}
    expected = AutoModelForCausalLM.from_pretrained(restored(), offload_folder="a", **arguments)
    loaded = dusq.from_pretrained(AutoModelForCausalLM, "m.dusq", offload_folder="b", **arguments)
    gc.collect()
    assert loaded.model.layers[1].self_attn.q_proj.weight.is_meta
    assert torch.equal(logits(loaded), logits(expected))


def test_threads_load_different_models_at_once():
    models = [llama(seed) for seed in range(3)]
    for seed, model in enumerate(models):
        model.save_pretrained(str(seed))
        dusq.compress(str(seed), codec="lossless")

    class Reader:
        def from_pretrained(folder):
            return (
                safetensors.torch.load_file(f"{folder}/model.safetensors")[
                    "model.embed_tokens.weight"
                ]
                + 0
            )

    with ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda n: dusq.from_pretrained(Reader, f"{n % 3}.dusq"), range(9))
    for model, weight in zip(models * 3, found, strict=True):
        assert torch.equal(weight, model.lm_head.weight)


def test_any_source(model, server):
    expected = LlamaForCausalLM.from_pretrained(restored())
    server.files["m.dusq"] = data = Path("m.dusq").read_bytes()
    assert_same_weights(dusq.from_pretrained(LlamaForCausalLM, f"{server.url}/m.dusq"), expected)
    assert sum(server.sent) < len(data) * 1.2 and len(server.sent) < 20
    server.sent.clear()
    dusq.from_pretrained(AutoTokenizer, f"{server.url}/m.dusq")
    assert sum(server.sent) < len(data) / 5

    assert_same_weights(dusq.from_pretrained(LlamaForCausalLM, io.BytesIO(data)), expected)
    server.token = "dummy"
    hub = {"token": "dummy", "cache_dir": "cache", "storage_options": {"endpoint": server.url}}
    loaded = dusq.from_pretrained(LlamaForCausalLM, "owner/repo", revision="main", **hub)
    assert_same_weights(loaded, expected)
    assert loaded.name_or_path == "owner/repo"


def test_pytorch_files_from_a_url(model, server):
    save_as_pytorch(model.state_dict())
    torch.save({"state": {0: {"exp_avg": torch.randn(200, 200) * 1e-4}}}, "model/optimizer.pt")
    expected = LlamaForCausalLM.from_pretrained(restored())
    server.files["m.dusq"] = Path("m.dusq").read_bytes()
    assert_same_weights(dusq.from_pretrained(LlamaForCausalLM, f"{server.url}/m.dusq"), expected)
    assert len(server.sent) < 20


def test_a_model_with_its_own_code(model, tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "m"))
    code = "import transformers\nclass Own(transformers.LlamaForCausalLM): pass"
    Path("model/own.py").write_text(code)
    configure(auto_map={"AutoModelForCausalLM": "own.Own"})
    monkeypatch.setattr(AutoModelForCausalLM, "register", lambda *_, **__: None)
    first, _ = both_ways(AutoModelForCausalLM, trust_remote_code=True)
    second = dusq.from_pretrained(AutoModelForCausalLM, "m.dusq", trust_remote_code=True)
    assert type(first).__name__ == "Own"
    assert type(first).__module__ == type(second).__module__


def test_a_loaded_model_trains_and_saves(model):
    loaded, expected = both_ways(AutoModelForCausalLM)
    for each in (loaded, expected):
        each(IDS, labels=IDS).loss.backward()
        torch.optim.AdamW(each.parameters()).step()
    loaded.save_pretrained("saved")
    assert_same_weights(AutoModelForCausalLM.from_pretrained("saved"), expected)


def test_a_gguf_file():
    model = llama()
    Path("model").mkdir()
    writer = gguf.GGUFWriter("model/m.gguf", "llama")
    writer.add_vocab_size(SIZES["vocab_size"])
    writer.add_embedding_length(SIZES["hidden_size"])
    writer.add_feed_forward_length(SIZES["intermediate_size"])
    writer.add_block_count(SIZES["num_hidden_layers"])
    writer.add_head_count(SIZES["num_attention_heads"])
    writer.add_head_count_kv(SIZES["num_attention_heads"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, SIZES["num_hidden_layers"])
    for name, tensor in model.named_parameters():
        writer.add_tensor(names.get_name(name, [".weight"]), tensor.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    _, expected = both_ways(AutoModelForCausalLM, gguf_file="m.gguf")
    dusq.compress("back/m.gguf", "lone.dusq", codec="lossless")
    lone = dusq.from_pretrained(AutoModelForCausalLM, "lone.dusq", gguf_file="m.gguf")
    assert_same_weights(lone, expected)
