"""A model under test: how to load it, what to feed it and how to score its outputs."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from torch import Tensor

from .samples import SPEECH_RATE, Samples

Batch = dict[str, Tensor]

WINDOW = 512
SHORT_WINDOW = 128
IMAGE_BATCH = 4


@dataclass(frozen=True)
class Damage:
    """How far a restored model's outputs are from the original's.

    For embedding models, `mean` is one minus the mean cosine and `agreement` the lowest cosine.
    For all others they are the mean KL divergence and the share of equal top-1 choices.
    """

    mean: float
    agreement: float


def _windows(folder: Path, samples: Samples, length: int) -> list[Batch]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    passages = samples.passages(-(-samples.tokens // length), words=length)
    encoded = (
        tokenizer(p, truncation=True, max_length=length, return_tensors="pt") for p in passages
    )
    return [{"input_ids": e["input_ids"]} for e in encoded]


def _text(folder: Path, samples: Samples) -> list[Batch]:
    return _windows(folder, samples, WINDOW)


def _short_text(folder: Path, samples: Samples) -> list[Batch]:
    return _windows(folder, samples, SHORT_WINDOW)


def _masked_text(folder: Path, samples: Samples) -> list[Batch]:
    mask = transformers.AutoTokenizer.from_pretrained(folder).mask_token_id
    batches = _short_text(folder, samples)
    for batch in batches:
        batch["input_ids"][:, 3:-1:7] = mask
    return batches


def _text_pairs(folder: Path, samples: Samples) -> list[Batch]:
    """The encoder reads one half of a window, and the decoder is led through the other."""
    halves = (b["input_ids"].chunk(2, dim=1) for b in _text(folder, samples))
    return [{"input_ids": first, "labels": second} for first, second in halves]


def _images(folder: Path, samples: Samples) -> list[Batch]:
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    pixels = processor(samples.images(), return_tensors="pt")["pixel_values"]
    return [{"pixel_values": part} for part in pixels.split(IMAGE_BATCH)]


def _timm_images(folder: Path, samples: Samples) -> list[Batch]:
    config = json.loads((folder / "config.json").read_text())["pretrained_cfg"]
    transform = timm.data.create_transform(**timm.data.resolve_data_config(config))
    pixels = torch.stack([transform(image) for image in samples.images()])
    return [{"x": part} for part in torch.split(pixels, IMAGE_BATCH)]


def _transcribed_speech(folder: Path, samples: Samples) -> list[Batch]:
    processor = transformers.AutoProcessor.from_pretrained(folder)
    processor.tokenizer.set_prefix_tokens(language="en", task="transcribe")
    batches = []
    for line, sound in samples.speech(max(1, samples.tokens // 256), words=80):
        heard = processor.feature_extractor(sound, sampling_rate=SPEECH_RATE, return_tensors="pt")
        said = processor.tokenizer(" " + line, return_tensors="pt")["input_ids"]
        batches.append({"input_features": heard["input_features"], "decoder_input_ids": said})
    return batches


def _speech(folder: Path, samples: Samples) -> list[Batch]:
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    clips = samples.speech(max(1, samples.tokens // 256), words=18)
    heard = (extractor(s, sampling_rate=SPEECH_RATE, return_tensors="pt") for _, s in clips)
    return [{"input_values": h["input_values"]} for h in heard]


# The first ending that fits a model's architecture gives its kind and its inputs.
_ARCHITECTURES: list[tuple[str, str, Callable[[Path, Samples], list[Batch]]]] = [
    ("timm", "vision", _timm_images),
    ("ForImageClassification", "vision", _images),
    ("WhisperForConditionalGeneration", "audio", _transcribed_speech),
    ("ForCTC", "audio", _speech),
    ("ForCausalLM", "language", _text),
    ("LMHeadModel", "language", _text),
    ("ForConditionalGeneration", "language", _text_pairs),
    ("ForMaskedLM", "language", _masked_text),
    ("Classification", "language", _short_text),
    ("Model", "embedding", _short_text),
]


class Subject:
    """A `transformers` or `timm` model folder, and the inputs that it is judged on."""

    def __init__(self, folder: Path, samples: Samples) -> None:
        self.folder = folder
        self.samples = samples
        config = json.loads((folder / "config.json").read_text())
        self.architecture: str = config.get("architectures", ["timm"])[0]
        fitting = [row for row in _ARCHITECTURES if self.architecture.endswith(row[0])]
        if not fitting:
            raise SystemExit(f"{folder}: no inputs are known for {self.architecture}")
        _, self.kind, self._make_batches = fitting[0]

    @cached_property
    def batches(self) -> list[Batch]:
        return self._make_batches(self.folder, self.samples)

    def load(self, folder: Path) -> Any:
        """This model in f32, with the weights of `folder`."""
        if self.architecture == "timm":
            return timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
        architecture = getattr(transformers, self.architecture)
        return architecture.from_pretrained(folder, dtype=torch.float32).eval()

    def forward(self, model: Any, batch: Batch) -> Tensor:
        """One row of logits for each prediction, or one embedding for each passage."""
        output = model(**batch)
        if self.kind == "embedding":
            output = output.last_hidden_state.mean(dim=1)
        logits: Tensor = getattr(output, "logits", output)
        return logits.flatten(end_dim=-2)

    def outputs(self, folder: Path) -> Tensor:
        """The outputs on every batch of the model in `folder`."""
        model = self.load(folder)
        with torch.inference_mode():
            return torch.cat([self.forward(model, batch) for batch in self.batches])

    @cached_property
    def reference(self) -> Tensor:
        return self.outputs(self.folder)

    def damage(self, outputs: Tensor) -> Damage:
        """Compares `outputs` with the original model's."""
        if self.kind == "embedding":
            cosines = torch.cosine_similarity(self.reference.double(), outputs.double())
            return Damage(1 - cosines.mean().item(), cosines.min().item())
        total = 0.0
        parts = (torch.split(rows, 16) for rows in (self.reference, outputs))
        for expected, found in zip(*parts, strict=True):
            p, q = expected.log_softmax(-1), found.log_softmax(-1)
            total += (p.exp() * (p - q)).sum().item()
        same = self.reference.argmax(-1) == outputs.argmax(-1)
        return Damage(total / len(outputs), same.float().mean().item())
