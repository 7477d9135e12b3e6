"""Timing a call on one thread, by the processor's time, which other programs disturb less."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

RUNS = 7


def best_time(
    work: Callable[[], T], prepare: Callable[[], None] = lambda: None, patience: float = 0.75
) -> tuple[float, T]:
    """The shortest of up to `RUNS` runs, as many as start within `patience` seconds."""
    times: list[float] = []
    while True:
        prepare()
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
        if len(times) == RUNS or sum(times) > patience:
            return min(times), result
        del result
