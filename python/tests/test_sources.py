"""Archives in file objects, at URLs and on the Hub."""

import gzip
import io
import os
import signal
import threading
import time
from pathlib import Path

import dusq
import numpy as np
import pytest


def make(seed):
    rng = np.random.default_rng(seed)
    tensors = {f"{n}.weight": rng.laplace(0, 0.02, (1024, 1024)).astype("f4") for n in range(8)}
    return dusq.save(tensors | {"bias": np.arange(9.0)}, {"a": "b"})


@pytest.fixture(scope="module")
def archive():
    return make(0)


@pytest.fixture
def url(server, archive):
    server.files["m.dusq"] = archive
    return f"{server.url}/m.dusq"


@pytest.fixture
def hub(server, url):
    server.token = "dummy"
    return {"endpoint": server.url, "token": "dummy", "cache_dir": "cache"}


def assert_is(found, archive):
    np.testing.assert_equal(found, dusq.load(archive))


class Trickle(io.BytesIO):
    def read(self, size=-1):
        return super().read(min(size, 50_000))


class Pipe(io.BytesIO):
    def seekable(self):
        return False


@pytest.mark.parametrize("kind", [io.BytesIO, Trickle, Pipe])
def test_a_file_object_is_read_from_its_position(archive, kind):
    file = kind(b"header" + archive)
    file.read(6)
    assert_is(dusq.load_file(file), archive)


def test_the_same_file_object_can_be_read_again(archive):
    file = io.BytesIO(archive)
    for _ in range(2):
        assert_is(dusq.load_file(file), archive)


def test_files_that_python_opens_are_read(archive):
    Path("m.dusq").write_bytes(archive)
    Path("m.gz").write_bytes(gzip.compress(archive, 0))
    with open("m.dusq", "rb") as plain, gzip.open("m.gz") as packed:
        for source in (plain, packed, Path("m.dusq").absolute().as_uri()):
            assert_is(dusq.load_file(source), archive)
    with open("m.dusq") as text, pytest.raises(TypeError, match="rb"):
        dusq.load_file(text)


def test_a_file_objects_own_exception_is_raised(archive):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if size > 100_000:
                raise ZeroDivisionError
            return super().read(size)

    with pytest.raises(ZeroDivisionError):
        dusq.load_file(Failing(archive))


@pytest.mark.parametrize("scheme", ["http", "s3", "hf"])
def test_one_tensor_takes_six_requests_and_little_more_than_its_bytes(server, url, archive, scheme):
    keys = {"key": "dummy", "secret": "dummy", "client_kwargs": {"region_name": "us-east-1"}}
    source, options = {
        "http": (url, {}),
        "s3": ("s3://bucket/m.dusq", {"endpoint_url": server.url, **keys}),
        "hf": ("hf://owner/repo/m.dusq", {"endpoint": server.url, "token": "dummy"}),
    }[scheme]
    with dusq.safe_open(source, storage_options=options) as f:
        np.testing.assert_equal(f.get_tensor("3.weight"), dusq.load(archive)["3.weight"])
        assert len(server.requests) <= 6, server.requests
        assert sum(server.sent) < len(archive) / 8 * 1.05
        server.sent.clear()
        assert f.get_slice("5.weight")[300:310].shape == (10, 1024)
        assert sum(server.sent) < len(archive) / 30
        assert f.metadata() == {"a": "b"}


def test_a_model_comes_once_in_parallel_ranges_from_a_slow_server(server, url, archive):
    together = threading.Barrier(4, timeout=60)

    def wait_for_others(number, body):
        if 2 < number <= 6:
            together.wait()
        return len(body)

    server.before_reply = wait_for_others
    assert_is(dusq.load_file(url), archive)
    assert not together.broken
    assert len(server.sent) <= 12
    assert sum(server.sent) < len(archive) * 1.01


def test_a_tensor_whose_decoder_is_displaced_midway_needs_no_further_request(server, weights):
    small = {f"small.{n}": weights(128, 128) for n in range(64)}
    server.files["m.dusq"] = dusq.save({"large": weights(4096, 1024)} | small)
    with dusq.safe_open(f"{server.url}/m.dusq") as f:
        _ahead = f._open().prefetch([entry[:2] for entry in f._entries.values()])
        f.get_slice("large")[:3072]
        for name in small:
            f.get_tensor(name)
        server.requests.clear()
        f.get_slice("large")[3072:]
        assert not server.requests


@pytest.mark.parametrize("fault", ["ignores_range", "hides_size"])
def test_a_plain_server_sends_the_file_once(server, url, archive, fault):
    server.ignores_range = True
    setattr(server, fault, True)
    assert_is(dusq.load_file(url), archive)
    # Where HEAD gives no size, fsspec begins a GET to look for one.
    assert len(server.sent) == 1 + server.hides_size


def test_a_cached_url_is_fetched_once(server, url, archive):
    options = {"simplecache": {"cache_storage": "cache"}}
    for _ in range(2):
        server.requests.clear()
        assert_is(dusq.load_file(f"simplecache::{url}", storage_options=options), archive)
    assert not server.requests


def test_a_reply_that_is_cut_short_is_asked_for_again(server, url, archive):
    server.before_reply = lambda number, body: len(body) // (2 if number in (1, 5) else 1)
    assert_is(dusq.load_file(url), archive)


def test_replies_that_are_always_cut_short_are_an_error(server, url):
    server.before_reply = lambda _, body: min(len(body), 100_000)
    with pytest.raises(OSError, match="cannot read .*/m.dusq'") as raised:
        dusq.load_file(url + "?signature=secret")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("size", [None, 1_000_000])
def test_a_file_that_is_replaced_midway_is_an_error(server, url, size):
    with dusq.safe_open(url) as f:
        f.get_tensor("0.weight")
        server.files["m.dusq"] = make(1)[:size]
        with pytest.raises(OSError, match="was replaced"):
            f.get_tensors()


def test_a_damaged_file_is_called_so(server, url, archive):
    server.files["m.dusq"] = archive[:9000] + bytes(100) + archive[9100:]
    with pytest.raises(dusq.ArchiveError, match="checksum"):
        dusq.load_file(url)


def test_a_refusal_is_named(server, url):
    with pytest.raises(FileNotFoundError, match="absent.*404"):
        dusq.load_file(f"{server.url}/absent.dusq")
    server.token = "dummy"
    with pytest.raises(OSError, match="401"):
        dusq.load_file(url)
    assert dusq.safe_open(url, storage_options={"headers": {"Authorization": "Bearer dummy"}})


def test_ctrl_c_does_not_wait_for_a_silent_server(server, url, archive):
    answer, late = threading.Event(), []

    def stall(number, body):
        if number == 4:
            os.kill(os.getpid(), signal.SIGINT)
        if number > 2 and not answer.wait(30):
            late.append(number)
        return len(body)

    server.before_reply = stall
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with dusq.safe_open(url) as f:
        with pytest.raises(KeyboardInterrupt):
            f.get_tensors()
            time.sleep(1)
        assert not late
        answer.set()
        assert_is(f.get_tensors(), archive)


def test_an_array_is_decoded_from_anywhere(server):
    server.files["a.dusq"] = data = dusq.encode(np.arange(5))
    for source in (f"{server.url}/a.dusq", io.BytesIO(data)):
        np.testing.assert_equal(dusq.decode(source), np.arange(5))


@pytest.mark.parametrize("name", ["owner/repo", "owner/repo/m.dusq"])
def test_a_hub_name_is_downloaded_once_into_the_cache(server, hub, archive, name):
    for _ in range(2):
        assert_is(dusq.load_file(name, storage_options=hub), archive)
    assert server.sent.count(len(archive)) == 1
    server.requests.clear()
    assert_is(dusq.load_file(name, storage_options=hub | {"local_files_only": True}), archive)
    assert not server.requests


def test_a_hub_name_that_finds_no_one_archive_says_why(server, hub, archive):
    with pytest.raises(FileNotFoundError, match="401"):
        dusq.load_file("owner/repo", storage_options=hub | {"token": False})
    server.files["other.dusq"] = archive
    with pytest.raises(FileNotFoundError, match="several.*other.dusq"):
        dusq.load_file("owner/repo", storage_options=hub)


def test_a_slip_in_a_path_is_not_looked_for_on_the_hub(server, hub):
    os.mkdir("owner")
    for name in ("owner/repo", "models/m.dusq", "./other/repo", Path("other/repo")):
        with pytest.raises(FileNotFoundError):
            dusq.load_file(name, storage_options=hub)
    assert not server.requests


def test_an_archive_is_restored_from_anywhere(server, url, hub, archive):
    Path("m.dusq").write_bytes(archive)
    expected = dusq.decompress("m.dusq").read_bytes()
    headers = {"headers": {"Authorization": "Bearer dummy"}}
    for source, options in [(url, headers), ("owner/repo", hub), (io.BytesIO(archive), None)]:
        found = dusq.decompress(source, "m.safetensors", storage_options=options, force=True)
        assert found.read_bytes() == expected
        with pytest.raises(dusq.OptionError, match="`dst` is needed"):
            dusq.decompress(source, storage_options=options)
