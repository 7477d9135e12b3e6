"""Makes the tuned numbers of the uniform codec's trellis, on a NumPy model of its search.

    python experiments/trellis.py costs     the constants of src/codec/uniform/viterbi/costs.rs
    python experiments/trellis.py curve     the table TRELLIS of src/codec/uniform/curve.rs

Both start from the constants in the source. Bits are the entropy of each quantizer's indices.
"""

import argparse
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Constants = dict[str, float]

SOURCE = Path(__file__).parents[1] / "src/codec/uniform"
TUNED = ("PULL", "SPREAD", "LARGEST_PULL", "ZERO_COST", "ONE_COST")
STATES, FEEDBACK, INPUT = 32, 0o45 >> 1, 0o10 >> 1
STEPS, LANES = 512, 128
# The rates at which the constants are judged, as the bits of rounding with twice the step.
RATES = (1.5, 2.4, 3.4, 4.4)
# A change must gain this many decibels, or it is taken for noise.
LEAST_GAIN = 0.002


def constants_in_source() -> Constants:
    text = (SOURCE / "viterbi/costs.rs").read_text()
    found = dict(re.findall(r"const (\w+): f32 = ([\d.]+);", text))
    return {name: float(found[name]) for name in TUNED}


def sources() -> list[Floats]:
    rng = np.random.default_rng(0)
    return [draw(size=(STEPS, LANES)) for draw in (rng.normal, rng.laplace)]


def entropy(indices: Integers) -> float:
    """Of all the signed indices together, in bits."""
    counts = np.unique(indices, return_counts=True)[1]
    return float(np.sum(counts * np.log2(indices.size / counts)))


def rounded(values: Floats) -> tuple[float, float]:
    """The bits and the squared error of rounding to every other point."""
    indices = np.rint(values / 2).astype(np.int64)
    return entropy(indices) / values.size, float(np.mean((values - 2 * indices) ** 2))


def at_rate(source: Floats, bits: float) -> Floats:
    """`source` in steps, scaled so that rounding takes `bits`."""
    low, high = -6.0, 12.0
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if rounded(source * 2**middle)[0] < bits else (low, middle)
    scale: float = 2**high
    return source * scale


def branches(values: Floats, constants: Constants) -> tuple[Floats, Integers]:
    """The cost and the magnitude of the index of each branch, by 2 * quantizer + parity."""
    size = np.abs(values)
    spread = 4 ** constants["SPREAD"] * np.mean(size) ** 2
    pull = np.minimum(constants["PULL"] * size / (spread + size**2), constants["LARGEST_PULL"])
    aim = np.maximum(size - pull, 0)
    costs, indices = [], []
    for odd, parity in ((0, 0), (0, 1), (1, 0), (1, 1)):
        index = 2 * np.floor((aim + odd - 2 * parity) / 4 + 0.5).astype(np.int64) + parity
        cost = (aim - (2 * index - odd)) ** 2
        if odd and parity:
            cost += constants["ONE_COST"] * (aim < 3)
        elif odd:
            zero = aim**2 + np.minimum(constants["ZERO_COST"], 8 * size)
            index, cost = np.where(zero < cost, 0, index), np.minimum(zero, cost)
        costs.append(cost)
        indices.append(index)
    return np.stack(costs, axis=1), np.stack(indices, axis=1)


def trellis(values: Floats, constants: Constants) -> tuple[float, float]:
    """The bits and the squared error of the Viterbi algorithm, with a trellis in each column."""
    costs, magnitudes = branches(values, constants)
    states, lanes = np.arange(STATES), np.arange(LANES)
    odd = states // (STATES // 2)
    by_even = (states ^ odd * FEEDBACK) << 1 | odd
    before = np.stack([by_even, by_even ^ INPUT << 1])
    paths = np.where(states == 0, 0.0, np.inf)[:, None].repeat(LANES, axis=1)
    choices = []
    for cost in costs:
        even, other = (paths[before[parity]] + cost[2 * odd + parity] for parity in (0, 1))
        choices.append((other < even).astype(np.int8))
        paths = np.minimum(even, other)
    state = paths.argmin(axis=0)
    indices, quantizers = np.zeros((2, STEPS, LANES), np.int64)
    for step in reversed(range(STEPS)):
        parity = choices[step][state, lanes]
        quantizers[step] = odd[state]
        indices[step] = magnitudes[step][2 * odd[state] + parity, lanes]
        state = before[parity, state]
    error = np.abs(values) - np.maximum(2 * indices - quantizers, 0)
    signed = np.where(values < 0, -indices, indices)
    bits = sum(entropy(signed[quantizers == quantizer]) for quantizer in (0, 1))
    return bits / values.size, float(np.mean(error**2))


def merit(cases: list[Floats], constants: Constants) -> float:
    """The mean gain in decibels over rounding, where a bit is worth 6.02."""
    gains = []
    for values in cases:
        (bits, error), (plain_bits, plain_error) = trellis(values, constants), rounded(values)
        gains.append(10 * np.log10(plain_error / error) - 20 * np.log10(2) * (bits - plain_bits))
    return float(np.mean(gains))


def tune_costs() -> None:
    """Moves one constant at a time, until no move gains."""
    cases = [at_rate(source, bits) for source in sources() for bits in RATES]
    best = constants_in_source()
    most = merit(cases, best)
    print(f"{best}: {most:.3f} dB over rounding", flush=True)
    improved = True
    while improved:
        improved = False
        for name in TUNED:
            for factor in (1.2, 1 / 1.2):
                tried = {**best, name: round(best[name] * factor, 3)}
                if (gain := merit(cases, tried)) > most + LEAST_GAIN:
                    best, most, improved = tried, gain, True
                    print(f"{best}: {most:.3f} dB", flush=True)
                    break


def measure_curve() -> None:
    constants, table = constants_in_source(), (SOURCE / "curve.rs").read_text()
    print("Bits of rounding, bits added, factor on the error; then the row in the source")
    for row in re.findall(r"\[([\d.]+), (-?[\d.]+), ([\d.]+)\]", table)[1:]:
        effects = []
        for source in sources():
            values = at_rate(source, float(row[0]))
            (bits, error), (plain_bits, plain_error) = trellis(values, constants), rounded(values)
            effects.append((bits - plain_bits, error / plain_error))
        added, factor = np.mean(effects, axis=0)
        print(f"[{row[0]}, {added:.3f}, {factor:.3f}],  // {', '.join(row)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", choices=["costs", "curve"])
    {"costs": tune_costs, "curve": measure_curve}[parser.parse_args().table]()
