"""`.npy` and `.npz` files written and read back by NumPy itself."""

import zipfile
from pathlib import Path

import dusq
import numpy as np
import pytest


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f2", ">f2", "<f4", ">f4", ">f8"])
def test_npy_keeps_its_type_and_order(weights, sqnr, dtype, order, version):
    array = weights(30, 40, 50).astype(dtype, order=order)
    with open("a.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    dusq.compress("a.npy", "a.dusq", codec="dual")
    dusq.decompress("a.dusq", "back.npy")
    restored = np.load("back.npy")
    assert (restored.dtype, restored.strides) == (array.dtype, array.strides)
    assert 8.5 < sqnr(array, restored) < 10
    np.testing.assert_array_equal(dusq.load_file("a.dusq")["array"], restored)
    with dusq.safe_open("a.dusq", "pt") as f:
        assert f.get_slice("array").get_shape() == [30, 40, 50]
        np.testing.assert_array_equal(f.get_slice("array")[3:5], restored[3:5])


def unusual_arrays():
    return {
        "integers": np.arange(12, dtype=">i8").reshape(3, 4).T,
        "complex": np.array([1 + 2j, 3 - 4j], ">c8"),
        "wide": np.array([1 + 2j], ">c16"),
        "flags": np.array([True, False]),
        "scalar": np.array(2.5),
        "empty": np.zeros((0, 4), np.float32),
        "text": np.array(["naïve", "b"]),
        "dates": np.array(["2020-02-02"], "M8[D]"),
        "records": np.array([(1, 2.5)], [("é", "i4"), ("y", "f8")]),
        "nested/name": np.arange(3, dtype=np.uint16),
    }


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_keeps_every_member(weights, sqnr, save):
    matrix = np.asfortranarray(weights(300, 200))
    save("a.npz", matrix=matrix, objects=np.array([{"a": 1}]), **unusual_arrays())
    dusq.compress("a.npz", "a.dusq", codec="dual")
    dusq.decompress("a.dusq", "back.npz")
    with np.load("back.npz", allow_pickle=True) as restored:
        assert 8.5 < sqnr(matrix, restored["matrix"]) < 10
        assert restored["matrix"].flags.f_contiguous
        assert restored["objects"][0] == {"a": 1}
        for name, array in unusual_arrays().items():
            np.testing.assert_array_equal(restored[name], array, strict=True)
    before, after = (
        [(member.filename, member.compress_type) for member in zipfile.ZipFile(name).infolist()]
        for name in ("a.npz", "back.npz")
    )
    assert before == after
    loaded = dusq.load_file("a.dusq")
    for name in ("integers", "complex", "wide", "nested/name"):
        np.testing.assert_array_equal(loaded[name], unusual_arrays()[name])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_lossless_npz_is_identical(weights, save):
    save("a.npz", matrix=weights(300, 200), **unusual_arrays())
    dusq.compress("a.npz", "a.dusq", codec="lossless")
    dusq.decompress("a.dusq", "back.npz")
    assert Path("back.npz").read_bytes() == Path("a.npz").read_bytes()
    if save is np.savez:
        np.testing.assert_array_equal(
            dusq.load_file("a.dusq")["matrix"], np.load("a.npz")["matrix"]
        )
    else:
        with pytest.raises(dusq.InputError, match="a.npz.*decompress"):
            dusq.load_file("a.dusq")


@pytest.mark.parametrize("order", "CF")
def test_only_and_dtype_rewrite_the_headers(weights, order):
    matrix = weights(30, 20).astype(">f4", order=order)
    np.savez("a.npz", matrix=matrix, mask=np.arange(3), other=weights(4))
    dusq.compress("a.npz", "a.dusq", codec="lossless")
    dusq.decompress("a.dusq", "back.npz", only="ma*", dtype="f16")
    with np.load("back.npz") as restored:
        assert restored.files == ["matrix", "mask"]
        np.testing.assert_array_equal(restored["matrix"], matrix.astype(np.float16))
        assert restored["matrix"].itemsize == 2
        np.testing.assert_array_equal(restored["mask"], np.arange(3), strict=True)
