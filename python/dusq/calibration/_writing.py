"""Text that a language model writes for its own calibration."""

from typing import Any

import torch
import transformers
from torch import Tensor
from tqdm.auto import tqdm

# So many passages are written at once. More would be faster, but their cache takes memory.
_PASSAGES_AT_ONCE = 32
# Of a chat model's passages, one in so many opens as a user's turn.
_CHAT_EVERY = 4
_MARK = "\N{OBJECT REPLACEMENT CHARACTER}"


def write_passages(model: Any, tokenizer: Any, count: int, length: int, seed: int) -> Tensor:
    """Return `count` passages of `length` tokens, which the model samples at temperature 1.

    Each starts with a token drawn evenly from the vocabulary, so that the topics, languages and
    kinds of text are as many as the tokenizer knows.
    """
    random = torch.Generator().manual_seed(seed)
    plain, chat = _opening(tokenizer, tokenizer(_MARK)["input_ids"]), _chat_opening(tokenizer)
    firsts = torch.randint(tokenizer.vocab_size, (count,), generator=random).tolist()
    openings = [
        [*(chat if chat and number % _CHAT_EVERY == 1 else plain), first]
        for number, first in enumerate(firsts)
    ]
    # The model's own settings would stop at the end of a text, or penalize repeats.
    settings, model.generation_config = model.generation_config, transformers.GenerationConfig()
    passages = []
    try:
        with tqdm(desc="Writing", total=count * (length - 1), leave=False, disable=None) as bar:
            for at in range(0, count, _PASSAGES_AT_ONCE):
                group = openings[at : at + _PASSAGES_AT_ONCE]
                start = torch.tensor([opening[:1] for opening in group], device=model.device)
                written = model.generate(
                    start,
                    attention_mask=torch.ones_like(start),
                    max_length=length,
                    logits_processor=[_Sampler(group, random, bar)],
                )
                passages.append(written.cpu())
    finally:
        model.generation_config = settings
    return torch.cat(passages)


def _opening(tokenizer: Any, marked: list[int]) -> list[int]:
    """Return the token that this tokenizer starts every text with, if it has one."""
    return marked[:1] if marked[:1] == [tokenizer.bos_token_id] else []


def _chat_opening(tokenizer: Any) -> list[int]:
    if not tokenizer.chat_template:
        return []
    turn = tokenizer.apply_chat_template([{"role": "user", "content": _MARK}], tokenize=False)
    return list(tokenizer(turn.partition(_MARK)[0], add_special_tokens=False)["input_ids"])


class _Sampler:
    """Leads each passage through its opening, then samples. Greedy search takes its choice."""

    def __init__(self, openings: list[list[int]], random: torch.Generator, bar: Any) -> None:
        self._openings, self._random, self._bar = openings, random, bar

    def __call__(self, written: Tensor, logits: Tensor) -> Tensor:
        totals = logits.softmax(-1).cumsum(-1)
        draws = torch.rand(len(logits), 1, generator=self._random).to(totals)
        chosen = torch.searchsorted(totals, draws * totals[:, -1:]).clamp(max=totals.shape[1] - 1)
        for passage, opening in enumerate(self._openings):
            if written.shape[1] < len(opening):
                chosen[passage] = opening[written.shape[1]]
        self._bar.update(len(logits))
        return torch.zeros_like(logits).scatter_(1, chosen, 1.0)
