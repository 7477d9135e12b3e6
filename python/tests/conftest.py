import socket

import numpy as np
import pytest
from server import Server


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
def server(monkeypatch, tmp_path):
    """A server on loopback. Looking up or connecting to anything else fails the test."""
    from huggingface_hub import constants

    connect, look_up, strays = socket.socket.connect, socket.getaddrinfo, []

    def check(address):
        if tuple(address[:2]) != server.server_address:
            strays.append(address)
            raise PermissionError(f"{address} is not the test's server")

    with Server() as server:
        monkeypatch.setattr(socket.socket, "connect", lambda s, to: check(to) or connect(s, to))
        monkeypatch.setattr(socket, "getaddrinfo", lambda *a, **k: check(a) or look_up(*a, **k))
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            monkeypatch.setenv(name, str(tmp_path / "none"))
        yield server
        server.shutdown()
    assert not strays
