"""Put secrets back for a replay, from the variables and the files that hold them."""

import contextlib
import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import msgspec

from tracestore.values.plain import TAG, Plain, printable
from tracestore.values.redaction.placeholders import MARK, PLACEHOLDER, is_foreign, parts_of, possible_digits
from tracestore.values.redaction.redactor import Redactor
from tracestore.values.scalars import read_bytes, write_bytes

DOTENV_FILES = (".env", ".env.local")

_FILE_BYTES_MAX = 2**20
_LEAD_CHARS_MAX = 200
_SETTING = re.compile(r"""^[ \t]*(?:export +)?(\w+) *= *(?:"([^"]*)"|'([^']*)'|(.*?)(?: +#.*)?\r?$)""", re.MULTILINE)
_ENCODED_MARK = MARK.encode()

# What this process has seen of secrets, by their digits and by what stands before them on their line.
_by_digits: dict[str, str] = {}
_by_lead: defaultdict[str, set[str]] = defaultdict(set)


def small_text(path: Path) -> str:
    """What a small, ordinary file holds, or else nothing."""
    with contextlib.suppress(OSError, ValueError):
        if stat.S_ISREG((status := path.stat()).st_mode) and status.st_size <= _FILE_BYTES_MAX:
            return path.read_bytes().decode(errors="replace")
    return ""


def dotenv_variables(folder: Path = Path()) -> dict[str, str]:
    """The variables that a program in this folder may load once it has started."""
    texts = (small_text(folder / name) for name in DOTENV_FILES)
    return {name: "".join(values) for text in texts for name, *values in _SETTING.findall(text)}


def look_in(texts: Iterable[str], redactor: Redactor | None = None) -> None:
    """Remember the secrets in these texts, for `restored` to put back."""
    for text in texts:
        for start, stop in (redactor or Redactor()).spans(text):
            keep_at_hand([secret := text[start:stop]])
            _by_lead[_lead(text, start)].add(secret)


def keep_at_hand(secrets: Iterable[str]) -> None:
    _by_digits.update((digits, secret) for secret in secrets for digits in possible_digits(secret))


def _lead(text: str, start: int) -> str:
    return text[max(start - _LEAD_CHARS_MAX, 0) : start].rpartition("\n")[2]


def restored(plain: Plain, lacking: set[str] | None = None) -> Plain:
    """`plain` with each secret put back that is at hand. The placeholders that stay are added to `lacking`."""
    if _ENCODED_MARK not in (encoded := msgspec.json.encode(plain)) and b'"base64":' not in encoded:
        return plain
    return _restored(plain, set() if lacking is None else lacking)


def _restored(plain: Plain, lacking: set[str]) -> Plain:
    if type(plain) is str:
        return restored_text(plain, lacking)
    if type(plain) is dict and TAG in plain and "base64" in plain:
        with contextlib.suppress(ValueError, TypeError):
            if MARK in (text := read_bytes(plain).decode("latin-1")):  # As redaction read it.
                return {TAG: plain[TAG], **write_bytes(restored_text(text, lacking).encode("latin-1", "replace"))}
        return plain
    if type(plain) is dict:
        return {restored_text(key, lacking): _restored(item, lacking) for key, item in plain.items()}
    return [_restored(item, lacking) for item in plain] if type(plain) in (list, tuple) else plain


def restored_text(text: str, lacking: set[str]) -> str:
    def value(match: re.Match[str]) -> str:
        kind, label = parts_of(match[0])
        if kind == "env":
            # A replay sets a variable that it lacks to the variable's own placeholder.
            candidates = (os.environ.get(label), dotenv_variables().get(label) if label not in os.environ else None)
            found = next(filter(None, candidates), None)
        elif is_foreign(match[0]):
            # Its digits cannot be checked, so it has to be the one secret that stands after these very words.
            alike = _by_lead.get(lead, ()) if (lead := _lead(text, match.start())).strip() else ()
            if len(alike) == 1:
                [_by_digits[label]] = alike  # For where it is repeated without them.
            found = _by_digits.get(label)
        else:
            found = _by_digits.get(label)
        if found is None or found == match[0]:
            lacking.add(match[0])
        return printable(found) if found else match[0]

    return PLACEHOLDER.sub(value, text) if MARK in text else text
