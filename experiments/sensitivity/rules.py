"""The plan's rules as features: what each constant is multiplied by, for a tensor and its lines."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

# The usual names for the roles of `src/plan/kind/role.rs`. The first that fits counts.
_BLOCK_ROLES = {
    "Query": r"\.(q|query)(_proj|_lin)?$",
    "Key": r"\.(k|key)(_proj|_lin)?$",
    "Value": r"\.(v|value)(_proj|_lin)?$",
    "Attention": r"\.(qkv|c_attn|query_key_value)$",
    "Gate": r"\.(gate_proj|wi_0|w1)$",
    "Up": r"\.(up_proj|wi|wi_1|w3|fc1|lin1|c_fc)$|intermediate",
    "AttentionOutput": r"attn|[aA]ttention",
    "Down": r"\.(down_proj|wo|w2|fc2|lin2|c_proj)$|output",
    "Inner": r"",
}
_BLOCK = re.compile(r"(.*?)(?:^|\.)(\d+)\.")
_INPUT_SLOPES = {"Query": "ATTENTION_INPUT_SLOPE", "Value": "ATTENTION_INPUT_SLOPE"}


@dataclass
class Features:
    """By the name of a constant. A sensitivity's log2 is the sum of constants times features."""

    tensor: dict[str, float]
    rows: dict[str, Tensor] = field(default_factory=dict)
    columns: dict[str, Tensor] = field(default_factory=dict)


def features(weights: Mapping[str, Tensor], has_head: bool) -> dict[str, Features]:
    """`has_head` says whether the model's table of tokens makes logits."""
    roles = {name: _role(name, tensor.shape, has_head) for name, tensor in weights.items()}
    blocks = {name: (m[1], int(m[2])) for name in weights if (m := _BLOCK.match(name))}
    last_blocks = set(dict(sorted(blocks.values())).items())
    groups = Counter[tuple[str, torch.Size]]()
    for name, tensor in weights.items():
        groups[roles[name], tensor.shape] += tensor.numel()

    found = {}
    for name, tensor in weights.items():
        role, group = roles[name], math.log2(groups[roles[name], tensor.shape])
        entry = found[name] = Features({role: 1, "PER_DOUBLING_OF_GROUP": group})
        if role in ("Convolution", "Depthwise"):
            entry.tensor |= _of_convolution(name, role, tensor.shape)
            continue
        is_last = role in ("Gate", "Up", "Down") and blocks[name] in last_blocks
        entry.tensor["LAST_BLOCK"] = is_last
        outputs, inputs = _of_lines(role, tensor, is_transposed := ".c_" in name)
        entry.rows, entry.columns = (inputs, outputs) if is_transposed else (outputs, inputs)
    return found


def _role(name: str, shape: torch.Size, has_head: bool) -> str:
    if len(shape) > 2 and math.prod(shape[2:]) <= 1024 and "moe" not in name and shape[1] < 1 << 14:
        return "Other" if "embeddings" in name else "Depthwise" if shape[1] == 1 else "Convolution"
    if _BLOCK.match(name):
        module = name.removesuffix(".weight")
        return next(role for role, words in _BLOCK_ROLES.items() if re.search(words, module))
    if shape[0] < 4096:
        return "Other"
    return "Head" if has_head else "Embedding"


def _of_convolution(name: str, role: str, shape: torch.Size) -> dict[str, float]:
    kernel, numbers = math.log2(math.prod(shape[2:])), re.findall(r"(\d+)\.", name)
    opens = {"OPENS_STAGE": float(numbers[1:2] == ["0"])}
    if role == "Depthwise":
        return opens | {"PER_DOUBLING_OF_DEPTHWISE_KERNEL": min(max(kernel - 3.17, 0), 2.5)}
    return opens | {"PER_DOUBLING_OF_KERNEL": kernel, "STEM": shape[1] <= 4}


def _of_lines(
    role: str, tensor: Tensor, is_transposed: bool
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Returns the features of the outputs and of the inputs, as in `lines.rs` and `head.rs`."""
    magnitudes = tensor.flatten(end_dim=-2).abs()
    outs, ins = (_sizes(magnitudes.mean(axis, dtype=torch.float32)) for axis in (1, 0))
    outs, ins = (ins, outs) if is_transposed else (outs, ins)
    by_output, by_input = -outs.clamp(-4, 2), -ins.clamp(-4, 1)
    if role == "Head":
        token = torch.arange(len(outs))
        ranks = torch.minimum(token, 16 * token.flip(0)) + 512
        zipf = -(2.5 * ranks / len(outs)).log2()
        return {"ZIPF_EXPONENT": zipf}, {"COLUMN_SLOPE": ins.clamp(min=-6)}
    if role == "Inner":
        return {"INNER_SLOPE": -outs.clamp(-4, 1)}, {"INNER_SLOPE": by_input}
    outputs = {} if role in ("Value", "Embedding", "Other") else {"OUTPUT_SLOPE": by_output}
    slope = "UP_INPUT_SLOPE" if role == "Up" else _INPUT_SLOPES.get(role)
    return outputs, {slope: by_input} if slope else {}


def _sizes(magnitudes: Tensor) -> Tensor:
    logs = 2 * (magnitudes / magnitudes.mean()).clamp(min=2**-16).log2()
    return logs - logs.clamp(min=-6).mean()
