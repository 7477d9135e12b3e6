"""The five networks, their test inputs, and how each one's output is judged."""

import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import timm
import torch
from diffusers import AutoencoderKL
from PIL import Image
from scipy.io import wavfile
from scipy.signal import resample_poly
from torch import Tensor, nn
from torch.nn.functional import conv2d, kl_div, linear, mse_loss
from torchvision import transforms
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from .lowrank import LEFT, RIGHT, Tensors

# About 25 seconds when spoken, so it fills most of Whisper's one window.
SPEECH = (
    "The morning train left the station ten minutes late, and nobody on the platform seemed to"
    " mind. A woman near the window opened her book, while two children counted the bridges over"
    " the river. After an hour the fields gave way to houses, and the driver announced that the"
    " next stop would be the last. Everyone stood up at once and began to look for their bags."
)
CROP = 128


@dataclass
class Network:
    """A model with its test inputs."""

    model: nn.Module
    forward: Callable[[], Tensor]
    # Class labels, or for the autoencoder the images themselves.
    target: Tensor

    def weights(self) -> Tensors:
        """The model's floating-point tensors, with tied ones listed once."""
        named = [*self.model.named_parameters(), *self.model.named_buffers()]
        return {name: tensor.data for name, tensor in named if tensor.is_floating_point()}

    def matrices(self) -> Tensors:
        """The weights that may be factored: those of dense layers and ordinary 2-D convolutions."""
        names = {
            f"{name}.weight"
            for name, layer in self.model.named_modules()
            if isinstance(layer, nn.Linear) or (isinstance(layer, nn.Conv2d) and layer.groups == 1)
        }
        return {name: tensor for name, tensor in self.weights().items() if name in names}

    def run(self, stored: Tensors) -> Tensor:
        """The output with these tensors, whole or as factors, in place of the model's own."""
        factored = []
        for name, tensor in [*self.model.named_parameters(), *self.model.named_buffers()]:
            if name in stored:
                tensor.data = stored[name]
            elif name + LEFT in stored:
                left, right = stored[name + LEFT], stored[name + RIGHT]
                module = self.model.get_submodule(name.rpartition(".")[0])
                # Multiplying the factors out would cost VGG-16 more than its whole test.
                vars(module)["forward"] = partial(through_factors, module, left, right)
                factored.append(module)
        output = self.forward()
        for module in factored:
            del vars(module)["forward"]
        return output

    def judge(self, output: Tensor, reference: Tensor) -> dict[str, float]:
        """The network's own `score`, and the output's `drift` from the reference output.

        These are top-1 accuracy in percent and mean KL divergence, or for the autoencoder PSNR
        in dB and mean squared difference, with pixels from 0 to 1.
        """
        if self.target.is_floating_point():
            score = -10 * mse_loss(output, self.target).log10()
            drift = mse_loss(output, reference)
        else:
            score = 100 * (output.argmax(1) == self.target).float().mean()
            ours, theirs = output.double().log_softmax(1), reference.double().log_softmax(1)
            drift = kl_div(ours, theirs, reduction="batchmean", log_target=True)
        return {"score": float(score), "drift": float(drift)}


def through_factors(layer: nn.Module, left: Tensor, right: Tensor, x: Tensor) -> Tensor:
    """A layer's output, computed as two thinner layers."""
    if isinstance(layer, nn.Linear):
        return linear(linear(x, right), left, layer.bias)
    assert isinstance(layer, nn.Conv2d)
    kernels = right.view(-1, *layer.weight.shape[1:])
    inner = conv2d(x, kernels, None, layer.stride, layer.padding, layer.dilation)
    return conv2d(inner, left[:, :, None, None], layer.bias)


def photographs(folder: Path, count: int) -> list[Path]:
    """Evenly spaced files of the folder, each named after its class, as in `042_agama.jpg`."""
    paths = sorted(folder.glob("[0-9]*_*.jpg"))
    if len(paths) < count:
        raise SystemExit(f"{folder} holds {len(paths)} files named CLASS_*.jpg; {count} are needed")
    return [paths[index * len(paths) // count] for index in range(count)]


def batch(paths: list[Path], transform: Callable[[Image.Image], Tensor]) -> Tensor:
    return torch.stack([transform(Image.open(path).convert("RGB")) for path in paths])


def classifier(name: str, folder: Path, count: int) -> Network:
    model = timm.create_model(name, pretrained=True).eval()
    paths = photographs(folder, count)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    images = batch(paths, transform).contiguous(memory_format=torch.channels_last)
    labels = torch.tensor([int(path.name.partition("_")[0]) for path in paths])
    return Network(model, lambda: torch.cat([model(few) for few in torch.split(images, 4)]), labels)


def autoencoder(name: str, folder: Path, count: int) -> Network:
    model = AutoencoderKL.from_pretrained(name).eval()
    crop = [transforms.Resize(256), transforms.CenterCrop(CROP), transforms.ToTensor()]
    images = batch(photographs(folder, count), transforms.Compose(crop))
    return Network(model, lambda: (model(2 * images - 1).sample.clamp(-1, 1) + 1) / 2, images)


def recognizer(name: str) -> Network:
    """Whisper predicts each token of the transcript, given the speech and the tokens before it."""
    model = WhisperForConditionalGeneration.from_pretrained(name).eval()
    processor = WhisperProcessor.from_pretrained(name, language="en", task="transcribe")
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        subprocess.run(["espeak-ng", "-s", "160", "-w", file.name, SPEECH], check=True)
        rate, samples = wavfile.read(file.name)
    audio = resample_poly(samples / 32768, 16000, rate)
    features = processor(audio, sampling_rate=16000, return_tensors="pt").input_features
    tokens = processor.tokenizer(" " + SPEECH, return_tensors="pt").input_ids
    prompt = len(processor.tokenizer.prefix_tokens)

    def forward() -> Tensor:
        logits: Tensor = model(features, decoder_input_ids=tokens[:, :-1]).logits
        return logits[0, prompt - 1 :]

    return Network(model, forward, tokens[0, prompt:])


@dataclass(frozen=True)
class UseCase:
    """A network of the experiment."""

    # Takes the folder of photographs, and a multiplier for how many of them to use.
    load: Callable[[Path, int], Network]
    # The working points: the share of each large matrix's energy that its factors keep. Nothing is
    # retrained, so they run from a network that is nearly intact to one that is plainly hurt.
    energies: tuple[float, ...]
    score: str = "top-1 accuracy (%)"
    drift: str = "KL divergence"
    is_large: bool = False


USE_CASES = {
    "MobileNetV2": UseCase(
        lambda folder, n: classifier("mobilenetv2_100.ra_in1k", folder, 50 * n),
        (0.94, 0.93, 0.92, 0.9),
    ),
    "ResNet-50": UseCase(
        lambda folder, n: classifier("resnet50.a1_in1k", folder, 20 * n),
        (0.98, 0.97, 0.95, 0.93),
    ),
    "Whisper-tiny": UseCase(
        lambda _folder, _n: recognizer("openai/whisper-tiny"),
        (0.98, 0.975, 0.97, 0.96),
        score="tokens right (%)",
    ),
    "SD-VAE": UseCase(
        lambda folder, n: autoencoder("stabilityai/sd-vae-ft-mse", folder, 2 * n),
        (0.98, 0.97, 0.95, 0.93),
        score="PSNR (dB)",
        drift="mean squared change",
        is_large=True,
    ),
    "VGG-16": UseCase(
        lambda folder, n: classifier("vgg16.tv_in1k", folder, 10 * n),
        (0.95, 0.92, 0.88, 0.85),
        is_large=True,
    ),
}
