"""What a model's outputs are, and so what counts as damage to them.

Each kind gives the damage between two sets of outputs, and a random probe whose covariance is the
second derivative of that damage. Outputs are matrices, with a row for each prediction.
"""

from collections.abc import Mapping
from typing import Any, Protocol

import torch
from torch import Generator, Tensor

from .._native import OptionError

# Drawing a sign for each logit would take as long as running a small model.
_SIGN_PATTERNS = 61
# A box that moves by this share of its size counts as much as a KL divergence of a half.
_BOX_TOLERANCE = 0.25
_SMALLEST_BOX = 0.02
_DETECTION_SCORE = 0.5
_SAME_BOX_OVERLAP = 0.5


class Kind(Protocol):
    """A kind of output."""

    name: str
    damage: str
    agreement: str

    def classes(self, rows: Tensor) -> int:
        """Return how many classes the outputs choose between, or zero."""

    def probe(self, rows: Tensor, random: Generator) -> Tensor:
        """Return a random gradient for the outputs."""

    def compare(self, expected: Tensor, found: Tensor) -> tuple[Tensor, Tensor]:
        """Return each output's damage, and the values whose mean is the agreement."""


def _signs(like: Tensor, random: Generator) -> Tensor:
    """Return signs of which no two are correlated."""

    def draw(*shape: int) -> Tensor:
        return (torch.randint(2, shape, generator=random) * 2 - 1).to(like)

    patterns = draw(min(len(like), _SIGN_PATTERNS), *like.shape[1:])
    flips = draw(len(like), *[1] * (like.ndim - 1))
    return patterns[torch.arange(len(like)) % len(patterns)].mul_(flips)


class Logits:
    """Scores whose softmax is a distribution."""

    name, damage, agreement = "logits", "KL divergence", "same top-1"

    def classes(self, rows: Tensor) -> int:
        return rows.shape[-1]

    def probe(self, rows: Tensor, random: Generator) -> Tensor:
        # A drawn label has the same covariance, but seldom reaches an unlikely class.
        chances = rows.softmax(-1)
        noise = _signs(rows, random).mul_(chances.sqrt())
        return noise.addcmul_(chances, noise.sum(-1, keepdim=True), value=-1)

    def compare(self, expected: Tensor, found: Tensor) -> tuple[Tensor, Tensor]:
        p, q = expected.log_softmax(-1), found.log_softmax(-1)
        terms = (p.exp() * (p - q)).masked_fill_(p == -torch.inf, 0)
        return terms.sum(-1), expected.argmax(-1) == found.argmax(-1)


class Embeddings:
    """Vectors of which only the direction counts."""

    name, damage, agreement = "embeddings", "1 - cosine", "cosine"

    def classes(self, rows: Tensor) -> int:
        return 0

    def probe(self, rows: Tensor, random: Generator) -> Tensor:
        lengths = _power(rows).sqrt()
        unit, noise = rows / lengths, _signs(rows, random)
        return (noise - unit * (noise * unit).sum(-1, keepdim=True)) / lengths

    def compare(self, expected: Tensor, found: Tensor) -> tuple[Tensor, Tensor]:
        a, b = (rows / _power(rows).sqrt() for rows in (expected.double(), found.double()))
        damage = (a - b).square().sum(-1) / 2
        return damage, 1 - damage


class Images:
    """Pixels, or any other values, which are judged by their squared error."""

    name, damage, agreement = "images", "relative squared error", "cosine"

    def classes(self, rows: Tensor) -> int:
        return 0

    def probe(self, rows: Tensor, random: Generator) -> Tensor:
        return _signs(rows, random) * (2 / _power(rows).mean()).sqrt()

    def compare(self, expected: Tensor, found: Tensor) -> tuple[Tensor, Tensor]:
        damage = (expected - found).square().sum(-1) / _power(expected).mean()
        return damage, torch.cosine_similarity(expected, found, dim=-1)


def _power(rows: Tensor) -> Tensor:
    return rows.square().sum(-1, keepdim=True).clamp(min=torch.finfo().tiny)


class Detections:
    """For each image and query: class logits, the last for no object, then a centre and a size."""

    name, damage, agreement = "detections", "KL divergence", "detections kept"

    def classes(self, rows: Tensor) -> int:
        return rows.shape[-1] - 4

    def probe(self, rows: Tensor, random: Generator) -> Tensor:
        of_boxes = _signs(rows[..., -4:], random) * self._box_weights(rows)
        probe = torch.cat([Logits().probe(rows[..., :-4], random), of_boxes], -1)
        return probe * float(rows.shape[1] ** -0.5)

    def compare(self, expected: Tensor, found: Tensor) -> tuple[Tensor, Tensor]:
        damage, _ = Logits().compare(expected[..., :-4], found[..., :-4])
        moves = (expected - found)[..., -4:] * self._box_weights(expected)
        damage += moves.square().sum(-1) / 2
        kept = [self._kept(*pair) for pair in zip(expected, found, strict=True)]
        return damage.mean(-1), torch.cat(kept)

    def _box_weights(self, rows: Tensor) -> Tensor:
        is_object = 1 - rows[..., :-4].softmax(-1)[..., -1:]
        sizes = rows[..., -2:].clamp(min=_SMALLEST_BOX).tile(2)
        return is_object.sqrt() / (_BOX_TOLERANCE * sizes)

    def _kept(self, expected: Tensor, found: Tensor) -> Tensor:
        """Return, for each detection in an image, whether any query still makes it."""
        (classes, a), (found_classes, b) = self._detect(expected), self._detect(found)
        a = a[:, None]
        low = torch.maximum(a[..., :2] - a[..., 2:] / 2, b[:, :2] - b[:, 2:] / 2)
        high = torch.minimum(a[..., :2] + a[..., 2:] / 2, b[:, :2] + b[:, 2:] / 2)
        shared = (high - low).clamp(min=0).prod(-1)
        overlap = shared / (a[..., 2:].prod(-1) + b[:, 2:].prod(-1) - shared)
        return ((overlap >= _SAME_BOX_OVERLAP) & (classes[:, None] == found_classes)).any(-1)

    def _detect(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        scores, classes = queries[:, :-4].softmax(-1)[:, :-1].max(-1)
        return classes[scores > _DETECTION_SCORE], queries[scores > _DETECTION_SCORE, -4:]


KINDS: dict[str, Kind] = {kind.name: kind for kind in (Logits(), Embeddings(), Images())}


def read(model: Any, batch: Any, result: Any, asked: str | None) -> tuple[Kind, Tensor]:
    """Return the kind of a model's result, and its outputs, without those of padding."""
    if asked is not None and asked not in KINDS:
        raise OptionError(f"`outputs` is one of {', '.join(map(repr, KINDS))}, not {asked!r}")
    fields = result if isinstance(result, Mapping) else {}
    if asked is None and "pred_boxes" in fields:
        logits = fields["logits"]
        if logits.shape[-1] == model.config.num_labels:  # one sigmoid for each class
            logits = torch.nn.functional.pad(logits, (0, 1))
        return Detections(), torch.cat([logits.float(), fields["pred_boxes"].float()], -1)

    found, tensor = _find(model, result, fields)
    if (name := asked or found) is None:
        raise OptionError(
            "dusq cannot tell what this model's outputs are: "
            "pass outputs='logits', 'embeddings' or 'images'"
        )
    if name == "images":
        return KINDS[name], tensor.reshape(len(tensor), -1)
    if tensor.ndim == 4:  # a map, with its classes or features as channels
        tensor = tensor.movedim(1, -1)
    mask = _mask(batch, tensor)
    if name == "embeddings" and tensor.ndim > 2:
        tokens = tensor.flatten(1, -2).float()
        tensor = tokens.mean(1) if mask is None else (tokens * mask[..., None]).sum(1)
    elif mask is not None:
        tensor = tensor[mask]
    if tensor.ndim < 2 or tensor.shape[-1] == 1:
        # The softmax of one score, like its direction, would never change.
        return KINDS["images"], tensor.reshape(-1, 1)
    return KINDS[name], tensor.flatten(end_dim=-2)


def _find(model: Any, result: Any, fields: Mapping[str, Any]) -> tuple[str | None, Tensor]:
    if "start_logits" in fields:
        return "logits", torch.cat([fields["start_logits"], fields["end_logits"]])
    if embeddings := [fields[key] for key in ("text_embeds", "image_embeds") if key in fields]:
        return "embeddings", torch.cat(embeddings)
    for key in "logits", "prediction_logits":
        if key in fields:
            return "logits", fields[key]
    if "last_hidden_state" in fields:
        return "embeddings", fields["last_hidden_state"]
    while isinstance(result, Mapping | tuple | list) and result:
        result = next(iter(result.values() if isinstance(result, Mapping) else result))
    if not isinstance(result, Tensor) or not result.is_floating_point() or result.ndim == 0:
        raise OptionError("the model returns no tensor of outputs: pass `forward` to pick one")
    if hasattr(model, "pretrained_cfg") and hasattr(model, "num_classes"):  # timm
        return "logits" if model.num_classes else "embeddings", result
    is_picture = result.ndim >= 4 or "predicted_depth" in fields
    return "images" if is_picture else None, result


def _mask(batch: Any, tensor: Tensor) -> Tensor | None:
    """Return which of a batch's positions are no padding, if some are."""
    if not isinstance(batch, Mapping):
        return None
    has_decoder = "decoder_input_ids" in batch
    mask = batch.get("decoder_attention_mask" if has_decoder else "attention_mask")
    if not isinstance(mask, Tensor) or mask.shape != tensor.shape[:-1] or mask.all():
        return None
    return mask.to(tensor.device, torch.bool)
