"""A provider on loopback whose every answer comes from a function of the test's."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        with contextlib.suppress(ValueError):
            body = json.loads(body)
        self.server.seen.append((self.command, self.path, body))
        answer = self.server.answer(self.command, self.path, body)
        is_stream = isinstance(answer, list)
        text = "".join(f"data: {json.dumps(event)}\n\n" for event in answer) if is_stream else json.dumps(answer)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if is_stream else "application/json")
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    do_POST = do_DELETE = do_GET

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def provider(monkeypatch, answer):
    """Point the SDKs at `answer(method, path, body)`, whose lists are streams. The server's `seen` has each request."""
    with ThreadingTCPServer(("127.0.0.1", 0), _Handler) as server:
        server.answer, server.seen, server.url = answer, [], f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "dummy")
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
        try:
            yield server
        finally:
            server.shutdown()


def response(text="ok", **more):
    """A body of the Responses API."""
    said = {"type": "message", "id": "msg", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    return {"id": "resp_1", "object": "response", "status": "completed", "output": [said], "usage": usage, **more}
