"""Models whose weights stay in the archive."""

import copy
import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dusq
import peft
import pytest
import torch
import transformers
from dusq._models.stored import Stored
from models import IDS, assert_same_weights, llama, logits, mixtral, restored
from transformers import AutoModelForCausalLM


def gpt2():
    config = transformers.GPT2Config(vocab_size=512, n_embd=128, n_layer=2, n_head=4)
    return transformers.GPT2LMHeadModel(config)


def pair(make=llama, **kwargs):
    make().bfloat16().save_pretrained("model")
    kwargs = {"dtype": torch.float32, **kwargs}
    expected = AutoModelForCausalLM.from_pretrained(restored(), **kwargs)
    kept = dusq.from_pretrained(AutoModelForCausalLM, "m.dusq", keep_compressed=True, **kwargs)
    return kept, expected


def decoded_share(model):
    """The share of its weights that have memory of their own."""
    sizes = [
        (each.numel(), not isinstance(each, Stored) or each.recipe.is_pinned)
        for each in model.parameters()
    ]
    return sum(size for size, is_held in sizes if is_held) / sum(size for size, _ in sizes)


@pytest.mark.parametrize(
    ("make", "arguments"),
    [
        (llama, {}),
        (llama, {"dtype": torch.bfloat16}),
        (gpt2, {}),
        (mixtral, {}),
        (mixtral, {"experts_implementation": "eager"}),
    ],
)
def test_outputs_equal_the_restored_models(make, arguments):
    kept, expected = pair(make, **arguments)
    for mode in (torch.no_grad, torch.inference_mode, torch.enable_grad):
        with mode():
            assert torch.equal(kept(IDS).logits, expected(IDS).logits)
    assert torch.equal(*(each.generate(IDS, max_new_tokens=4) for each in (kept, expected)))
    assert decoded_share(kept) < 0.02


def test_weights_that_are_used_outside_their_own_layer():
    def make():
        return torch.nn.TransformerEncoderLayer(128, 4, 256, batch_first=True).eval()

    dusq.save_file(make().state_dict(), "m.dusq")
    kept, expected, inputs = make(), make(), torch.randn(2, 9, 128)
    dusq.load_into(kept, "m.dusq", keep_compressed=True)
    dusq.load_into(expected, "m.dusq")
    for mode in (torch.no_grad, torch.inference_mode, torch.enable_grad):
        with mode():
            assert torch.equal(kept(inputs), expected(inputs))
    assert decoded_share(kept) < 0.02


def test_an_embedding_decodes_only_the_rows_asked_for():
    dusq.save_file({"weight": torch.randn(9000, 200) / 50}, "m.dusq")
    expected = dusq.load_file("m.dusq", "pt")["weight"]
    damaged = bytearray(Path("m.dusq").read_bytes())
    damaged[len(damaged) // 2] ^= 1
    table = torch.nn.Embedding(9000, 200)
    dusq.load_into(table, damaged, keep_compressed=True)
    ids = torch.tensor([[8999, 0, 1310], [1311, 0, 7]])
    assert torch.equal(table(ids), expected[ids])
    with pytest.raises(dusq.ArchiveError):
        table(torch.tensor([4500]))
    for outside in (-1, 9000):
        with pytest.raises(IndexError):
            table(torch.tensor([outside]))


def test_threads_share_a_model():
    kept, expected = pair()
    inputs = [IDS + n for n in range(12)]
    with ThreadPoolExecutor(3) as pool:
        for ids, found in zip(inputs, pool.map(lambda ids: logits(kept, ids), inputs), strict=True):
            assert torch.equal(found, logits(expected, ids))


def test_an_adapter_trains_on_it():
    kept, expected = pair()
    gradients = []
    for model in (kept, expected):
        torch.manual_seed(0)
        adapted = peft.get_peft_model(model, peft.LoraConfig(init_lora_weights=False))
        adapted(IDS, labels=IDS).loss.backward()
        gradients.append([each.grad for each in adapted.parameters() if each.requires_grad])
    torch.testing.assert_close(*gradients, rtol=0, atol=0)
    assert decoded_share(kept) < 0.05


def test_it_can_be_converted_and_copied():
    kept, expected = pair()
    twin = copy.deepcopy(kept)
    assert torch.equal(logits(kept.half()), logits(copy.deepcopy(expected).half()))
    assert torch.equal(logits(twin), logits(expected))
    assert decoded_share(kept) < 0.02 and decoded_share(twin) < 0.02


def test_a_weight_that_is_written_to_is_decoded_for_good():
    kept, expected = pair()
    before = kept.lm_head.weight.detach().clone()
    for model in (kept, expected):
        model.lm_head.weight.detach().t()[:, 5] *= 3
    assert torch.equal(logits(kept), logits(expected))
    assert not torch.equal(before, kept.lm_head.weight)
    assert 0.1 < decoded_share(kept) < 0.3


def test_an_update_reaches_the_compressed_weights():
    kept, expected = pair()
    old = copy.deepcopy(expected.state_dict())
    for parameter in expected.parameters():
        parameter.data[0] *= 1.1
    update = dusq.save(expected.state_dict(), base=old, codec="lossless")
    dusq.load(update, base=kept.state_dict(), out=kept.state_dict())
    assert torch.equal(logits(kept), logits(expected))


def test_an_array_is_decoded_into_a_compressed_weight():
    weight = pair()[0].lm_head.weight
    dusq.decode(dusq.encode(torch.ones(weight.shape)), out=weight)
    assert (weight == 1).all()


def test_a_weight_can_be_given_other_data():
    kept, expected = pair()
    for model in (kept, expected):
        model.lm_head.weight.data = model.lm_head.weight.data * 2
    assert torch.equal(logits(kept), logits(expected))


def test_its_data_can_be_given_to_another_model():
    (kept, expected), other = pair(), llama(1)
    other.lm_head.weight.data = kept.lm_head.weight.data
    assert torch.equal(other.lm_head.weight, expected.lm_head.weight)


def test_results_do_not_lie_in_the_shared_buffer():
    kept, expected = pair()
    with torch.inference_mode():
        found = torch.dropout(kept.lm_head.weight, 0.5, False)
        kept(IDS)
        kept.model.layers[0].mlp.up_proj.weight.sum()
    assert torch.equal(found, expected.lm_head.weight)


def test_it_can_be_saved():
    kept, expected = pair()
    file = io.BytesIO()
    torch.save(kept.state_dict(), file)
    file.seek(0)
    torch.testing.assert_close(torch.load(file), expected.state_dict(), rtol=0, atol=0)
    assert dusq.save(kept.state_dict()) == dusq.save(expected.state_dict())
    kept.save_pretrained("saved")
    assert_same_weights(AutoModelForCausalLM.from_pretrained("saved"), expected)


def test_a_device_map_is_refused():
    with pytest.raises(dusq.OptionError, match="device_map"):
        dusq.from_pretrained(AutoModelForCausalLM, "m", keep_compressed=True, device_map="auto")
