import numpy as np
import pytest


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def weights():
    """Makes a float32 array that looks like a layer's weights."""
    rng = np.random.default_rng(7)
    return lambda *shape: rng.laplace(0, 0.02, shape).astype(np.float32)


@pytest.fixture
def sqnr():
    def measure(original, restored):
        a, b = (np.asarray(x, np.float64) for x in (original, restored))
        assert a.shape == b.shape
        return 10 * np.log10(np.sum(a**2) / np.sum((a - b) ** 2))

    return measure
