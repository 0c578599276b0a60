"""The one HTTP server, against clients on loopback."""

import contextlib
import http.client
import socket
import threading
from urllib.parse import urlsplit

import pytest

from tracestore import Reply
from tracestore.engine.support.http_guard import Pages, RequestGuard
from tracestore.engine.support.http_server import ServerOptions, serving
from tracestore.limits import EVENT_BYTES_MAX


def echo(exchange):
    if exchange.path == "/unread":
        return exchange.send(Reply(404))
    return exchange.send(Reply(200, [("x-method", exchange.method)], exchange.body or b"nothing"))


@contextlib.contextmanager
def client_of(answer, **options):
    with (
        serving(answer, 0, ServerOptions(**options)) as url,
        contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=20)) as client,
    ):
        client.connect()
        client.auto_open = False
        yield client


def ask(client, method="GET", path="/", body=None, **headers):
    client.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
    response = client.getresponse()
    return response.status, response.read()


def until_closed(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


def test_one_connection_carries_requests_of_every_framing():
    large = b"x" * 5_000_000
    with client_of(echo) as client:
        assert ask(client, "POST", body=large) == (200, large)
        assert ask(client, "POST", body=iter([b"in ", b"chunks"])) == (200, b"in chunks")
        assert ask(client, "HEAD") == (200, b"")
        assert ask(client, "POST", "/unread", large) == (404, b"")
        assert ask(client, upgrade="h2c", connection="Upgrade") == (200, b"nothing")
        assert ask(client) == (200, b"nothing")


@pytest.mark.parametrize(("method", "status"), [("GET", 200), ("HEAD", 200), ("GET", 204), ("GET", 304)])
def test_each_piece_is_handed_on_as_it_comes(method, status):
    has_body, arrived = (method, status) == ("GET", 200), threading.Event()

    def stream(exchange):
        exchange.start(status, [("content-length", "1"), ("x-kept", " é "), ("x-split", "a\r\nb: c"), ("x y", "z")])
        exchange.add(b"first")
        assert arrived.wait(20)
        exchange.add(b"")
        exchange.add(b"second")
        exchange.end()

    with client_of(stream) as client:
        for _ in range(2):
            client.request(method, "/")
            response = client.getresponse()
            assert response.read(5) == (b"first" if has_body else b"")
            arrived.set()
            assert response.read() == (b"second" if has_body else b"")
            assert [field for field in response.getheaders() if field[0] != "Transfer-Encoding"] == [("x-kept", "é")]


def test_a_client_that_waits_to_send_its_body_is_told_whether_to():
    head = b"POST / HTTP/1.1\r\nhost: localhost\r\nexpect: 100-continue\r\ncontent-length: %d\r\n\r\n"
    with client_of(echo) as client:
        client.sock.sendall(head % 4)
        assert client.sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sock.sendall(b"body" + head % (EVENT_BYTES_MAX + 1))
        client.sock.shutdown(socket.SHUT_WR)
        first, _, second = until_closed(client.sock).partition(b"\r\n\r\nbody")
    assert first.startswith(b"HTTP/1.1 200 OK") and second.startswith(b"HTTP/1.1 413") and b"close" in second


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"nonsense\r\n\r\n", 400),
        (b"POST / HTTP/1.1\r\nhost: localhost\r\ncontent-length: -1\r\n\r\n", 400),
        (b"POST / HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\nzz\r\n", 400),
        (b"POST / HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\nhalf", 503),
        (b"GET / HTTP/1.0\r\n\r\n", 200),
    ],
)
def test_a_request_that_cannot_be_followed_by_another_is_answered_and_closed(sent, status):
    with client_of(echo) as client:
        client.sock.sendall(sent)
        client.sock.shutdown(socket.SHUT_WR)
        answer = until_closed(client.sock).lower()
    assert answer.startswith(b"http/1.1 %d " % status) and b"connection: close" in answer


def test_a_request_that_cannot_be_read_is_told_why():
    with client_of(echo) as client:
        client.sock.sendall("GET /?q=é HTTP/1.1\r\nhost: localhost\r\n\r\n".encode())
        head, _, body = until_closed(client.sock).partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 400") and b"content-type: text/plain" in head
    assert body.startswith(b"the request cannot be read: illegal request line")


@pytest.mark.slow
def test_a_body_that_stalls_is_given_up():
    with (
        serving(echo, 0, ServerOptions(patience_s=1)) as url,
        socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=20) as connection,
    ):
        connection.sendall(b"POST / HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\nhalf")
        assert connection.recv(100).startswith(b"HTTP/1.1 503")


def test_after_an_upgrade_nothing_that_the_client_sent_is_lost():
    def upgrade(exchange):
        assert exchange.body == b""
        connection, early = exchange.switch_protocols([(b"upgrade", b"websocket")])
        connection.sendall(early)

    with client_of(upgrade) as client:
        client.sock.sendall(b"GET / HTTP/1.1\r\nhost: localhost\r\nupgrade: websocket\r\n\r\nframe")
        assert until_closed(client.sock) == b"HTTP/1.1 101 Switching Protocols\r\nupgrade: websocket\r\n\r\nframe"


@pytest.mark.parametrize(
    ("guard", "statuses"),
    [
        (RequestGuard(), [200, 200, 200, 403, 403, 403, 403]),
        (RequestGuard(Pages.OWN), [200, 200, 403, 403, 403, 403, 403]),
        (RequestGuard(Pages.NONE), [200, 403, 403, 403, 403, 403, 403]),
        (RequestGuard(Pages.NONE, any_host=True), [200, 403, 403, 403, 403, 200, 200]),
    ],
)
def test_the_guard(guard, statuses):
    with client_of(echo, guard=guard) as client:
        origins = [f"http://127.0.0.1:{client.port}", "http://localhost:1", "http://example.invalid", "null"]
        requests = [{}, *({"origin": origin} for origin in origins), {"host": "example.invalid"}, {"host": "[::1"}]
        assert [ask(client, "POST", body=b"x", **headers)[0] for headers in requests] == statuses
