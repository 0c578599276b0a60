"""A stream of Gemini's as one body. Each event is a response that holds the next parts of each candidate."""

import contextlib
import re
from typing import Any

from tracestore.dialects.deltas import Texts, in_order, position
from tracestore.dialects.neutral import Body, dig, object_at, objects

_GROWING = ("citationMetadata", "groundingMetadata", "logprobsResult", "urlContextMetadata")
"""A candidate's fields in whose lists each event has only what is new."""

_STEP = re.compile(r"""\.([^.\[]+)|\[(\d{1,9})]|\['([^']*)']|\["([^"]*)"]""")
_VALUES = ("stringValue", "numberValue", "boolValue")


def assemble(events: list[Body]) -> Body:
    response: Body = {}
    candidates: dict[int, Body] = {}
    texts = Texts()
    for event in events:
        usage = object_at(response, "usageMetadata") | object_at(event, "usageMetadata")
        response |= event | ({"usageMetadata": usage} if usage else {})
        for piece in objects(event.get("candidates")):
            whole = candidates.setdefault(position(piece.get("index")), {"content": {"role": "model", "parts": []}})
            for part in objects(dig(piece, "content", "parts")):
                _add_part(whole["content"]["parts"], part, texts)
            for key, value in piece.items():
                if key in _GROWING:
                    _grow(whole.setdefault(key, {}), object_at(value))
                elif key != "content":
                    whole[key] = value
    texts.finish()
    return {**response, "candidates": in_order(candidates)} if candidates else response


def _grow(whole: Body, more: Body) -> None:
    for key, value in more.items():
        if isinstance(value, list) and isinstance(whole.get(key), list):
            whole[key] += value
        else:
            whole[key] = list(value) if isinstance(value, list) else value


def _add_part(parts: list[Body], part: Body, texts: Texts) -> None:
    last, call = parts[-1] if parts else {}, object_at(part, "functionCall")
    if _goes_on(last, part):
        last |= {key: value for key, value in part.items() if key != "text"}
        texts.extend(last, "text", part["text"])
    elif "functionCall" in part and dig(last, "functionCall", "willContinue") and not call.get("name"):
        last |= {key: value for key, value in part.items() if key != "functionCall"}
        _add_to_call(last["functionCall"], call, texts)
    elif call.get("willContinue") or "partialArgs" in call:
        parts.append(part | {"functionCall": {"args": {}}})
        _add_to_call(parts[-1]["functionCall"], call, texts)
    else:
        parts.append(dict(part))


def _goes_on(earlier: Body, part: Body) -> bool:
    are_texts = isinstance(earlier.get("text"), str) and isinstance(part.get("text"), str)
    are_both_signed = "thoughtSignature" in earlier and "thoughtSignature" in part
    return are_texts and bool(earlier.get("thought")) == bool(part.get("thought")) and not are_both_signed


def _add_to_call(call: Body, more: Body, texts: Texts) -> None:
    """Vertex can stream a call's arguments, as values at JSON paths."""
    call.pop("willContinue", None)
    call |= {key: value for key, value in more.items() if value and key not in ("args", "partialArgs")}
    call["args"] |= object_at(more, "args")
    for argument in objects(more.get("partialArgs")):
        found = _STEP.findall(str(argument.get("jsonPath")))
        steps = [int(number) if number else name or single or double for name, number, single, double in found]
        value = next((argument[key] for key in _VALUES if key in argument), None)
        if steps and (value is not None or "nullValue" in argument):
            with contextlib.suppress(LookupError, TypeError, AttributeError):  # The path does not fit what came before.
                _put(call["args"], steps, value, texts)


def _put(holder: Any, steps: list[Any], value: Any, texts: Texts) -> None:
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        blank: Any = None if following is None else [] if isinstance(following, int) else {}
        if isinstance(holder, dict):
            holder.setdefault(step, blank)
        elif step == len(holder):
            holder.append(blank)
        if following is not None:
            holder = holder[step]
        elif isinstance(value, str):
            texts.extend(holder, step, value)
        else:
            holder[step] = value
