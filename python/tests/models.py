"""Small models, and comparing two loadings of one."""

import dusq
import tokenizers
import torch
import transformers

IDS = torch.arange(32)[None]
SIZES = {
    "vocab_size": 512,
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}


def llama(seed=0, **settings):
    torch.manual_seed(seed)
    config = transformers.LlamaConfig(**SIZES, **{"tie_word_embeddings": True, **settings})
    return transformers.LlamaForCausalLM(config).eval()


def mixtral():
    torch.manual_seed(0)
    config = transformers.MixtralConfig(**SIZES, num_key_value_heads=2, num_local_experts=4)
    return transformers.MixtralForCausalLM(config).eval()


def tokenizer():
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "hello": 1}, unk_token="?"))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="?")


def logits(model, ids=IDS):
    with torch.no_grad():
        return model(ids).logits


def assert_same_weights(found, expected):
    assert type(found).__name__ == type(expected).__name__
    found, expected = found.state_dict(), expected.state_dict()
    assert list(found) == list(expected)
    for name, tensor in expected.items():
        assert type(found[name]) is type(tensor), name
        torch.testing.assert_close(found[name], tensor, rtol=0, atol=0, msg=name)


def restored(folder="model", **options):
    """Compresses the folder to m.dusq, and returns what that restores."""
    dusq.compress(folder, "m.dusq", **options)
    return str(dusq.decompress("m.dusq", "back"))


def both_ways(cls, options=(), **kwargs):
    """Loads ./model from its archive and from the restored folder; the weights must agree."""
    expected = cls.from_pretrained(restored(**dict(options)), **kwargs)
    found = dusq.from_pretrained(cls, "m.dusq", **kwargs)
    assert_same_weights(found, expected)
    return found, expected
