"""A loopback server tells its own user from another."""

import os
import socket
import sys
from urllib.parse import urlsplit

import pytest

from tracestore import engine
from tracestore.engine.support.listener import listen
from tracestore.engine.support.peers import is_another_user

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux says who a client is")

TOKEN = "a-token-for-tests"


def test_a_client_that_has_closed_is_not_taken_for_root():
    with (
        listen() as listener,
        socket.create_connection(listener.getsockname()) as client,
        listener.accept()[0] as connection,
    ):
        assert not is_another_user(connection)
        client.close()
        assert is_another_user(connection)


@pytest.mark.parametrize(("token", "status"), [(None, b"403"), (TOKEN, b"200")])
def test_another_user_can_send_spans_only_with_a_token(store, token, status, monkeypatch):
    with engine.receive_spans(store, token=token) as receiver, socket.socket() as client:
        if os.geteuid() == 0:
            os.fchown(client.fileno(), 12345, -1)
        else:  # Only root can give a socket away, so it is the server that becomes someone else.
            monkeypatch.setattr(os, "geteuid", lambda: 12345)
            monkeypatch.delenv("SUDO_UID", raising=False)
        client.connect(("127.0.0.1", urlsplit(receiver.url).port))
        head = f"Host: localhost\r\nContent-Type: application/json\r\nAuthorization: Bearer {TOKEN}"
        client.sendall(f"POST /v1/traces HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert client.recv(100).split()[1] == status
