"""Finding the smallest archive whose damage is measured to stay under a limit."""

import math
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from torch import nn

from .._files import Report, compress, save_file
from .._native import DusqWarning, InputError, OptionError
from .._options import StrPath
from . import _file
from ._calibrate import calibrate
from ._evaluate import Damage, Judge, restore
from ._running import Forward, shown
from ._weights import is_transformers

_HELD_OUT_EVERY = 4
_FIRST_BITS = 4.0
_FEWEST_BITS = 1.0
# The search ends when the smallest size is known to within this many bits a weight.
_TOLERANCE = 0.06
# No trial is further from the one before, since damage does not always fall as foreseen.
_LONGEST_STRIDE = 3.0
_MOST_TRIALS = 12
_SIZE_OPTIONS = {"bits", "size", "sqnr", "step", "codec", "calibration", "dry_run"}
_T = TypeVar("_T")


@dataclass(frozen=True)
class Tuned:
    """The archive that `tune` kept."""

    path: Path
    bits_per_weight: float
    damage: Damage
    # The bits a weight and the damage of each archive that was tried, in order.
    trials: tuple[tuple[float, float], ...]


def tune(
    model: nn.Module,
    batches: Iterable[Any],
    path: StrPath,
    *,
    max_kl: float,
    outputs: str | None = None,
    forward: Forward | None = None,
    mixed_precision: bool = False,
    force: bool = False,
    **options: Any,
) -> Tuned:
    """Write to `path` the smallest archive of `model` whose damage is at most `max_kl`.

    Every fourth batch judges, and the others calibrate. `options` go to `dusq.compress`.
    """
    check(max_kl, options)
    with _file.staged(Path(path), force) as staged:
        seen, unseen = hold_out(list(batches))
        statistics, saved = staged.with_name("statistics"), staged.with_name("model")
        running: dict[str, Any] = {"outputs": outputs, "forward": forward}
        calibrate(model, seen, statistics, mixed_precision=mixed_precision, **running)
        judge = Judge(model, unseen, **running)
        write: Callable[..., Report] = partial(save_file, model.state_dict())
        if is_transformers(model):
            model.save_pretrained(saved)  # type: ignore[operator]
            write = partial(compress, saved)
        found = search(
            partial(write, calibration=statistics, **options),
            lambda archive: judge.damage(restore(model, archive, options.get("base"))),
            max_kl,
            staged,
        )
    return Tuned(Path(path), *found)


def check(max_kl: float, options: Iterable[str]) -> None:
    """Refuse what would fail only after the model has been calibrated."""
    if not 0 < max_kl < math.inf:
        raise OptionError(f"`max_kl` must be above zero, not {max_kl}")
    if clashing := _SIZE_OPTIONS.intersection(options):
        raise OptionError(f"tune calibrates and chooses the size, so it takes no `{min(clashing)}`")


def hold_out(batches: Sequence[_T]) -> tuple[list[_T], list[_T]]:
    """Return the batches that calibrate, and those that judge."""
    if len(batches) < 2:
        raise InputError("tune needs two batches or more: one to calibrate on, and one to judge by")
    seen = [batch for number, batch in enumerate(batches) if number % _HELD_OUT_EVERY != 1]
    return seen, list(batches[1::_HELD_OUT_EVERY])


def search(
    write: Callable[..., Report], judge: Callable[[Path], Damage], limit: float, kept: Path
) -> tuple[float, Damage, tuple[tuple[float, float], ...]]:
    """Leave at `kept` the smallest archive tried that meets `limit`, and return `Tuned`'s rest."""
    trial, trials = kept.with_name("trial"), []
    best: tuple[Report, Damage] | None = None
    bits, too_few, enough = _FIRST_BITS, _FEWEST_BITS, math.inf
    refusal = None
    for _ in shown(range(_MOST_TRIALS), "Trying sizes"):
        try:
            with warnings.catch_warnings():
                # Only what concerns the archive that is kept is worth a warning.
                warnings.simplefilter("ignore", DusqWarning)
                report = write(trial, bits=bits, force=True)
        except OptionError as error:
            # The size is out of reach. If all are refused, the fault is in another option.
            refusal, too_few, bits = error, bits, min(2 * bits, (bits + enough) / 2)
        else:
            size, damage = report["bits_per_weight"], judge(trial)
            trials.append((size, damage.mean))
            if damage.mean <= limit:
                best, enough = (report, damage), min(bits, size)
                os.replace(trial, kept)
            else:
                too_few = bits
            bits = _next_bits(bits, damage.mean / limit, too_few, enough)
        if enough - too_few <= _TOLERANCE:
            break
    if best:
        for warning in best[0]["warnings"]:
            warnings.warn(warning, DusqWarning, stacklevel=3)
        return best[0]["bits_per_weight"], best[1], tuple(trials)
    if refusal and not trials:
        raise refusal
    least = min(damage for _, damage in trials)
    raise InputError(
        f"no archive meets `max_kl`: the least damage was {least:.3g}. "
        "Does the model give the same outputs each time?"
    )


def _next_bits(bits: float, excess: float, too_few: float, enough: float) -> float:
    """Each bit quarters the damage. The trial goes a little past the limit, to close it in."""
    stride = math.log(excess, 4) if excess > 0 else -math.inf
    stride += math.copysign(_TOLERANCE / 2, stride)
    aim = bits + max(-_LONGEST_STRIDE, min(_LONGEST_STRIDE, stride))
    return aim if too_few < aim < enough else (too_few + enough) / 2
