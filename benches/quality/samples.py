"""The text, images and speech that models are run on, in two halves that share nothing."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from dusq.calibration import Inputs

# Models are calibrated on the half that is seen, and judged on the other.
Half = Literal["seen", "unseen"]
# About as many as espeak-ng says in Whisper's 30 seconds.
_WORDS_A_CLIP = 70
_TOKENS_A_CLIP = 128


@dataclass(frozen=True)
class Samples:
    """One half of the inputs, and how much of it is used."""

    text: Path
    images: Path
    half: Half
    tokens: int
    image_count: int

    def inputs(self, medium: str, scratch: Path) -> Inputs:
        """Writes the half's "text", "images" or "audio" into an empty folder."""
        is_second = self.half == "unseen"
        if medium == "images":
            for path in sorted(self.images.iterdir())[is_second::2]:
                (scratch / path.name).symlink_to(path.resolve())
            return Inputs(images=scratch, count=self.image_count)
        text = self.text.read_text(encoding="utf-8")
        text = text[len(text) // 2 :] if is_second else text[: len(text) // 2]
        if medium == "text":
            (scratch / "text").write_text(text, encoding="utf-8")
            return Inputs(text=scratch / "text", tokens=self.tokens)
        words, clips = (
            re.findall(r"[A-Za-z']+[,.]?", re.sub(r"<\w+>| (?=[,.])", "", text)),
            -(-self.tokens // _TOKENS_A_CLIP),
        )
        for clip in range(clips):
            line = " ".join(words[clip * len(words) // clips :][:_WORDS_A_CLIP])
            command = ["espeak-ng", "-w", str(scratch / f"{clip:04}.wav"), "--stdin"]
            subprocess.run(command, input=line.encode(), check=True)
        return Inputs(audio=scratch, count=clips)
