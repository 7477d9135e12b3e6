"""Measuring the damage that compression has done to a model's outputs."""

import copy
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .. import from_pretrained, load_into
from .._native import InputError
from .._options import Base, StrPath
from ._running import Forward, Runner, in_evaluation, shown
from ._weights import is_transformers

# In values. Outputs are compared in parts of this size, which stay in the cache.
_PART = 1 << 20


@dataclass(frozen=True)
class Damage:
    """How far a restored model's outputs are from the original's."""

    # What `mean` is: the KL divergence, one minus the cosine, or the relative squared error.
    measure: str
    mean: float
    # What `agreement` is: the share of equal top-1 choices or of detections kept, or the cosine.
    agreement_measure: str
    agreement: float
    # How many tokens, images or other outputs were compared.
    outputs: int

    def __str__(self) -> str:
        agreement = f"{self.agreement_measure} {self.agreement:.5g}"
        return f"{self.measure} {self.mean:.3g}, {agreement}, over {self.outputs} outputs"


def evaluate(
    model: nn.Module,
    restored: StrPath | nn.Module,
    batches: Iterable[Any],
    *,
    base: Base = None,
    outputs: str | None = None,
    forward: Forward | None = None,
) -> Damage:
    """Compare `model` on `batches` with an archive of it, or with another module.

    `base` is a delta's base. The other arguments are as in `calibrate`.
    """
    other = restored if isinstance(restored, nn.Module) else restore(model, restored, base)
    return Judge(model, batches, outputs=outputs, forward=forward).damage(other)


class Judge:
    """A model's outputs, kept on disk, by which any number of restored models can be judged."""

    def __init__(
        self,
        model: nn.Module,
        batches: Iterable[Any],
        *,
        outputs: str | None = None,
        forward: Forward | None = None,
    ) -> None:
        self._runner = Runner(outputs, forward)
        self._batches = list(batches)
        if not self._batches:
            raise InputError("there are no batches to evaluate on")
        self._scratch = tempfile.TemporaryDirectory(prefix="dusq-")
        with in_evaluation(model), torch.no_grad():
            for number, batch in enumerate(shown(self._batches, "Running the original")):
                self._kind, rows = self._runner(model, batch)
                if rows.isnan().any():
                    raise InputError("the original model's outputs hold NaN")
                torch.save(rows, self._path(number))

    def damage(self, restored: nn.Module) -> Damage:
        """Run `restored` on the batches. Outputs that hold NaN count as infinite damage."""
        damages, agreements = [], []
        with in_evaluation(restored), torch.no_grad():
            for number, batch in enumerate(shown(self._batches, "Running the restored model")):
                _, found = self._runner(restored, batch)
                expected = torch.load(self._path(number), found.device, mmap=True)
                if expected.shape != found.shape:
                    raise InputError("the two models' outputs differ in shape")
                step = max(1, _PART // found.shape[-1])
                for at in range(0, len(found), step):
                    part = slice(at, at + step)
                    pair = self._kind.compare(expected[part].float(), found[part].float())
                    damages.append(pair[0].cpu().double())
                    agreements.append(pair[1].cpu().double())
        damage, agreement = torch.cat(damages), torch.cat(agreements)
        mean = damage.mean().nan_to_num(torch.inf, torch.inf).clamp(min=0).item()
        # Where the original detects nothing, nothing is lost.
        agreed = agreement.mean().item() if len(agreement) else 1.0
        return Damage(self._kind.damage, mean, self._kind.agreement, agreed, len(damage))

    def _path(self, number: int) -> Path:
        return Path(self._scratch.name, str(number))


def restore(model: Any, archive: StrPath, base: Base = None) -> nn.Module:
    """Return a model like `model`, with the weights of `archive`."""
    if is_transformers(model):
        loaded = load_pretrained(type(model), archive, base, model.config, model.dtype)
        return loaded.to(torch.device(model.device))
    restored: nn.Module = copy.deepcopy(model)
    load_weights(restored, archive, base)
    return restored


def load_pretrained(
    cls: Any, archive: StrPath, base: Base, config: Any, dtype: torch.dtype
) -> nn.Module:
    """Load a `transformers` model, which would fill in missing weights at random."""
    options = {"config": config, "dtype": dtype, "ignore_mismatched_sizes": True}
    loaded = from_pretrained(cls, archive, base=base, output_loading_info=True, **options)
    restored: nn.Module = loaded[0]
    report = loaded[1]
    matrices = {name for name, parameter in restored.named_parameters() if parameter.ndim > 1}
    missing = list(matrices.intersection(report["missing_keys"]))
    # A checkpoint may well lack a part that the outputs do not use, such as a pooler.
    _refuse(archive, missing if 2 * len(missing) > len(matrices) else [])
    _refuse(archive, [name for name, *_ in report["mismatched_keys"]])
    return restored


def load_weights(model: nn.Module, archive: StrPath, base: Base) -> None:
    """Put an archive's tensors into `model`, of which only buffers may be missing."""
    try:
        missing = load_into(model, archive, strict=False, base=base).missing_keys
    except RuntimeError as error:  # shapes differ
        raise InputError(f"{str(archive)!r} is no archive of this model: {error}") from None
    _refuse(archive, [name for name, _ in model.named_parameters() if name in missing])


def _refuse(archive: StrPath, missing: list[str]) -> None:
    if missing:
        raise InputError(
            f"{str(archive)!r} is no archive of this model: it has no {min(missing)!r} of its shape"
        )
