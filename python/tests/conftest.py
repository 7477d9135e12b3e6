import os
import sys

import numpy as np
import pytest
from guard import loopback
from server import Server

PROXY_EXCEPTIONS = {name: os.environ.get(name, "") for name in ("no_proxy", "NO_PROXY")}
loopback.install()
assert "huggingface_hub.constants" not in sys.modules, "the Hub's client was set up unguarded"


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "downloads: fetches a public model by name, with no token, from the real Hub"
    )


@pytest.fixture(autouse=True)
def only_loopback(request, monkeypatch):
    """Fails a test that tried to reach another host, even if the refusal was caught."""
    if request.node.get_closest_marker("downloads"):
        assert "server" not in request.fixturenames, "a mock's requests must stay guarded"
        opened = {loopback.DOWNLOADS: "1", "HF_HUB_OFFLINE": "0", **PROXY_EXCEPTIONS}
        for name, value in opened.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    yield
    refused, loopback.refused[:] = list(loopback.refused), []
    assert not refused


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


@pytest.fixture
def server(monkeypatch):
    """A server on loopback that stands for the Hub. Connecting to any other fails the test."""
    from huggingface_hub import constants

    with Server() as server:
        monkeypatch.setattr(loopback, "ports", {server.server_port})
        # The client builds a file's URL from the template, and then puts `endpoint=` in the place
        # of ENDPOINT. If only ENDPOINT is changed, it finds none there and asks the real Hub.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield server
        server.shutdown()
