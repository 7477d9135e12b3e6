"""`dusq calibrate`, `dusq evaluate` and `dusq tune`."""

import argparse
import json
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
import transformers

from .._files import compress
from .._native import OptionError
from .._reader import safe_open
from . import _file, _tune
from ._calibrate import calibrate
from ._evaluate import Judge
from ._folder import Batch, Inputs, ModelFolder

# A command's report for `--json`, and its text.
_Output = tuple[dict[str, Any], str]
_JUDGING_TOKENS = 4096
# The text that a model writes to be judged by is not the text that it was calibrated on.
_JUDGING_SEED = 1
_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def main(arguments: Sequence[str]) -> int:
    """Run one of the three commands, and return its exit status."""
    given = _parser().parse_args(arguments)
    if "threads" in given:
        torch.set_num_threads(given.threads)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # Dead channels hold subnormal weights, which slow a model many times over.
    torch.set_flush_denormal(True)
    # As after Ctrl-C, the unfinished output and the temporary files are then removed.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    warn_once = cache(partial(_complain, "warning"))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_place, **_named: warn_once(str(message))
            report, text = given.run(ModelFolder(given.model, given.device), given)
    except KeyboardInterrupt:
        return 130
    except (OSError, ValueError, torch.OutOfMemoryError) as error:
        _complain("error", str(error))
        return 1
    finally:
        signal.signal(signal.SIGTERM, before)
    print(json.dumps(report, indent=2) if "json" in given else _printable(text))
    return 0


def _complain(kind: str, message: str) -> None:
    message = re.sub(r"`(base|force|keep|max_kl)`", _flag, message)
    print(f"{kind}: {_printable(message)}", file=sys.stderr)


def _calibrate(folder: ModelFolder, given: argparse.Namespace) -> _Output:
    output = _output(folder, given, ".calibration")
    with _file.staged(output, given.force) as staged:
        model = folder.load(dtype=_DTYPES.get(given.dtype) or folder.calibration_dtype())
        batches = folder.batches(model, _inputs(given))
        calibrate(model, batches, staged, forward=folder.forward, mixed_precision=not given.dtype)
    size = output.stat().st_size
    report = {"output": str(output), "output_bytes": size, "batches": len(batches)}
    return report, f"{output}: {size / 1e6:.1f} MB, from {len(batches)} batches"


def _evaluate(folder: ModelFolder, given: argparse.Namespace) -> _Output:
    # A wrong archive is refused before the original has run.
    safe_open(given.archive, "pt", base=given.base)
    load = partial(folder.load, dtype=_DTYPES[given.dtype or "float32"])
    model = load()
    batches = folder.batches(model, replace(_inputs(given), seed=_JUDGING_SEED))
    judge = Judge(model, batches, forward=folder.forward)
    del model
    damage = judge.damage(load(given.archive, given.base))
    # JSON has no infinity or NaN.
    return json.loads(json.dumps(asdict(damage)), parse_constant=lambda _: None), str(damage)


def _tune_size(folder: ModelFolder, given: argparse.Namespace) -> _Output:
    output = _output(folder, given, ".dusq")
    options = {
        name: value for name in ("base", "keep", "threads") if (value := vars(given).get(name))
    }
    load = partial(folder.load, dtype=_DTYPES[given.dtype or "float32"])
    _tune.check(given.max_kl, options)
    with _file.staged(output, given.force) as staged:
        # This refuses a wrong base or pattern before the long work.
        compress(folder.path, staged, dry_run=True, **options)
        statistics = staged.with_name("statistics")
        unseen = _calibrate_on_most(folder, given, statistics)
        judge = Judge(load(), unseen, forward=folder.forward)
        found = _tune.search(
            partial(compress, folder.path, calibration=statistics, **options),
            lambda archive: judge.damage(load(archive, given.base)),
            given.max_kl,
            staged,
        )
    tuned, size = _tune.Tuned(output, *found), output.stat().st_size
    report = {"output": str(output), "output_bytes": size, "bits_per_weight": tuned.bits_per_weight}
    text = f"{output}: {size / 1e6:.1f} MB, {tuned.bits_per_weight:.3f} bits a weight"
    return report | {"damage": asdict(tuned.damage)}, f"{text}; {tuned.damage}"


def _calibrate_on_most(folder: ModelFolder, given: argparse.Namespace, path: Path) -> list[Batch]:
    """Calibrate, and return the batches that were held out."""
    model = folder.load(dtype=_DTYPES.get(given.dtype) or folder.calibration_dtype())
    seen, unseen = _tune.hold_out(folder.batches(model, _inputs(given)))
    calibrate(model, seen, path, forward=folder.forward, mixed_precision=not given.dtype)
    return unseen


def _inputs(given: argparse.Namespace) -> Inputs:
    return Inputs(given.text, given.images, given.audio, given.tokens, given.count)


def _output(folder: ModelFolder, given: argparse.Namespace, suffix: str) -> Path:
    """Return the path to write, which is never a file that the command reads."""
    named = folder.path if folder.path.name not in ("", "..") else folder.path.resolve()
    output: Path = given.output or named.with_name(named.name + suffix)
    place = output.parent.resolve() / output.name
    for path in folder.path, given.text, given.images, given.audio, *vars(given).get("base", ()):
        # What an earlier run left inside an input folder is no input.
        is_within = path and place.is_relative_to(path.resolve()) and output.suffix != suffix
        if output.is_file() and (is_within or path and output.samefile(path)):
            raise OptionError(f"{str(output)!r} is an input, which is never replaced")
    return output


def _flag(name: re.Match[str]) -> str:
    return "--" + name[1].replace("_", "-")


def _printable(text: str) -> str:
    """Keep names that come from files from steering the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number above zero")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    everywhere = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    everywhere.add_argument("--threads", type=_count, metavar="N", help="[default: one a core]")
    everywhere.add_argument("--json", action="store_true", help="print the report as JSON")
    parser = argparse.ArgumentParser("dusq", parents=[everywhere])
    commands = parser.add_subparsers(required=True)

    def command(name: str, run: object, about: str, tokens: int) -> argparse.ArgumentParser:
        found = commands.add_parser(name, description=about, parents=[everywhere])
        found.set_defaults(run=run)
        found.add_argument("model", type=Path, help="a transformers or timm folder")
        add = found.add_argument_group(
            "inputs", "With none, a language model writes its own text."
        ).add_argument
        add("--text", type=Path, metavar="FILE", help="UTF-8 text")
        add("--images", type=Path, metavar="DIR", help="a folder of images")
        add("--audio", type=Path, metavar="DIR", help="a folder of recordings")
        add("--tokens", type=_count, default=tokens, metavar="N", help="[default: %(default)s]")
        add(
            "--count",
            type=_count,
            default=Inputs.count,
            metavar="N",
            help="images or clips [default: %(default)s]",
        )
        add = found.add_argument
        add("--device", help="such as cpu or cuda:1 [default: a GPU, if there is one]")
        add("--dtype", choices=_DTYPES, help="the type that the model runs in")
        return found

    about = "Measure which weights matter, for `dusq compress --calibration`."
    calibrating = command("calibrate", _calibrate, about, Inputs.tokens)
    about = "Measure the damage that an archive does to a model's outputs."
    evaluating = command("evaluate", _evaluate, about, _JUDGING_TOKENS)
    evaluating.add_argument("archive", type=Path, help="an archive of that model")
    about = "Write the smallest archive whose damage, on inputs held out, stays under a limit."
    tuning = command("tune", _tune_size, about, Inputs.tokens)
    add = tuning.add_argument
    add("--max-kl", type=float, required=True, metavar="X", help="the most damage allowed")
    add("--keep", action="append", metavar="GLOB", help="keep matching tensors exact")
    for writing, name in (calibrating, "NAME.calibration"), (tuning, "NAME.dusq"):
        writing.add_argument(
            "-o", "--output", type=Path, help=f"[default: {name}, beside the model]"
        )
        writing.add_argument("--force", action="store_true", help="replace the output")
    for reading in evaluating, tuning:
        reading.add_argument(
            "--base", type=Path, action="append", default=[], help="a delta's base"
        )
    return parser
