"""`dusq calibrate`, `evaluate` and `tune`, on small folders of each kind."""

import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import dusq
import numpy as np
import pytest
import soundfile
import timm
import tokenizers
import torch
import transformers
from dusq.__main__ import main
from PIL import Image

WORDS = [f"w{number}" for number in range(100)]
SIZES = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2}


@pytest.fixture
def run(monkeypatch, capfd):
    """Runs a command in this process. Returns its report, or the message of its failure."""

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["dusq", "--json", *shlex.split(line)])
        capfd.readouterr()
        found, printed = main(), capfd.readouterr()
        assert found == status, printed.err
        return printed.err if status else json.loads(printed.out)

    torch.manual_seed(0)
    yield run
    torch.set_flush_denormal(False)


def language_model():
    config = transformers.LlamaConfig(
        vocab_size=len(WORDS), num_hidden_layers=1, max_position_embeddings=32, **SIZES
    )
    config.initializer_range = 0.1
    transformers.LlamaForCausalLM(config).bfloat16().save_pretrained("m")
    words = tokenizers.models.WordLevel({word: at for at, word in enumerate(WORDS)}, "w0")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained("m")
    Path("text").write_text(" ".join(np.random.default_rng(0).choice(WORDS, 320)))
    return "--text text", 320


def image_model():
    model = timm.create_model("test_resnet", zero_init_last=False)
    model.fc.weight.data *= 10
    timm.models.save_for_hf(model, "m", safe_serialization=True)
    Path("images/more").mkdir(parents=True)
    Path("images/._0.jpg").write_text("what a Mac leaves behind")
    for name, mode in ("0.jpg", "RGB"), ("1.PNG", "RGBA"), ("more/2.png", "L"):
        Image.effect_noise((50, 40), 60).convert(mode).save(f"images/{name}")
    return "--images images", 3


def sound_model():
    layers = {"conv_dim": (32, 32), "conv_kernel": (400, 4), "conv_stride": (400, 4)}
    config = transformers.Wav2Vec2Config(
        num_hidden_layers=1, initializer_range=0.1, **layers, **SIZES
    )
    transformers.Wav2Vec2ForSequenceClassification(config).save_pretrained("m")
    transformers.Wav2Vec2FeatureExtractor().save_pretrained("m")
    Path("audio").mkdir()
    for name, rate, channels in ("a.wav", 44100, 2), ("b.flac", 16000, 1):
        soundfile.write(f"audio/{name}", torch.randn(rate, channels) / 9, rate)
    return "--audio audio", 2


@pytest.mark.parametrize("build", [language_model, image_model, sound_model])
def test_a_folder_is_calibrated_compressed_and_evaluated(run, build):
    inputs, outputs = build()
    assert run(f"calibrate m {inputs}")["output"] == "m.calibration"
    dusq.compress("m", "exact.dusq", codec="lossless")
    dusq.compress("m", "small.dusq", bits=6, calibration="m.calibration")
    exact, small = (run(f"evaluate m {name}.dusq {inputs}") for name in ("exact", "small"))
    assert (exact["mean"], exact["agreement"], exact["outputs"]) == (0, 1, outputs)
    assert 0 < small["mean"] < 0.1


def test_a_language_model_is_tuned_on_text_that_it_writes(run):
    language_model()
    tuned = run("tune m/ --max-kl 0.01 --tokens 1024 --keep 'lm_head.*'")
    assert 0.005 < tuned["damage"]["mean"] <= 0.01 and tuned["damage"]["outputs"] == 256
    assert tuned["output_bytes"] == Path("m.dusq").stat().st_size
    assert 0.003 < run("evaluate m m.dusq --tokens 256")["mean"] < 0.03


def test_mistakes_are_named_and_nothing_is_replaced(run):
    language_model()
    Path("old").write_text("old")
    Path("empty").touch()
    Path("binary").write_bytes(b"\xff\xfe\x00")
    files = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for line, message in [
        ("calibrate 'no\x1bmodel'", r"no\x1bmodel"),
        ("calibrate m -o old", "--force"),
        ("calibrate m -o m/model.safetensors --force", "is an input"),
        ("calibrate m --text text -o m/../text --force", "is an input"),
        ("calibrate m -o nowhere/s", "no folder"),
        ("calibrate m --images m", "takes text"),
        ("calibrate m --text empty", "holds no text"),
        ("calibrate m --text binary", "not UTF-8"),
        ("calibrate m --device abacus", "abacus"),
        ("evaluate m text", "not a dusq archive"),
        ("tune m --max-kl 0", "--max-kl"),
        ("tune m --max-kl 1 --keep nothing", "nothing"),
    ]:
        assert message in run(line, status=1), line
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == files


def test_a_warning_is_one_plain_line(monkeypatch, capfd):
    language_model()
    Path("m/.env").touch()
    monkeypatch.setattr(sys, "argv", ["dusq", "tune", "m", "--max-kl", "0.1", "--text", "text"])
    capfd.readouterr()
    assert main() == 0
    torch.set_flush_denormal(False)
    [line] = [line for line in capfd.readouterr().err.splitlines() if ".env" in line]
    assert line.startswith("warning: Left out")


def test_a_terminated_command_leaves_nothing(run, monkeypatch):
    language_model()
    files = set(Path().rglob("*"))

    def terminate(*_arguments):
        assert set(Path().rglob("*")) > files
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(dusq.calibration.ModelFolder, "batches", terminate)
    run("calibrate m", status=130)
    assert set(Path().rglob("*")) == files


def test_without_the_extra_the_command_says_what_to_install():
    script = "import sys; sys.modules['torch'] = None; from dusq.__main__ import main; exit(main())"
    done = subprocess.run(
        [sys.executable, "-c", script, "tune", "m"], check=False, capture_output=True
    )
    assert done.returncode == 1 and b"pip install 'dusq[calibration]'" in done.stderr
