"""What `tracestore.middleware` logs of a request, and that the app and its client notice nothing."""

import asyncio
import gzip
import io
import json
import queue
import re
import threading
import time
import uuid
from datetime import datetime
from urllib.parse import quote
from wsgiref.util import setup_testing_defaults

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tracestore
from support import stored_text
from tracestore import ReplayError, engine
from tracestore.engine.running.servers import messages
from tracestore.events import Request, Response


@tracestore.tool
def note(what):
    return what


def call_wsgi(app, body=b"", **variables):
    environ = {"wsgi.input": io.BytesIO(body), "REQUEST_METHOD": "POST", **variables}
    setup_testing_defaults(environ)
    return app(environ, lambda status, headers: None)


def ended(store, count):
    deadline = time.monotonic() + 5
    while sum(trace.end is not None for trace in store.traces(store.select())) < count and time.monotonic() < deadline:
        time.sleep(0.02)
    return list(store.traces(store.select()))


@pytest.mark.parametrize("redact", [True, False])
def test_credentials_are_never_logged_and_a_request_with_no_call_is_not_logged_at_all(redact):
    def app(environ, start_response):
        start_response("200 OK", [("Set-Cookie", "sid=hush1"), ("Location", "/next?access_token=hush2")])
        environ["wsgi.input"].read()
        return [note("x").encode()] if environ["PATH_INFO"] == "/ask" else []

    with tracestore.open(redact=redact) as store:
        wrapped = tracestore.middleware(app, store=store)
        assert call_wsgi(wrapped, PATH_INFO="/health") == []
        assert not list(store.path.glob("segments/*"))
        call_wsgi(
            wrapped,
            b"user=ann&password=hush3",
            PATH_INFO="/ask",
            QUERY_STRING="max_tokens=5&key=hush4&accessToken=hush5&X-Amz-Signature=hush6&author=bo",
            CONTENT_TYPE="application/x-www-form-urlencoded",
            HTTP_AUTHORIZATION="Basic hush7",
            HTTP_COOKIE="a=hush8; hush9",
            HTTP_X_API_KEY="hush10",
            HTTP_X_HUB_SIGNATURE_256="hush11",
            HTTP_REFERER="http://here/?token=hush12",
        )
        [request] = store.trace("last").of_type(Request)
    assert "hush" not in stored_text(store)
    assert request.query.startswith("max_tokens=5&") and request.query.endswith("&author=bo")
    assert request.body.startswith("user=ann&")


def test_a_multipart_form_loses_only_its_credentials(store):
    def app(environ, start_response):
        start_response("200 OK", [])
        return [note(str(len(environ["wsgi.input"].read()))).encode()]

    form = httpx.Request("POST", "http://a", data={"password": "hush", "q": "Oslo"}, files={"photo": b"\xff\r\n\r\n"})
    call_wsgi(tracestore.middleware(app, store=store), form.read(), CONTENT_TYPE=form.headers["content-type"])
    sent = messages.to_send(store.trace("last").of_type(Request)[0])[1]
    assert re.sub(rb"\[redacted:.*?\]", b"hush", sent) == form.read() != sent


@settings(max_examples=50)
@given(st.binary(min_size=1), st.sampled_from(["token", "api_key", "apiKey", "client-secret"]))
def test_whatever_a_credential_holds_only_a_placeholder_is_left_of_it(secret, name):
    scrub = messages.Scrubber(None).query
    scrubbed = scrub(f"a=1&{name}={quote(secret, safe='')}&b=2")
    assert messages.PLACEHOLDER.sub("?", scrubbed) == f"a=1&{name}=?&b=2"
    assert scrub(scrubbed) == scrubbed


def test_no_body_that_a_client_sends_disturbs_the_app(store):
    def app(environ, start_response):
        start_response("200 OK", [("content-type", "application/json")])
        body = environ["wsgi.input"].read()
        note("x")
        return [body]

    bodies = [
        b'{"$py": "bytes", "base64": 7, "token": 1}',
        b"[" * 5000 + b"]" * 5000,
        b'"\\ud800"',
        b"\xff",
        b"9" * 5000,
    ]
    bodies += [b"[" * 300 + b"]" * 300, b'{"password": "hush-hush", "n": 1e999}', b'{"password": "hush-hush"}']
    for body in bodies:
        assert call_wsgi(tracestore.middleware(app, store=store), body) == [body]
    runs = ended(store, len(bodies))
    assert [(run.end.reason, run.gaps) for run in runs] == [("completed", [])] * len(bodies)
    assert "hush" not in str(runs[-1].events)


def test_a_wsgi_stream_passes_piece_by_piece_and_is_logged_up_to_the_limit(store, monkeypatch):
    monkeypatch.setattr(messages, "BODY_BYTES_MAX", 4)
    made = []

    def app(environ, start_response):
        start_response("200 OK", [])
        for line in environ["wsgi.input"]:
            made.append(note(line))
            yield line

    wrapped = tracestore.middleware(app, store=store)
    for body in (b"ab\ncd\nef\n", b"ab\ncd\neF\n"):
        made.clear()
        pieces = call_wsgi(wrapped, body)
        assert [(piece, len(made)) for piece in pieces] == list(zip(body.splitlines(True), [1, 2, 3], strict=True))
        note("outside")
        pieces.close()
    first, second = ended(store, 2)
    request = first.of_type(Request)[-1]
    assert (request.body, request.truncated, first.of_type(Response)[0].size) == ("ab\nc", True, 9)
    assert len(first.tool_calls) == 3
    assert first.output["start"] == second.output["start"] and first.output != second.output


def test_a_request_replays_in_a_block_that_sends_it_again(store):
    said = iter(["first", "second"])
    ask = tracestore.tool(lambda: next(said), name="ask")

    def app(environ, start_response):
        start_response("200 OK", [])
        return [ask().encode()]

    wrapped = tracestore.middleware(app, store=store)
    call_wsgi(wrapped)
    with engine.replay(store, "last"):
        assert call_wsgi(wrapped) == [b"first"]


@pytest.mark.slow
def test_work_that_outlives_its_response_is_still_its_requests(store):
    answered, tasks = threading.Event(), []

    async def later(path):
        await asyncio.to_thread(answered.wait)
        note(path)

    async def app(scope, receive, send):
        if scope["path"] == "/thread":
            threading.Thread(target=lambda: answered.wait() and note("/thread")).start()
        else:
            tasks.append(asyncio.create_task(later(scope["path"])))
        headers = [(b"content-encoding", b"gzip"), (b"content-type", b"application/json")]
        await send(
            {"type": "http.response.start", "status": 503 if "bad" in scope["path"] else 202, "headers": headers}
        )
        await send({"type": "http.response.body", "body": gzip.compress(b'{"queued": true}')})

    async def main():
        transport = httpx.ASGITransport(tracestore.middleware(app, store=store))
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:
            for path in ("/task", "/thread", "/bad"):
                assert (await client.get(path)).json() == {"queued": True}
        answered.set()
        await asyncio.gather(*tasks)

    asyncio.run(main())
    found = {
        run.task: ([call.result for call in run.tool_calls], run.output, run.end.reason) for run in ended(store, 3)
    }
    assert found == {
        "GET /task": (["/task"], {"queued": True}, "completed"),
        "GET /thread": (["/thread"], {"queued": True}, "completed"),
        "GET /bad": (["/bad"], None, "error"),
    }


def calls_by_request(store, count):
    return {run.task: [call.result for call in run.tool_calls] for run in ended(store, count)}


def test_a_worker_that_one_request_started_does_not_put_anothers_calls_in_its_run(store):
    jobs, pool = queue.Queue(), queue.Queue()
    pool.put("a connection")

    def work():
        for path, done in iter(jobs.get, None):
            note(f"job {path}"), done.set()

    def app(environ, start_response):
        if (path := environ["PATH_INFO"]) == "/a":
            threading.Thread(target=work).start()
        jobs.put((path, done := threading.Event())), done.wait()
        for _ in range(2):
            taken = pool.get()
            note(path), pool.put(taken)
        start_response("200 OK", [])
        return []

    wrapped = tracestore.middleware(app, store=store)
    call_wsgi(wrapped, PATH_INFO="/a"), call_wsgi(wrapped, PATH_INFO="/b"), jobs.put(None)
    assert calls_by_request(store, 2) == {"POST /a": ["job /a", "/a", "/a"], "POST /b": ["/b", "/b"]}


def test_a_task_that_one_request_started_works_for_the_request_whose_job_it_takes(store):
    async def work():
        while job := await jobs.get():
            job[1].set_result(note(job[0])), jobs.task_done()

    async def app(scope, receive, send):
        workers.extend([] if workers else [asyncio.create_task(work())])
        jobs.put_nowait((scope["path"], done := asyncio.Future()))
        await done
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body"})

    async def main():
        transport = httpx.ASGITransport(tracestore.middleware(app, store=store))
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:
            await asyncio.gather(client.get("/a"), client.get("/b"))

    jobs, workers = asyncio.Queue(), []
    asyncio.run(main())
    assert calls_by_request(store, 2) == {"GET /a": ["/a"], "GET /b": ["/b"]}


@pytest.mark.parametrize("kind", ["application/json", "text/event-stream"])
def test_a_responses_fresh_ids_and_times_are_no_divergence_and_all_else_is(store, kind):
    find = tracestore.tool(lambda: str(uuid.uuid4()), name="find")

    def app(environ, start_response):
        own, now = uuid.uuid4(), time.time()
        fields = {"order": find(), "id": str(own), "again": str(own), "hex": f"r-{uuid.uuid4().hex}", "created": now}
        fields |= {"at": datetime.now().isoformat(), "latency_ms": now % 1, "due": 1500000000, "duration": 3} | changed
        start_response("201 Created", [("content-type", kind), ("location", fields.pop("place", f"/jobs/{own}"))])
        return [json.dumps(fields).encode()]

    changed = {}
    call_wsgi(wrapped := tracestore.middleware(app, store=store))
    run_id = store.trace("last").id
    with engine.replay(store, run_id):
        call_wsgi(wrapped)
    other = str(uuid.uuid4())
    for field in {"order": other, "again": other, "due": 1500000001, "duration": 4, "place": "/away"}.items():
        changed = dict([field])
        with pytest.raises(ReplayError, match="differs"), engine.replay(store, run_id):
            call_wsgi(wrapped)
