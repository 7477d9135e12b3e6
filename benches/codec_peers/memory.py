"""How much memory the command takes. It reads /proc, so it needs Linux."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from .report import Check, Row


def _peak_memory(*arguments: str | Path) -> Check:
    """The most anonymous memory that the command is seen to hold, Python's own included."""
    command = [sys.executable, "-m", "dusq", *arguments, "--force"]
    kilobytes = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            kilobytes = max(kilobytes, int(found[1]) if found else 0)
            time.sleep(0.001)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return Check(f"{kilobytes / 1024:.0f} MB", kilobytes < 256 * 1024)


def table(models: Sequence[Path]) -> Iterator[Row]:
    largest = max(models, key=lambda model: sum(f.stat().st_size for f in model.iterdir()))
    with tempfile.TemporaryDirectory() as folder:
        archive, restored = Path(folder, "model.dusq"), Path(folder, "restored")
        for options in (
            "--codec uniform --bits 4",
            "--codec uniform --bits 4 --entropy cabac",
            "--codec codebook --clusters 4096",
            "--codec lossless",
        ):
            yield {
                "Model": largest.name,
                "Options": f"`{options}`",
                "`compress`": _peak_memory("compress", largest, "-o", archive, *options.split()),
                "`decompress`": _peak_memory("decompress", archive, "-o", restored),
            }
