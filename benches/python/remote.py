"""Loading an archive over HTTP, beside fetching it alone and decoding it alone.

    pip install '.[remote]'
    python benches/python/remote.py MODEL.dusq [MB_A_SECOND ...]

The server is another process on loopback. It answers after a delay, and shares its bandwidth among
its connections. Fetching alone is one request for the whole file, whose bytes are dropped. The
tests' guard refuses any other connection, and no proxy or token is used.
"""

import argparse
import importlib
import multiprocessing
import os
import re
import sys
import threading
import time
import urllib.request
from collections.abc import Callable
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import dusq

# The server sends for this many seconds at a time. Waking it more often takes the cores from the
# client, where a real server has its own.
TURN = 0.002
GUARD = Path(__file__).parents[2] / "python/tests/guard"


def server_of(archive: Path, rate: float, delay: float) -> ThreadingHTTPServer:
    size, line, free_at = archive.stat().st_size, threading.Lock(), 0.0
    piece = int(rate * TURN)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def log_message(self, format: str, *args: object) -> None:
            pass

        def do_HEAD(self) -> range:
            time.sleep(delay)
            wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            start, end = (int(wanted[1]), int(wanted[2]) + 1) if wanted else (0, size)
            self.send_response(206 if wanted else 200)
            self.send_header("Content-Length", str(end - start))
            self.end_headers()
            return range(start, end, piece)

        def do_GET(self) -> None:
            nonlocal free_at
            offsets, sent_at = self.do_HEAD(), time.perf_counter()
            with archive.open("rb") as file:
                for offset in offsets:
                    length = min(piece, offsets.stop - offset)
                    with line:
                        sent_at = free_at = max(free_at, sent_at) + length / rate
                    time.sleep(max(0, sent_at - time.perf_counter()))
                    os.sendfile(self.connection.fileno(), file.fileno(), offset, length)

    ThreadingHTTPServer.request_queue_size = 64
    return ThreadingHTTPServer(("127.0.0.1", 0), Handler)


def fetch(url: str) -> None:
    buffer = bytearray(1 << 20)
    with urllib.request.urlopen(url) as reply:
        while reply.readinto(buffer):
            pass


def seconds(work: Callable[[], object], runs: int) -> float:
    """The best of the runs."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        del result
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("rates", nargs="*", type=float, default=[125, 500, 1250, 5000])
    parser.add_argument("--delay", type=float, default=0.02, help="of each reply, in seconds")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    sys.path.append(str(GUARD))
    guard = importlib.import_module("loopback")
    guard.install()
    servers = [
        server_of(arguments.archive, rate * 1e6, arguments.delay) for rate in arguments.rates
    ]
    for server in servers:
        guard.ports.add(server.server_port)
        multiprocessing.get_context("fork").Process(
            target=server.serve_forever, daemon=True
        ).start()

    print("| MB a second | Fetching, s | Decoding, s | Both, s | Over the longer |")
    print("| --- " * 5 + "|")
    decoding = seconds(partial(dusq.load_file, arguments.archive, "pt"), arguments.runs)
    for rate, server in zip(arguments.rates, servers, strict=True):
        url = f"http://127.0.0.1:{server.server_port}/model.dusq"
        fetching = seconds(partial(fetch, url), arguments.runs)
        both = seconds(partial(dusq.load_file, url, "pt"), arguments.runs)
        ratio = both / max(fetching, decoding)
        print(
            f"| {rate:.0f} | {fetching:.2f} | {decoding:.2f} | {both:.2f} | {ratio:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
