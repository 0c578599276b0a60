"""A conversation as a provider's API takes it: a request's body, or only its list of messages.

The format `messages` reads any dialect that has no importer of its own.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from tracestore import dialects
from tracestore.dialects import Dialect, Turn
from tracestore.dialects.neutral import dig, objects, typed_content
from tracestore.errors import InputError
from tracestore.events import Message, RunEnded, RunStarted
from tracestore.importers.fields import rest, string_at
from tracestore.importers.protocol import Imported, Importer
from tracestore.importers.stream import plain
from tracestore.importers.trace_file import TraceFile
from tracestore.importers.transcript import Transcript
from tracestore.values import Plain

_DIALECTS = [dialect for dialect in dialects.ALL if dialect.name not in ("chat", "responses", "anthropic")]
_MODEL_FIELDS = ("model", "modelId")
_LOOK_MESSAGES_MAX = 50


def run(
    record: Plain, dialect: Dialect, setting_names: Iterable[str], as_sent: Callable[[Plain, int], Plain]
) -> Imported:
    """One conversation, which may have the `response` to it as well.

    `as_sent` takes a message and its place, checks it, and gives what a request would hold of it.
    """
    if not isinstance(messages := dig(record, dialect.conversation), list) or not messages:
        raise InputError(f"the record has no {dialect.conversation}")
    read = [dialect.conversation]
    if dig(record, "response", "role") == "assistant":
        messages, read = [*messages, record["response"]], [*read, "response"]
    settings = {key: record[key] for key in setting_names if key in record}
    transcript = Transcript(settings, dialect=dialect)
    if system := record.get(dialect.instructions and dialect.spelling(record, dialect.instructions)):
        text, other = dialect.split(system)
        said = system if dialect.content else typed_content([Turn("system", text, [], other)])
        transcript.events.append(Message(role="system", content=said))
    for position, message in enumerate(messages):
        sent = as_sent(message, position)
        if "assistant" in (sent.get("role"), dialect.turns(sent)[-1].role):
            names = (string_at(holder, field) for holder in (message, record) for field in _MODEL_FIELDS)
            transcript.model = next(filter(None, names), None)
            transcript.replied(sent, response=message, **dialect.usage(message)._asdict())
            read += settings
        else:
            transcript.shown(sent, extra=rest(message, *sent))
    return Imported(record, [RunStarted(origin="imported", extra=rest(record, *read)), *transcript.events, RunEnded()])


def _is_list(file: TraceFile) -> bool:
    return file.is_array and not file.keys.isdisjoint(("role", "parts"))


def _dialect_of(file: TraceFile) -> Dialect | None:
    messages: list[Plain] = []
    if _is_list(file):
        with contextlib.suppress(InputError):  # Reading the file will meet the same error.
            messages.extend(islice(file.json().records(), _LOOK_MESSAGES_MAX))
    for dialect in _DIALECTS:
        listed = objects(messages or file.first.get(dialect.conversation))
        if listed and dialect.recognises({dialect.conversation: listed}, {}):
            return dialect
    return None


def _read(file: TraceFile) -> Iterator[Imported]:
    if (dialect := _dialect_of(file)) is None:
        raise file.problem or InputError("it does not start with a conversation of Gemini, Bedrock Converse or Ollama")

    def checked(message: Plain, position: int) -> Plain:
        # In another provider's form, a message's calls and results would be lost without a word.
        if not isinstance(message, dict) or not dialect.is_message(message):
            raise InputError(f"message {position + 1} has a role or a content that {dialect.name} does not have")
        return message

    fields = [dialect.instructions, *dialect.offering.fields, *(path[0] for path in dialect.sampling.values())]
    names = [*_MODEL_FIELDS, *filter(None, fields), *dialect.aliases.values()]
    records = map(plain, file.json().records())
    for record in [{dialect.conversation: list(records)}] if _is_list(file) else records:
        yield run(record, dialect, names, checked)


IMPORTER = Importer("messages", lambda file: _dialect_of(file) is not None, _read)
