"""Many models in one call."""

from pathlib import Path

import dusq
import numpy as np
import pytest
import safetensors.numpy


@pytest.fixture
def models(weights):
    base = {f"{n}.weight": weights(256, 256) for n in range(3)}
    tuned = base | {"0.weight": base["0.weight"] * np.float32(1.001)}
    for name, tensors in [("base", base), ("tuned", tuned)]:
        safetensors.numpy.save_file(tensors, f"{name}.safetensors")
    return sorted(Path().glob("*.safetensors"))


def test_relatives_are_stored_as_deltas_and_come_back(models):
    stored = dusq.bulk.compress(models, "store", find_bases=True, codec="lossless")
    assert sum(outcome.report["base"] is not None for outcome in stored) == 1
    assert all(outcome.report["ok"] for outcome in dusq.bulk.verify(Path("store").glob("*.dusq")))
    restored = dusq.bulk.decompress([outcome.output for outcome in stored], "back")
    assert [each.output.read_bytes() for each in restored] == [m.read_bytes() for m in models]


def test_a_failure_is_raised_after_the_rest_and_a_second_call_skips_those(models):
    with pytest.raises(dusq.bulk.BulkError, match="1 of 3 .*absent") as raised:
        dusq.bulk.compress(["absent.safetensors", *models], "store")
    failed, *done = raised.value.outcomes
    assert isinstance(failed.error, FileNotFoundError) and all(each.report for each in done)
    assert [each.report for each in dusq.bulk.compress(models, "store")] == [None, None]


def test_warnings_name_their_input(models):
    with pytest.warns(dusq.DusqWarning, match="base.safetensors.*ruin"):
        dusq.bulk.compress(models[0], "store", codec="dual")


def test_verify_finds_damage(models):
    dusq.compress(models[0], "m.dusq")
    data = bytearray(Path("m.dusq").read_bytes())
    data[len(data) // 2] ^= 1
    Path("m.dusq").write_bytes(data)
    with pytest.raises(dusq.bulk.BulkError, match="checksum"):
        dusq.bulk.verify("m.dusq")
