"""A `transformers` or `timm` model folder: loading it, and making its batches."""

import itertools
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .._native import InputError, OptionError
from .._options import Base, StrPath
from . import _inputs
from ._evaluate import load_pretrained, load_weights
from ._running import has_fast_bfloat16, shown

Batch = dict[str, Any]

_WINDOW = 256
# Each batch gives one gradient. Smaller ones give more to learn from, and take longer.
_TOKENS_A_BATCH = 1024
# A model of more bytes gets half as many. A batch's activations take as much memory as its weights.
_LARGE_MODEL = 4 << 30
_PIXELS_A_BATCH = 4 * 256 * 256
_CLIP_SECONDS = 30
_LONGEST_TRANSCRIPT = 128
_MASKED_EVERY = 7


@dataclass(frozen=True)
class Inputs:
    """What to run a model on. With no source, a language model writes its own text."""

    text: Path | None = None
    images: Path | None = None
    audio: Path | None = None
    # At most so many tokens of text, and so many images or clips of sound.
    tokens: int = 16384
    count: int = 256
    # For the text that a model writes.
    seed: int = 0


class ModelFolder:
    """A model on disk. It runs on `device`: by default a GPU, if there is one."""

    def __init__(self, path: StrPath, device: str | None = None) -> None:
        self.path = Path(path)
        try:
            self._settings = json.loads((self.path / "config.json").read_bytes())
            self.is_timm = "pretrained_cfg" in self._settings
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"{str(path)!r} is no transformers or timm folder, with a config.json: {error}"
            ) from None
        found = torch.accelerator.current_accelerator(check_available=True)
        try:
            self.device = torch.empty(0, device=device or found or "cpu").device
        except (AssertionError, RuntimeError) as error:
            raise OptionError(f"cannot run on the device {device!r}: {error}") from None

    @cached_property
    def _config(self) -> Any:
        import transformers

        return transformers.AutoConfig.from_pretrained(self.path, trust_remote_code=False)

    @cached_property
    def _class(self) -> Any:
        import transformers

        name = (self._config.architectures or [""])[0]
        return getattr(transformers, name, transformers.AutoModel)

    def calibration_dtype(self) -> torch.dtype:
        """Return bfloat16 for a 16-bit model on a device that is fast with it, or else float32."""
        is_half = not self.is_timm and self._config.dtype in (torch.bfloat16, torch.float16)
        return torch.bfloat16 if is_half and has_fast_bfloat16(self.device) else torch.float32

    def load(
        self, archive: StrPath | None = None, base: Base = None, dtype: torch.dtype = torch.float32
    ) -> nn.Module:
        """Return the model, with its own weights or an archive's."""
        model: nn.Module
        if self.is_timm:
            import timm

            model = timm.create_model(f"local-dir:{self.path}", pretrained=archive is None)
            if archive is not None:
                load_weights(model, archive, base)
            model.to(dtype).name_or_path = str(self.path)  # type: ignore[assignment]
        elif archive is None:
            model = self._class.from_pretrained(self.path, dtype=dtype)
        else:
            model = load_pretrained(self._class, archive, base, self._config, dtype)
        return model.to(self.device).eval()

    def forward(self, model: Any, batch: Batch) -> Any:
        """Call the model, and pool its tokens as a `sentence-transformers` folder asks."""
        result = model(**batch)
        return {"last_hidden_state": result[0][:, 0]} if self._pools_first_token else result

    @cached_property
    def _pools_first_token(self) -> bool:
        path = self.path / "1_Pooling/config.json"
        return path.exists() and bool(json.loads(path.read_bytes()).get("pooling_mode_cls_token"))

    def batches(self, model: Any, inputs: Inputs) -> list[Batch]:
        """Return batches for `model`, which is this folder's."""
        main = "pixel_values" if self.is_timm else model.main_input_name
        if hasattr(model, "get_image_features") and hasattr(model, "get_text_features"):
            if not (inputs.images and inputs.text):
                raise OptionError("this model takes text and images: give --text and --images")
            texts = self._text(model, inputs)
            pictures = self._images(model, inputs.images, inputs.count)
            return [a | b for a, b in zip(pictures, itertools.cycle(texts))]
        needed = {"input_ids": "text", "pixel_values": "images"}.get(main, "audio")
        given = [name for name in ("text", "images", "audio") if getattr(inputs, name)]
        writes = needed == "text" and model.can_generate() and not model.config.is_encoder_decoder
        if given != [needed] and (given or not writes):
            raise OptionError(f"this model takes {needed}: give --{needed}, and no other input")
        if inputs.images:
            return self._images(model, inputs.images, inputs.count)
        if inputs.audio:
            return self._audio(model, inputs.audio, inputs.count)
        return self._text(model, inputs)

    def _text(self, model: Any, inputs: Inputs) -> list[Batch]:
        import transformers

        from ._writing import write_passages

        tokenizer = transformers.AutoTokenizer.from_pretrained(self.path)
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise InputError(f"{str(self.path)!r} holds no tokenizer")
        positions = getattr(model.config.get_text_config(), "max_position_embeddings", _WINDOW)
        length = min(_WINDOW, positions, tokenizer.model_max_length)
        count = -(-inputs.tokens // length)
        if inputs.text:
            windows = _inputs.windows(inputs.text, tokenizer, count, length)
        else:
            windows = list(write_passages(model, tokenizer, count, length, inputs.seed))
        is_large = sum(parameter.nbytes for parameter in model.parameters()) > _LARGE_MODEL
        most = _TOKENS_A_BATCH // (2 if is_large else 1) // length
        # With few windows, small batches still give several gradients.
        batches = _stacked(windows, min(most, len(windows) // 8))
        if model.config.is_encoder_decoder:
            # The encoder reads one half of a window, and the decoder is led through the other.
            halves = (ids.tensor_split(2, dim=1) for ids in batches if ids.shape[1] > 1)
            return [{"input_ids": a.contiguous(), "labels": b.contiguous()} for a, b in halves]
        if type(model).__name__.endswith("ForMaskedLM"):
            for ids in batches:
                ids[:, _MASKED_EVERY // 2 : -1 : _MASKED_EVERY] = tokenizer.mask_token_id
        return [{"input_ids": ids} for ids in batches]

    def _images(self, model: Any, folder: Path, count: int) -> list[Batch]:
        paths = shown(_inputs.files(folder, "image", count), "Reading images")
        if self.is_timm:
            import timm

            transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
            pixels = [transform(_inputs.image(path)) for path in paths]
        else:
            import transformers

            process = transformers.AutoImageProcessor.from_pretrained(self.path)
            pixels = [
                process(_inputs.image(path), return_tensors="pt")["pixel_values"][0]
                for path in paths
            ]
        batches = _stacked(pixels, min(_PIXELS_A_BATCH // pixels[0][0].numel(), len(pixels) // 8))
        return _led(model, [{"x" if self.is_timm else "pixel_values": b} for b in batches])

    def _audio(self, model: Any, folder: Path, count: int) -> list[Batch]:
        import transformers

        extract = transformers.AutoFeatureExtractor.from_pretrained(self.path)
        paths, rate = _inputs.files(folder, "audio", count), extract.sampling_rate
        batches = [
            dict(extract(clip, sampling_rate=rate, return_tensors="pt"))
            for path in shown(paths, "Reading sound")
            for clip in _inputs.clips(path, rate, _CLIP_SECONDS, count // len(paths))
        ]
        return _led(model, batches)


def _stacked(items: Iterable[Tensor], size: int) -> list[Tensor]:
    """Return batches of at most `size` neighbours of one shape, so that none needs padding."""
    runs = (list(run) for _, run in itertools.groupby(items, lambda item: item.shape))
    size = max(1, size)
    return [torch.stack(run[at : at + size]) for run in runs for at in range(0, len(run), size)]


def _led(model: Any, batches: list[Batch]) -> list[Batch]:
    """Give a model that describes its input, such as Whisper, its own words to be led through."""
    if not hasattr(model, "generate") or not model.config.is_encoder_decoder:
        return batches
    for batch in shown(batches, "Transcribing"):
        given = batch[model.main_input_name].to(model.device, model.dtype)
        options = {"max_new_tokens": _LONGEST_TRANSCRIPT, "num_beams": 1, "do_sample": False}
        written = model.generate(given, return_dict_in_generate=True, **options)
        batch["decoder_input_ids"] = written["sequences"][:, :-1].cpu()
    return batches
