"""dusq beside `llama-quantize` with an importance matrix, at its file sizes and on the same text.

The judge is `llama-perplexity`. Whatever is already in the output folder is not made again.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import transformers

from . import llama_gguf, results
from .checkpoint import Checkpoint, digest
from .results import CALIBRATED, UNCALIBRATED, Result

_WINDOW = 512


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benches.quality.llama",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("model", type=Path, help="a Llama's folder, such as SmolLM2's")
    add("--text", type=Path, required=True, help="one half calibrates, and the other judges")
    add("--types", nargs="+", default=["Q4_K_M", "IQ4_XS", "IQ3_XS", "Q2_K"], help="the peer's")
    add("--calibration-windows", type=int, default=16, help="of 512 tokens, for the peer")
    add("--tokens", default="8192", help="how many of those dusq is calibrated on")
    add("--windows", type=int, default=6, help="of 512 tokens, for the judge")
    add("--calibrated", nargs="*", help="the types to put dusq beside; None is all")
    add("--uncalibrated", nargs="*", help="the same, for dusq with no data")
    add("--threads", default="2", help="for llama.cpp")
    add("--dusq", type=Path, default=Path("target/release/dusq"), help="the command under test")
    add("--llama", type=Path, default=Path("target/peers/conda/bin"), help="llama.cpp's programs")
    add("--out", type=Path, default=Path("target/quality/llama"), help="for files and results")
    return parser


class Contest:
    """One model and one text, and the files that both sides make of them."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._out = options, Path(options.out)
        self._out.mkdir(parents=True, exist_ok=True)
        text = options.text.read_text(encoding="utf-8")
        middle = len(text) // 2
        self._seen = self._passages("seen.txt", text[:middle], options.calibration_windows)
        self._unseen = self._passages("unseen.txt", text[middle:], options.windows)
        self._original = self._out / "original.gguf"
        if not self._original.exists():
            llama_gguf.write(options.model, self._original)

    def peer(self, kind: str) -> tuple[int, Path]:
        """Returns the size of one of the peer's types, and the judge's log."""
        matrix, path = self._out / "imatrix.gguf", self._out / f"{kind}.gguf"
        threads = self._options.threads
        if not matrix.exists():
            self._on_text("imatrix", self._original, self._seen, "--no-ppl", "-o", matrix)
        if not path.exists():
            self._llama("quantize", "--imatrix", matrix, self._original, path, kind, threads)
        log = self._out / f"{kind}.log"
        if not log.exists():
            log.write_text(self._judge(path))
        return path.stat().st_size, log

    def dusq(self, size: int, is_calibrated: bool) -> tuple[int, Path]:
        """The same for an archive of the whole folder, of at most `size` bytes."""
        model, program = self._options.model, self._options.dusq
        asked: list[str | Path] = ["--size", str(size)]
        if is_calibrated:
            asked += ["--calibration", self._calibration()]
        with tempfile.TemporaryDirectory(dir=self._out) as scratch:
            archive, folder, converted = (Path(scratch, n) for n in ("a.dusq", "a", "a.gguf"))
            _run(program, "compress", model, "-o", archive, *asked)
            log = self._out / f"dusq-{digest(archive)[:16]}.log"
            if not log.exists():
                _run(program, "decompress", archive, "-o", folder)
                llama_gguf.write(folder, converted)
                shutil.rmtree(folder)
                log.write_text(self._judge(converted))
            return archive.stat().st_size, log

    def _calibration(self) -> Path:
        path = self._out / "model.calibration"
        if not path.exists():
            command = [sys.executable, "-m", "dusq", "calibrate", self._options.model]
            _run(*command, "--text", self._seen, "--tokens", self._options.tokens, "-o", path)
        return path

    def _judge(self, model: Path) -> str:
        logits = self._out / "original.logits"
        base = ("--kl-divergence-base", logits)
        if not logits.exists():
            self._on_text("perplexity", self._original, self._unseen, *base)
        return self._on_text("perplexity", model, self._unseen, *base, "--kl-divergence")

    def _on_text(self, program: str, model: Path, text: Path, *arguments: str | Path) -> str:
        sizes = ("-c", str(_WINDOW), "-t", self._options.threads, "--flash-attn", "off")
        return self._llama(program, "-m", model, "-f", text, *sizes, *arguments)

    def _llama(self, program: str, *arguments: str | Path) -> str:
        return _run(self._options.llama / f"llama-{program}", *arguments)

    def _passages(self, name: str, text: str, count: int) -> Path:
        """Writes `count` windows from all over the text, and a little more so that all are full."""
        tokenizer = transformers.AutoTokenizer.from_pretrained(self._options.model)
        starts = (number * len(text) // count for number in range(count))
        windows = (tokenizer.encode(text[at : at + 8 * _WINDOW])[: _WINDOW + 2] for at in starts)
        (self._out / name).write_text("".join(map(tokenizer.decode, windows)), encoding="utf-8")
        return self._out / name


def _run(*command: str | Path) -> str:
    done = subprocess.run(command, check=False, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise SystemExit(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return done.stdout + done.stderr


def main() -> None:
    options = _parser().parse_args()
    contest, weights = Contest(options), Checkpoint(options.model).weight_count
    model, found = options.model.resolve().name.rpartition("--")[2], []

    def note(tool: str, setting: str, size: int, log: Path) -> None:
        figures = dict(re.findall(r"(Mean +KLD|Same top p): +(\S+)", log.read_text()))
        divergence, same = map(float, figures.values())
        point = 8 * size / weights, "KL divergence", divergence, same / 100
        found.append(Result(model, tool, setting, *point))
        print(found[-1], flush=True)

    for kind in options.types:
        size, log = contest.peer(kind)
        note("llama-quantize, calibrated", kind, size, log)
        for tool, kinds in (CALIBRATED, options.calibrated), (UNCALIBRATED, options.uncalibrated):
            if kinds is None or kind in kinds:
                note(tool, f"at {kind}'s size", *contest.dusq(size, tool == CALIBRATED))
    results.write(options.out / f"{model}.json", found)


if __name__ == "__main__":
    main()
