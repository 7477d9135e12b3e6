"""Threads, forks, signals and the command."""

import multiprocessing
import os
import signal
import subprocess
import sys
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dusq
import numpy as np
import pytest

COMMAND = Path(sysconfig.get_path("scripts"), "dusq")


def round_trips(array):
    return [
        dusq.decode(dusq.encode(part, codec="dual", threads=threads), threads=threads).sum()
        for part in (array, array[:100])
        for threads in (None, 1, 2)
    ]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_workers_forked_after_a_call_work(weights):
    array = weights(3_000_000)
    expected = round_trips(array)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(round_trips, [array] * 2).get(timeout=120) == [expected] * 2


def test_errors_cross_to_the_parent_process():
    with multiprocessing.get_context("spawn").Pool(1) as pool, pytest.raises(dusq.ArchiveError):
        pool.apply_async(dusq.decode, [b"no archive"]).get(timeout=120)


def test_threads_share_an_open_archive(weights):
    dusq.save_file({str(n): weights(700, 900) for n in range(4)}, "m.dusq", codec="dual")
    expected = dusq.load_file("m.dusq")
    with dusq.safe_open("m.dusq", "np") as f, ThreadPoolExecutor(4) as pool:
        for name, found in zip(f.keys() * 3, pool.map(f.get_tensor, f.keys() * 3), strict=True):
            np.testing.assert_array_equal(found, expected[name])


SHORT_THREADS = """
import os, threading, dusq, numpy as np
def resident(count):
    for _ in range(count):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGESIZE")
array = np.linspace(-1, 1, 256, dtype=np.float32)
def work():
    dusq.load(dusq.encode(array, codec="dual"))
before = resident(200)
print(resident(2000) - before, len(os.listdir("/proc/self/task")))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_short_threads_leak_nothing_and_small_calls_start_no_pool():
    environment = os.environ | {"OMP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "8"}
    printed = subprocess.check_output([sys.executable, "-c", SHORT_THREADS], env=environment)
    grown, threads = map(int, printed.split())
    assert grown < 500_000
    assert threads <= 2  # the last one may still be exiting


FLUSHING = """
import hashlib, sys, dusq, numpy as np, torch
rng = np.random.default_rng(0)
arrays = [(rng.normal(size=(rows, 512)) * 1e-40).astype(np.float32) for rows in (16, 1100)]
torch.set_flush_denormal(sys.argv[1] == "on")
for array in arrays:
    for codec in ("uniform", "dual"):
        data = dusq.encode(array, codec=codec)
        print(hashlib.sha256(data + dusq.decode(data).tobytes()).hexdigest())
print(bool(np.float32(1e-38) / np.float32(100)))
"""


def test_flushing_subnormals_changes_no_byte():
    on, off = (
        subprocess.check_output([sys.executable, "-c", FLUSHING, mode], text=True).split()
        for mode in ("on", "off")
    )
    assert on[:-1] == off[:-1]
    assert (on[-1], off[-1]) == ("False", "True")


def test_other_threads_run_during_a_call(weights):
    array = weights(2_000_000)
    go, ran = threading.Event(), []
    thread = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    # With switches this rare, the thread runs only if the call lets go of the GIL.
    sys.setswitchinterval(1000)
    try:
        thread.start()
        go.set()
        assert not ran
        for _ in range(200):
            if not ran:
                dusq.encode(array, codec="dual", threads=1)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            [sys.executable, "-c", "import dusq; dusq.compress('model', codec='lossless')"],
            "KeyboardInterrupt",
        ),
        ([COMMAND, "compress", "model", "--codec", "lossless"], "cancelled"),
    ],
)
def test_ctrl_c_stops_the_work_and_leaves_nothing(weights, arguments, message):
    os.mkdir("model")
    np.save("model/w.npy", weights(100))
    with open("model/holes", "wb") as file:
        file.truncate(32 << 30)
    # If pytest runs as a background job it ignores Ctrl-C, and its children would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True)
    while len(os.listdir()) == 1 and process.poll() is None:
        time.sleep(0.005)
    process.send_signal(signal.SIGINT)
    assert message in process.communicate(timeout=120)[1]
    assert process.returncode != 0
    assert os.listdir() == ["model"]


def test_the_package_brings_the_command(weights, sqnr):
    array = weights(300, 300)
    np.save("w.npy", array)
    subprocess.run([COMMAND, "compress", "w.npy", "--codec", "dual"], check=True)
    subprocess.run([sys.executable, "-m", "dusq", "decompress", "w.dusq"], check=True)
    assert sqnr(array, np.load("w.restored.npy")) > 8.5
    assert dusq.__version__ in subprocess.check_output([COMMAND, "--version"], text=True)
    assert subprocess.run([COMMAND, "inspect", "absent.dusq"], check=False).returncode == 1
