"""JSON as the format has it: UTF-8, with no byte order mark, repeated key, NaN, Infinity or endless number."""

import codecs
import json
from collections import Counter
from typing import Any

from tracestore.engine.bundles.fields.flaws import Flaw, shown
from tracestore.engine.bundles.fields.limits import NUMBER_CHARS_MAX

UNREADABLE: Any = object()
"""What stands in place of a value, where not even a lenient reading gives one."""


class StrictJson:
    """A parser that reads on past a flaw where it can, so that the rest is checked too. One thread may use it."""

    def __init__(self) -> None:
        self._flaws: list[Flaw] = []
        self._decode = json.JSONDecoder(
            object_pairs_hook=self._object,
            parse_constant=self._constant,
            parse_int=lambda text: int(text) if len(text) <= NUMBER_CHARS_MAX else self._too_long(text),
            parse_float=lambda text: float(text) if len(text) <= NUMBER_CHARS_MAX else self._too_long(text),
        ).decode

    def parse(self, data: bytes) -> tuple[Any, list[Flaw]]:
        flaws = self._flaws = []
        if data.startswith(codecs.BOM_UTF8):
            flaws.append(Flaw("it starts with a byte order mark", "Save it as UTF-8 without one"))
            data = data[len(codecs.BOM_UTF8) :]
        try:
            return self._decode(data.decode()), flaws
        except UnicodeDecodeError as error:
            wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            cause = "it is UTF-16" if wide else f"byte {error.start + 1:,} is not UTF-8"
            flaws.append(Flaw(cause, "Save it as UTF-8, without a byte order mark"))
        except json.JSONDecodeError as error:
            place = f"line {error.lineno}, column {error.colno}" if error.lineno > 1 else f"column {error.colno}"
            cause = f"it is not JSON at {place} ({error.msg.removesuffix(' at').removesuffix(' starting')})"
            flaws.append(Flaw(cause, "Write one whole JSON object, with no comments or trailing commas"))
        except RecursionError:
            flaws.append(Flaw("it is nested too deeply", "Write only the members that the format has"))
        return UNREADABLE, flaws

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        if len(members) < len(pairs):
            repeated = (key for key, count in Counter(key for key, _ in pairs).items() if count > 1)
            self._flaws.extend(Flaw(f"the key {shown(key)} is repeated", "Keep one") for key in repeated)
        return members

    # These two give 1, which every numeric member allows, so that the breach is reported once.

    def _constant(self, text: str) -> int:
        self._flaws.append(Flaw(f"{text} is not JSON", "Write a finite number, or leave the member out"))
        return 1

    def _too_long(self, text: str) -> int:
        self._flaws.append(Flaw(f"a number has {len(text):,} characters", f"Write at most {NUMBER_CHARS_MAX}"))
        return 1
