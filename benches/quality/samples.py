"""The text, images and speech that models are run on."""

import io
import re
import subprocess
import wave
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.signal import resample_poly

SPEECH_RATE = 16_000


@dataclass(frozen=True)
class Samples:
    """Where the inputs come from, and how many of them are used."""

    text_file: Path
    image_folder: Path
    tokens: int
    image_count: int

    def passages(self, count: int, words: int) -> list[str]:
        """Runs of `words` words, spread evenly over the text so that topics vary."""
        text = self.text_file.read_text(encoding="utf-8").split()
        stride = len(text) // count
        if stride < words:
            raise SystemExit(f"{self.text_file} needs at least {count * words} words")
        return [" ".join(text[i * stride : i * stride + words]) for i in range(count)]

    def images(self) -> list[Image.Image]:
        """Images spread evenly over the folder, in name order."""
        known = Image.registered_extensions()
        paths = sorted(p for p in self.image_folder.rglob("*") if p.suffix.lower() in known)
        stride = len(paths) // self.image_count
        if stride == 0:
            raise SystemExit(f"{self.image_folder} needs at least {self.image_count} images")
        return [Image.open(p).convert("RGB") for p in paths[::stride][: self.image_count]]

    def speech(self, clips: int, words: int) -> list[tuple[str, NDArray[np.float32]]]:
        """Passages with their sound, as espeak-ng reads them."""
        plain = (re.sub(r"<\w+>|[^A-Za-z ,.]", " ", p) for p in self.passages(clips, words))
        lines = [re.sub(r" ([,.])", r"\1", " ".join(p.split())) for p in plain]
        return [(line, _speak(line)) for line in lines]


def _speak(line: str) -> NDArray[np.float32]:
    command = ["espeak-ng", "--stdout", "--stdin"]
    sound = subprocess.run(command, input=line.encode(), capture_output=True, check=True).stdout
    with wave.open(io.BytesIO(sound)) as reader:
        pcm = np.frombuffer(reader.readframes(reader.getnframes()), np.int16)
        resampled = resample_poly(pcm / 32768, SPEECH_RATE, reader.getframerate())
    return np.asarray(resampled, np.float32)
