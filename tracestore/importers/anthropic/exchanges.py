"""A file of requests and their responses, or of responses alone, is one run. A response may be a stream."""

import contextlib
import hashlib
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from tracestore.dialects import error_text, sse
from tracestore.dialects.anthropic import DIALECT, ENDPOINTS, STREAM_EVENTS
from tracestore.dialects.neutral import count, dig
from tracestore.errors import InputError
from tracestore.events import Foreign, ModelReturned, Output, RunEnded, RunStarted
from tracestore.importers.fields import rest, string_at, text_at
from tracestore.importers.protocol import Imported
from tracestore.importers.trace_file import TraceFile
from tracestore.importers.transcript import Transcript
from tracestore.values import Plain, canonical, encode


class SavedCall(NamedTuple):
    """A model call as a file has it: a request, its response, or both."""

    request: Plain = None
    response: Plain = None
    status: int | None = None
    unfinished: str | None = None
    extra: Plain = None
    unread: tuple[Plain, ...] = ()
    """What has no meaning here: events of a stream, or a whole record that is no model call."""


def recognises(first: dict[str, Any]) -> bool:
    if first.get("type") == "message_start" or (first.get("type") == "message" and "stop_reason" in first):
        return True
    if not {"request", "response"} <= first.keys():
        return False
    url, response = dig(first, "request", "url"), _body(first["response"])
    if isinstance(url, str):
        return "/v1/messages" in url or (ENDPOINTS[-1].is_at(url) and not url.endswith("/messages"))
    is_reply = dig(response, "type") in ("message", "error") or dig(response, "stop_reason") is not None
    return is_reply or (isinstance(response, str) and "message_start" in response)


def _body(side: Plain) -> Plain:
    """The body of a request or a response. It may be beside its headers, and may be JSON in a string."""
    body = side.get("body", side.get("body_raw", side)) if isinstance(side, dict) else side
    if isinstance(body, str):
        with contextlib.suppress(ValueError):
            return encode(sse.read_json(body))
    return body


def of_record(record: Plain) -> SavedCall:
    if dig(record, "type") in ("message", "error"):
        return SavedCall(response=record)
    if not isinstance(record, dict) or "request" not in record:
        raise InputError("this is not an Anthropic request with its response")
    sides = {name: record.get(name) for name in ("request", "response")}
    request, response = map(_body, sides.values())
    url = string_at(sides["request"], "url")
    if not isinstance(dig(request, "messages"), list) or "/count_tokens" in (url or ""):
        return SavedCall(unread=(record,))
    wrappers = {
        name: rest(side, "body", "body_raw")
        for name, side in sides.items()
        if isinstance(side, dict) and ("body" in side or "body_raw" in side)
    }
    streams = list(of_events(_split([response]))) if isinstance(response, str) else []
    answer = streams[0] if len(streams) == 1 and streams[0].response else SavedCall(response=response)
    status = count(sides["response"], "status_code") or count(sides["response"], "status")
    return answer._replace(request=request, status=status, extra=rest(record | wrappers, *sides.keys() - wrappers))


def of_stream(file: TraceFile) -> Iterator[SavedCall]:
    return of_events(_split(file.text()))


def _split(pieces: Iterable[str]) -> Iterator[Plain]:
    splitter = sse.Splitter()
    for piece in pieces:
        yield from map(encode, splitter.add(piece.encode()))
    yield from map(encode, splitter.add(b"\n\n"))  # A saved stream often lacks its last blank line.


def of_events(events: Iterable[Plain]) -> Iterator[SavedCall]:
    data: list[Plain] = []
    unread: list[Plain] = []
    for event in events:
        kind = dig(event, "data", "type")
        if kind == "message_start" and data:
            yield _assembled(data, unread)
            data, unread = [], []
        if kind not in STREAM_EVENTS:
            is_comment = isinstance(event, str) and event.strip()[:1] in ("", ":")
            if not is_comment:
                unread.append(event)
        elif kind != "ping":
            data.append(event["data"])
    yield _assembled(data, unread)


def _assembled(data: list[Plain], unread: list[Plain]) -> SavedCall:
    # The pieces are not logged: a credential that is cut in two would get past redaction.
    unfinished = None if any(map(DIALECT.streaming.is_last, data)) else "cut"
    return SavedCall(
        response=DIALECT.streaming.assemble(data) if data else None, unfinished=unfinished, unread=(*unread,)
    )


def run(exchanges: Iterable[SavedCall], file: TraceFile) -> Imported:
    transcript, digests, identity, said = Transcript(dialect=DIALECT), [], None, ""
    for exchange in exchanges:
        digests.append(hashlib.sha256(canonical(exchange)).hexdigest())
        if exchange.request is not None or exchange.response is not None:
            said = _call(transcript, exchange) or said
            if identity is None and dig(exchange.response, "id"):  # A file that grows still begins with these.
                identity = list(digests)
        if exchange.unread:
            file.note("some of it is neither a model call nor an event of a stream, and is kept as `foreign` events")
            transcript.events += [Foreign(record=record) for record in exchange.unread]
    if not digests:
        raise InputError("the file holds no runs")
    if said:
        transcript.events.append(Output(value=said))
    return Imported(digests, [RunStarted(origin="imported"), *transcript.events, RunEnded()], identity=identity)


def _call(transcript: Transcript, exchange: SavedCall) -> str:
    """Add one model call to the transcript, and return what the model said."""
    request, response = exchange.request, exchange.response
    since_reply = takewhile(lambda message: dig(message, "role") != "assistant", reversed(DIALECT.items(request)))
    for message in reversed(list(since_reply)):
        transcript.take_results(DIALECT.content_at([message], 0))
    model = text_at(request, "model") or text_at(response, "model")
    call_id = transcript.asked(request, model=model, reconstructed=request is None, extra=exchange.extra)
    if response is None and exchange.status is None:
        return ""
    error = error_text(response) or (f"HTTP {exchange.status}" if (exchange.status or 0) >= 400 else None)
    outcome: dict[str, Any] = {"status": exchange.status, "unfinished": exchange.unfinished, "error": error}
    outcome |= DIALECT.usage(response)._asdict()
    transcript.events.append(ModelReturned(call_id=call_id, response=response, **outcome))
    if error:
        return ""
    reply = DIALECT.reply(response)
    transcript.claimed(reply.calls)
    return reply.text
