"""The guard that keeps the tests on loopback. Other hosts are only ever named to its function."""

import os
import subprocess
import sys
import urllib.request

import pytest
from guard import loopback
from server import Server


@pytest.fixture
def refused(monkeypatch):
    """Refusals that the test expects."""
    with monkeypatch.context() as patch:
        patch.setattr(loopback, "refused", [])
        yield loopback.refused


@pytest.mark.parametrize("host", ["host.invalid", b"host.invalid", "192.0.2.1", "2001:db8::1"])
def test_other_hosts_are_refused(refused, host):
    with pytest.raises(PermissionError):
        loopback.check("socket.getaddrinfo", (host, 443, 0, 0, 0))
    with pytest.raises(PermissionError):
        loopback.check("socket.connect", (None, (host, 443)))
    assert len(refused) == 2


def test_loopback_is_allowed():
    assert all(loopback.is_allowed(host, 80) for host in ("localhost", "127.0.0.1", "::1"))


def test_a_download_may_reach_other_hosts_but_no_link_local_one(monkeypatch):
    monkeypatch.setenv(loopback.DOWNLOADS, "1")
    assert loopback.is_allowed("host.invalid") and loopback.is_allowed("192.0.2.1", 443)
    assert not loopback.is_allowed("169.254.0.1", 80)


def test_a_test_with_a_server_cannot_reach_a_second_one(server, refused):
    with Server() as other:
        other.files["a"] = server.files["a"] = b"a"
        assert urllib.request.urlopen(f"{server.url}/a").read() == b"a"
        with pytest.raises(OSError, match="guard refuses"):
            urllib.request.urlopen(f"{other.url}/a")
        other.shutdown()
    assert refused and not other.requests


def test_the_hubs_client_names_only_the_server(server):
    import huggingface_hub as hub

    for endpoint in (None, server.url):
        assert hub.hf_hub_url("owner/repo", "a", endpoint=endpoint).startswith(server.url)
    assert "authorization" not in hub.utils.build_hf_headers()


def test_a_child_process_is_guarded_and_offline():
    # This raises the event that a connection would, with no socket behind it.
    script = "import sys; sys.audit('socket.connect', None, ('192.0.2.1', 80))"
    child = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert b"guard refuses" in child.stderr
    assert (os.environ["HF_HUB_OFFLINE"], os.environ["AWS_EC2_METADATA_DISABLED"]) == ("1", "true")
