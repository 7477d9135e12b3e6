"""A user's text, images and sound, read for a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from .._native import InputError

# Enough text to fill a window, in any language.
_CHARACTERS_PER_TOKEN = 8
_T = TypeVar("_T")


def spread(items: Sequence[_T], count: int) -> list[_T]:
    """Return at most `count` of the items, evenly spaced."""
    count = min(count, len(items))
    return [items[number * len(items) // count] for number in range(count)]


def windows(path: Path, tokenizer: Any, count: int, length: int) -> list[Tensor]:
    """Return at most `count` runs of up to `length` tokens, from all over a text file."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{str(path)!r} is not UTF-8 text: {error}") from None
    if not text.strip():
        raise InputError(f"{str(path)!r} holds no text")
    span = _CHARACTERS_PER_TOKEN * length
    if len(text) >= count * span:
        pieces = [text[at : at + span] for at in spread(range(len(text)), count)]
    else:
        # Every token may be needed.
        tokens = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
        runs = [tokens[at : at + length] for at in range(0, len(tokens), length)]
        pieces = [tokenizer.decode(run) for run in spread(runs, count)]
    encoded = tokenizer(pieces, truncation=True, max_length=length)["input_ids"]
    return [torch.tensor(window) for window in encoded]


def files(folder: Path, media: str, count: int) -> list[Path]:
    """Return at most `count` of the "image" or "audio" files in and below a folder."""
    if not folder.is_dir():
        raise InputError(f"{str(folder)!r} is no folder")
    suffixes = _suffixes(media)
    found = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in suffixes and path.is_file()
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    if not found:
        raise InputError(f"{str(folder)!r} holds no {media} files")
    return spread(found, count)


def _suffixes(media: str) -> set[str]:
    if media == "audio":
        return {".aif", ".aiff", ".flac", ".mp3", ".oga", ".ogg", ".opus", ".wav"}
    return {".avif", ".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"}


def image(path: Path) -> Any:
    """Return an image in RGB, the right way up."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as opened:
            return ImageOps.exif_transpose(opened).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the image {str(path)!r}: {error}") from None


def clips(path: Path, rate: int, seconds: int, count: int) -> list[Any]:
    """Return at most `count` clips from all over a recording, in mono at `rate`."""
    import soundfile
    import soxr

    try:
        with soundfile.SoundFile(path) as sound:
            found, length = [], seconds * sound.samplerate
            # A last clip of under a second is left out, unless it is the only one.
            for at in spread(range(0, max(1, sound.frames - sound.samplerate), length), count):
                sound.seek(at)
                samples = sound.read(length, "float32", always_2d=True).mean(1)
                found.append(soxr.resample(samples, sound.samplerate, rate))
    except soundfile.SoundFileError as error:
        raise InputError(f"cannot read the sound {str(path)!r}: {error}") from None
    if len(found[0]) < rate // 10:
        raise InputError(f"{str(path)!r} holds under a tenth of a second of sound")
    return found
