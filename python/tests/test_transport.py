"""What a real daemon does not do on request: scripted replies from a server of the test's own."""

import time
from collections.abc import Iterator
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

import batchd

NO_MODELS = b'HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n{"data": []}'
CUT_SHORT = b'HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n3\r\n{"d\r\n'


def busy(status: int, retry_after: str) -> bytes:
    return f'HTTP/1.0 {status} No\r\nRetry-After: {retry_after}\r\n\r\n{{"error": {{"message": "later"}}}}'.encode()


class Scripted(HTTPServer):
    replies: list[bytes]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}"


@pytest.fixture
def server() -> Iterator[Scripted]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.wfile.write(server.replies.pop(0))

    with Scripted(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def pauses(monkeypatch: pytest.MonkeyPatch) -> list[float]:
    """Time passes only in sleeps, which return at once."""
    slept: list[float] = []
    monkeypatch.setattr("time.sleep", slept.append)
    monkeypatch.setattr("time.monotonic", lambda: sum(slept))
    return slept


def test_retry_after_is_honoured(server: Scripted, pauses: list[float]) -> None:
    in_a_day = formatdate(time.time() + 86400, usegmt=True)
    server.replies = [busy(429, "7"), busy(503, in_a_day), busy(503, "soon"), CUT_SHORT, NO_MODELS]
    assert batchd.Client(server.url, patience=1e6).models() == []
    assert pauses == [pytest.approx(7.05, abs=0.05), pytest.approx(86400, rel=0.01), *[pytest.approx(0.25, abs=0.2)] * 2]


def test_patience_ends(server: Scripted, pauses: list[float]) -> None:
    client = batchd.Client(server.url, patience=10)
    server.replies = [busy(429, "3")] * 4 + [busy(503, "3600")] + [b""] * 100
    with pytest.raises(batchd.Busy, match="later"):
        client.models()
    assert len(pauses) == 3
    with pytest.raises(batchd.Busy):
        client.models()
    assert len(pauses) == 3
    with pytest.raises(batchd.Unreachable, match="gone away"):
        client.models()
    assert sum(pauses[3:]) == pytest.approx(10)


@pytest.mark.parametrize("head", ["200 OK\r\nContent-Type: text/html", "302 Found\r\nLocation: /elsewhere", "500 Oops"])
def test_another_kind_of_server(server: Scripted, head: str) -> None:
    server.replies = [f"HTTP/1.0 {head}\r\n\r\n<html>".encode(), NO_MODELS]
    with pytest.raises(batchd.DaemonError, match="not as batchd does"):
        batchd.Client(server.url).models()
    assert server.replies == [NO_MODELS]


def test_silence() -> None:
    with Scripted(("127.0.0.1", 0), BaseHTTPRequestHandler) as deaf, pytest.raises(batchd.Timeout, match="silent for 0.05 s"):
        batchd.Client(deaf.url, timeout=0.05).models()


@pytest.mark.parametrize(("url", "token"), [("ftp://a", ""), ("http://me:secret@a", ""), ("http://a", "secret\nHeader: b")])
def test_bad_settings_are_refused_without_quoting_them(url: str, token: str) -> None:
    with pytest.raises(ValueError) as caught:
        batchd.Client(url, token)
    assert "secret" not in str(caught.value)
