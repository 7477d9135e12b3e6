"""`encode` and `decode`."""

import tracemalloc

import dusq
import ml_dtypes
import numpy as np
import pytest
import torch


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, ml_dtypes.bfloat16])
@pytest.mark.parametrize("shape", [(40_000,), (3, 20_001), (8, 16, 9, 40)])
def test_an_array_gets_the_codec_asked_for(weights, sqnr, dtype, shape):
    array = weights(*shape).astype(dtype)
    data = dusq.encode(array, codec="dual")
    restored = dusq.decode(data)
    assert type(data) is bytes
    assert len(data) * 8 / array.size < 2.1
    assert restored.dtype == array.dtype
    assert 8.5 < sqnr(array, restored) < 10


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "u4", "i8", "f2", "f8", "c8", "c16"])
@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1,), (5, 7)])
def test_lossless_returns_any_array_exactly(weights, dtype, shape):
    array = np.asarray(abs(weights(*shape)) * 1000).astype(dtype)
    np.testing.assert_array_equal(
        dusq.decode(dusq.encode(array, codec="lossless")), array, strict=True
    )


def test_the_layout_in_memory_does_not_matter(weights):
    array = weights(300, 200)
    frozen = array.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + array.tobytes(), np.float32, offset=1).reshape(array.shape)
    layouts = [
        frozen,
        unaligned,
        np.asfortranarray(array),
        array.astype(">f4"),
        np.repeat(array, 2, axis=1)[:, ::2],
        array[::-1].copy()[::-1],
        torch.from_numpy(array).requires_grad_(),
        torch.from_numpy(array.T.copy()).T,
    ]
    expected = dusq.encode(array, codec="dual")
    for layout in layouts:
        assert dusq.encode(layout, codec="dual") == expected


def test_the_thread_count_does_not_change_the_bytes(weights):
    array = weights(3_000_000)
    one, three = (dusq.encode(array, codec="dual", threads=n) for n in (1, 3))
    assert one == three
    np.testing.assert_array_equal(dusq.decode(one, threads=1), dusq.decode(one, threads=3))


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.full((64, 96), np.nan, np.float32),
        lambda: np.full(64 * 96, np.nan, np.float32),
        lambda: np.full((64, 96), np.nan, np.float32, order="F"),
        lambda: np.full((64, 96), np.nan, ">f4"),
        lambda: np.full((64, 192), np.nan, np.float32)[:, ::2],
        lambda: torch.full((64, 96), torch.nan),
        lambda: torch.full((96, 64), torch.nan).T,
    ],
)
def test_out_is_filled_and_returned(weights, make):
    data = dusq.encode(weights(64, 96), codec="dual")
    out = make()
    assert dusq.decode(data, out=out) is out
    np.testing.assert_array_equal(np.asarray(out).reshape(64, 96), dusq.decode(data))


def test_out_chooses_the_float_type(weights):
    array = weights(5000)
    out = dusq.decode(dusq.encode(array, codec="lossless"), out=torch.empty(5000).bfloat16())
    assert torch.equal(out, torch.from_numpy(array).bfloat16())


def test_an_unsuitable_out_is_refused_and_left_alone(weights):
    data = dusq.encode(weights(4, 6), codec="dual")
    frozen = np.ones((4, 6), np.float32)
    frozen.flags.writeable = False
    for out in (np.ones((6, 4), np.float32), np.ones(23, np.float32), np.ones(24, "i4"), frozen):
        with pytest.raises(ValueError):
            dusq.decode(data, out=out)
        assert (out == 1).all()


def test_bfloat16_tensors_come_back_as_such(weights):
    tensor = torch.from_numpy(weights(50, 60)).bfloat16()
    restored = dusq.decode(dusq.encode(tensor, codec="lossless"), framework="pt")
    assert restored.dtype == torch.bfloat16
    assert torch.equal(restored, tensor)


@pytest.mark.parametrize("kind", [bytearray, memoryview, lambda b: np.frombuffer(b, np.uint8)])
def test_any_buffer_can_be_decoded(weights, kind):
    data = dusq.encode(weights(999), codec="dual")
    np.testing.assert_array_equal(dusq.decode(kind(data)), dusq.decode(data))


def test_contiguous_arrays_are_not_copied(weights):
    array = weights(4_000_000)
    tracemalloc.start()
    dusq.decode(dusq.encode(array, codec="dual"), out=array)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < array.nbytes / 4


@pytest.mark.parametrize("codec", ["lossless", "uniform"])
def test_a_large_archive_is_built_in_place_with_the_same_bytes(weights, monkeypatch, codec):
    array = weights(2_000_000)
    expected = dusq.encode(array, codec=codec)
    monkeypatch.setattr(dusq._arrays, "_LARGEST_REUSED", 0)
    assert dusq.encode(array, codec=codec) == expected
    # This archive is larger than the room that is set aside for it.
    np.testing.assert_array_equal(dusq.decode(dusq.encode(array[:2], codec="lossless")), array[:2])


@pytest.mark.parametrize("value", [[1.0], np.array(["a"]), torch.eye(2).to_sparse()])
def test_what_is_no_numeric_array_is_a_type_error(value):
    with pytest.raises(TypeError):
        dusq.encode(value, codec="dual")


def test_damaged_bytes_raise(weights):
    data = dusq.encode(weights(300), codec="dual")
    for at in range(len(data)):
        with pytest.raises(dusq.ArchiveError):
            dusq.decode(data[:at])
        with pytest.raises(dusq.ArchiveError):
            dusq.decode(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :])
