"""An HTTP server that frames, breaks and delays its replies in every way that a client must meet."""

import contextlib
import gzip
import re
import socket
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

ASKED = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
CHAT = "/v1/chat/completions"
WHOLE = b'{"choices":[{"message":{"role":"assistant","content":"hello"}}],"usage":{"prompt_tokens":3}}'
EVENTS = [b'data: {"choices":[{"index":0,"delta":{"content":"%s"}}]}\n\n' % word for word in (b"one ", b"two ")]
EVENTS += [b'data: {"choices":[{"index":0,"finish_reason":"stop"}]}\n\n', b"data: [DONE]\n\n"]
UNEVEN = [EVENTS[0], EVENTS[1].replace(b"two ", b"two " * 100_000), *EVENTS[2:]]
LATE_S = 0.3


class Handler(BaseHTTPRequestHandler):
    """Behaves as the first part of the path says."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def setup(self):
        super().setup()
        self.server.connections += 1

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        while self.headers.get("transfer-encoding") and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:-2]
        if self.headers.get("transfer-encoding"):
            self.rfile.readline()
        self.server.seen.append((self.path, self.headers, body))
        with contextlib.suppress(OSError):
            getattr(self, urlsplit(self.path).path.split("/")[1])()

    def answer(self, body, status=200, length=None, **headers):
        self.send_response(status)
        for name, value in {
            "content_type": "application/json",
            "content_length": length or len(body),
            **headers,
        }.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def chunks(self, pieces, kind="text/event-stream"):
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    def hang(self):
        self.close_connection = True
        self.rfile.read(1)

    def hangup(self):
        self.close_connection = True

    def whole(self):
        self.answer(WHOLE)

    def gzipped(self):
        self.answer(gzip.compress(WHOLE), content_encoding="gzip")

    def chunked(self):
        self.chunks([WHOLE[:9], WHOLE[9:], b""], "application/json")

    def denied(self):
        self.answer(b'{"error":{"message":"no"}}', 401)

    def echo(self):
        self.answer(b'{"error":{"message":"%s"}}' % self.headers["x-api-key"].encode(), 401)

    def moved(self):
        self.answer(b"", 307, location=self.path.replace("moved", "whole"))

    def short(self):
        self.answer(WHOLE[:20], length=len(WHOLE))
        self.hangup()

    def stream(self):
        self.chunks([*EVENTS, b""])

    def sized(self):
        self.answer(b"".join(EVENTS), content_type="text/event-stream")

    def dropped(self):
        self.chunks(EVENTS[:1])
        self.hangup()

    def endless(self):
        self.chunks(EVENTS[:1])
        self.hang()

    def late(self):
        time.sleep(LATE_S)
        self.whole()

    def stalled(self):
        self.chunks(EVENTS[:1])
        time.sleep(LATE_S)
        self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(rest := b"".join(EVENTS[1:])), rest))

    def uneven(self):
        self.chunks([*UNEVEN, b""])

    def unlabelled(self):
        self.chunks([b'{"n":1}\n'], "application/json")
        self.hang()


@contextlib.contextmanager
def serving(certificate=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.connections, server.url = [], 0, f"http://127.0.0.1:{server.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"http://127.0.0.1:{listener.getsockname()[1]}"


def is_signed(path, headers, body, *keys):
    """Whether botocore gives a request that the server has seen the signature that it came with."""
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    names, signature = re.search(r"SignedHeaders=(.*), Signature=(.*)", headers["authorization"]).groups()
    request = AWSRequest(
        "POST", f"http://{headers['host']}{path}", {name: headers[name] for name in names.split(";")}, body
    )
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials(*keys), "bedrock", "us-east-1")
    return signature == signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
