"""A model under test: its statistics, and the inputs that it is judged on."""

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from dusq.calibration import Damage, Inputs, Judge, ModelFolder, calibrate

from .checkpoint import Checkpoint
from .samples import Samples


@dataclass
class Subject:
    """A `transformers` or `timm` folder. What is costly to make of it is kept in `store`."""

    path: Path
    seen: Samples
    unseen: Samples
    # Further texts to judge on, which calibration never sees.
    other_texts: tuple[Path, ...]
    # Whether a model that can write its own text to be calibrated on does so.
    writes: bool
    store: Path

    @cached_property
    def name(self) -> str:
        return self.path.resolve().name.rpartition("--")[2]

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.path)

    @cached_property
    def _folder(self) -> ModelFolder:
        return ModelFolder(self.path)

    @cached_property
    def seen_batches(self) -> list[dict[str, Any]]:
        path = self._stored("batches")
        if not path.exists():
            model = self._folder.load(dtype=self._folder.calibration_dtype())
            writes = self.writes and type(model).__name__.endswith(("CausalLM", "LMHeadModel"))
            own = Inputs(tokens=self.seen.tokens)
            batches = (
                self._folder.batches(model, own) if writes else self._batches(model, self.seen)
            )
            torch.save(batches, path)
        return list(torch.load(path, mmap=True))

    @cached_property
    def calibration(self) -> Path:
        """The statistics, as `dusq calibrate` makes them."""
        path, folder = self._stored("calibration"), self._folder
        if not path.exists():
            batches, model = self.seen_batches, folder.load(dtype=folder.calibration_dtype())
            calibrate(model, batches, path, forward=folder.forward, mixed_precision=True)
        return path

    def damages(self, restored: Path) -> dict[str, Damage]:
        """Judges the model in a folder. The keys are the other texts' names, and "" for the rest."""
        judges, model = self._judges, ModelFolder(restored).load()
        return {label: judge.damage(model) for label, judge in judges.items()}

    @cached_property
    def _judges(self) -> dict[str, Judge]:
        model = self._folder.load()
        batches = {"": self._batches(model, self.unseen)}
        for text in self.other_texts:
            inputs = Inputs(text=text, tokens=self.unseen.tokens)
            batches[text.stem] = self._folder.batches(model, inputs)
        return {key: Judge(model, b, forward=self._folder.forward) for key, b in batches.items()}

    def _batches(self, model: Any, samples: Samples) -> list[dict[str, Any]]:
        main = getattr(model, "main_input_name", "pixel_values")
        medium = {"input_ids": "text", "pixel_values": "images"}.get(main, "audio")
        with tempfile.TemporaryDirectory() as scratch:
            return self._folder.batches(model, samples.inputs(medium, Path(scratch)))

    def _stored(self, suffix: str) -> Path:
        self.store.mkdir(parents=True, exist_ok=True)
        amounts = f"{self.seen.tokens}{'-own' * self.writes}-{self.seen.image_count}"
        return self.store / f"{self.name}-{amounts}.{suffix}"
