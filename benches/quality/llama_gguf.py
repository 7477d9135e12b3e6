"""Writes a Llama model folder as GGUF, since conda-forge's llama.cpp comes with no converter."""

import json
from pathlib import Path
from typing import Any

import gguf
import torch
from safetensors import safe_open
from torch import Tensor


def write(folder: Path, path: Path) -> None:
    """Writes the matrices in bfloat16. The tokenizer must be SmolLM's, or split text as it does."""
    config = json.loads((folder / "config.json").read_bytes())
    if config["model_type"] != "llama" or config.get("rope_scaling"):
        raise SystemExit(f"{folder} is no plain Llama")
    writer = gguf.GGUFWriter(path, "llama")
    _add_settings(writer, config)
    _add_tokenizer(writer, config, json.loads((folder / "tokenizer.json").read_bytes()))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for shard in sorted(folder.glob("model*.safetensors")):
        with safe_open(shard, "pt") as file:
            for name in file.offset_keys():
                tensor, renamed = file.get_tensor(name), names.get_name(name, (".weight",))
                if count := heads.get(name.split(".")[-2]):
                    tensor = _paired(tensor, count)
                if tensor.ndim == 1:
                    writer.add_tensor(renamed, tensor.float().numpy())
                else:
                    raw = tensor.bfloat16().view(torch.uint8).numpy()
                    writer.add_tensor(renamed, raw, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _paired(matrix: Tensor, heads: int) -> Tensor:
    """llama.cpp rotates neighbouring rows of a head, and `transformers` its two halves."""
    return matrix.view(heads, 2, -1, matrix.shape[1]).transpose(1, 2).reshape(matrix.shape)


def _add_settings(writer: Any, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_BF16)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(writer: Any, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    added = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if token in added else kinds.NORMAL for token in tokens])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
