"""Loading whole models: time and peak memory, and running them with `keep_compressed`.

    pip install . accelerate transformers
    python benches/python/models.py load MODEL.dusq RESTORED_FOLDER
    python benches/python/models.py run MODEL.dusq

Each figure comes from a process of its own. Memory is Linux's peak resident size, over what
the process had before the loading.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import dusq
import torch
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForCausalLM

BATCH = 512
GENERATED = 4
# The arguments of `from_pretrained`, or the device of a model that `load_into` fills.
LOADINGS: list[dict[str, Any]] = [
    {},
    {"dtype": "float32"},
    {"device_map": "auto", "max_memory": "120MB"},
    {"load_into": "cpu"},
    {"load_into": "meta"},
]


def megabytes(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024 / 1e6


def fill(model: Any, path: str) -> Any:
    if path.endswith(".dusq"):
        dusq.load_into(model, path)
        return model
    for file in Path(path).glob("*.safetensors"):
        model.load_state_dict(load_file(file), strict=False, assign=model.device.type == "meta")
    model.tie_weights()
    return model


def measure(path: str, arguments: dict[str, Any], runs: int) -> dict[str, float]:
    is_archive = path.endswith(".dusq")
    load = AutoModelForCausalLM.from_pretrained
    if is_archive:
        load = lambda path, **more: dusq.from_pretrained(AutoModelForCausalLM, path, **more)
    # The model's code is imported, and its memory counted, before the loading.
    config = (
        dusq.from_pretrained(AutoConfig, path) if is_archive else AutoConfig.from_pretrained(path)
    )
    with torch.device("meta"):
        AutoModelForCausalLM.from_config(config)
    if device := arguments.get("load_into"):
        with torch.device(device):
            made = AutoModelForCausalLM.from_config(config)
        load = lambda path, **_: fill(made, path)
    if "max_memory" in arguments:
        arguments["max_memory"] = {"cpu": arguments["max_memory"]}
    Path("/proc/self/clear_refs").write_text("5")
    before, start = megabytes("VmRSS"), time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch, torch.inference_mode():
        model = load(path, offload_folder=scratch, **arguments)
        held = [each for each in model.parameters() if type(each) is torch.nn.Parameter]
        held = [each for each in held if not each.is_meta]
        # A mapped file has not been read until its pages are touched.
        for each in held:
            each.view(-1)[:: 4096 // each.itemsize].clone()
        found = {"load": time.perf_counter() - start, "peak": megabytes("VmHWM") - before}
        found["held"] = sum(each.nbytes for each in held) / 1e6
        ids = torch.randint(config.vocab_size, (1, BATCH), generator=torch.manual_seed(0))
        for _ in range(runs):
            start = time.perf_counter()
            digest = model(ids, use_cache=False).logits.view(torch.int32).sum().item()
            found["batch"] = min(time.perf_counter() - start, found.get("batch", 1e9))
        if runs:
            start = time.perf_counter()
            model.generate(ids[:, :1], max_new_tokens=GENERATED, min_new_tokens=GENERATED)
            found["token"] = (time.perf_counter() - start) / GENERATED
            found |= {"digest": digest, "process": megabytes("VmHWM")}
    return found


def apart(path: str, runs: int = 0, **arguments: Any) -> dict[str, float]:
    command = [sys.executable, __file__, "measure", path, json.dumps([arguments, runs])]
    found: dict[str, float] = json.loads(subprocess.check_output(command))
    return found


def loading(archive: str, folder: str) -> None:
    print(
        "| Arguments | From | Seconds | Weights in memory, MB | Peak, MB |\n" + "| --- " * 5 + "|"
    )
    for arguments in LOADINGS:
        for path in (archive, folder):
            found = apart(path, **arguments)
            figures = f"{found['load']:.2f} | {found['held']:.0f} | {found['peak']:.0f}"
            print(f"| {arguments} | {Path(path).name} | {figures} |", flush=True)


def running(archive: str, runs: int) -> None:
    print(f"| keep_compressed | Peak of the process, MB | {BATCH} tokens, s | One token, s |")
    print("| --- " * 4 + "|")
    digests = set()
    for keeps in (False, True):
        found = apart(archive, runs, dtype="float32", keep_compressed=keeps)
        figures = f"{found['process']:.0f} | {found['batch']:.2f} | {found['token']:.2f}"
        print(f"| {keeps} | {figures} |", flush=True)
        digests.add(found["digest"])
    print("The logits are", "equal." if len(digests) == 1 else "NOT equal.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["load", "run", "measure"])
    parser.add_argument("archive")
    parser.add_argument("other", nargs="?", help="the restored folder")
    parser.add_argument("--runs", type=int, default=2)
    arguments = parser.parse_args()
    os.environ["HF_HUB_OFFLINE"] = "1"  # for the processes that measure
    if arguments.task == "load":
        loading(arguments.archive, arguments.other)
    elif arguments.task == "run":
        running(arguments.archive, arguments.runs)
    else:
        print(json.dumps(measure(arguments.archive, *json.loads(arguments.other))))


if __name__ == "__main__":
    main()
