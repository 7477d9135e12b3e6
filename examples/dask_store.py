"""Compresses a store that is too large for one machine, on the workers of a Dask cluster.

    python dask_store.py tcp://scheduler:8786 /shared/models /shared/archives --codec lossless

Each entry of the store is a model. Every worker needs dusq, and both folders under the same paths.
Other options go to `dusq compress`; `--find-bases` looks within each batch. Run it again to resume.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from distributed import Client, as_completed


def compress(models: list[Path], archives: Path, options: list[str]) -> list[dict[str, Any]]:
    """One batch. The command uses all of a machine's cores, so give each one worker of one thread."""
    command = [sys.executable, "-m", "dusq", "compress", "--json", *options, "-o", f"{archives}/"]
    ended = subprocess.run([*command, *models], capture_output=True, text=True, check=False)
    if not ended.stdout:
        error = ended.stderr.strip() or f"dusq ended with status {ended.returncode}"
        return [{"input": str(model), "status": "failed", "error": error} for model in models]
    results: list[dict[str, Any]] = json.loads(ended.stdout)["results"]
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("scheduler")
    parser.add_argument("store", type=Path)
    parser.add_argument("archives", type=Path)
    parser.add_argument("--batch", type=int, default=16, help="models in each task")
    args, options = parser.parse_known_args()

    models = sorted(args.store.resolve().glob("[!.]*"))
    batches = [models[at : at + args.batch] for at in range(0, len(models), args.batch)]
    counts: Counter[str] = Counter()
    with Client(args.scheduler) as client:  # type: ignore[no-untyped-call]
        tasks = client.map(
            compress, batches, archives=args.archives.resolve(), options=options, pure=False
        )
        for _, results in as_completed(tasks, with_results=True):  # type: ignore[no-untyped-call]
            counts.update(result["status"] for result in results)
            for result in results:
                if result["status"] == "failed":
                    print(f"{result['input']!r}: {result['error']}", file=sys.stderr)
    print(f"{counts['done']} done, {counts['skipped']} skipped, {counts['failed']} failed")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
