"""Damage to a trained model, which made-up weights cannot show."""

from pathlib import Path

import dusq
import pytest
from dusq.calibration import Inputs, Judge, ModelFolder, calibrate
from huggingface_hub import snapshot_download

TEXT = Path(__file__).parents[2] / "LICENSE-APACHE"


@pytest.mark.downloads
def test_the_damage_stays_under_its_bounds():
    files = ["*.json", "vocab.txt", "model.safetensors"]
    name = "sentence-transformers/all-MiniLM-L6-v2"
    folder = ModelFolder(snapshot_download(name, allow_patterns=files, token=False), "cpu")
    model = folder.load()
    batches = folder.batches(model, Inputs(text=TEXT))
    judge = Judge(model, batches[1::2])
    statistics = calibrate(model, batches[::2], "statistics")

    # Each bound is about a third above the most that was measured; four outputs vary.
    for options, most_bits, most_damage in [
        ({}, 7, 0.00016),
        ({"bits": 4}, 4, 0.0095),
        ({"bits": 4, "calibration": statistics}, 4, 0.005),
    ]:
        report = dusq.compress(folder.path / "model.safetensors", "m.dusq", force=True, **options)
        assert report["bits_per_weight"] <= most_bits
        assert 0 < judge.damage(folder.load("m.dusq")).mean < most_damage, options
