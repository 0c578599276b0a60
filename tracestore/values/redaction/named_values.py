"""Secrets that are known by their names: in settings of any syntax, commands, queries, tables and sentences."""

import re
from collections.abc import Iterator

from tracestore.values.redaction.lazy_pattern import lazily
from tracestore.values.redaction.likeness import Form, is_random, is_secret, is_uuid
from tracestore.values.redaction.names import STEMS, Holds, held_by

Span = tuple[int, int]

_NAME_CHARS_MAX = 80
_NAME_END = lazily(rf"[\w-]{{0,{_NAME_CHARS_MAX}}}+", re.ASCII)
_REVERSED_NAME = lazily(r"(?:(?![nrt]\\)[\w-])*+", re.ASCII)

# JSON inside a string has its quotes and line ends escaped, maybe several times.
_QUOTE = r"""(?:\\{0,7}+["'`])"""
_SPACE = r"(?:[ \t]|\\t|\x1b\[[\d;]{0,12}m)"
_BREAK = r"(?:[\r\n]|\\{1,4}[rn])"
# A tool that shows a file puts a number before each line, and a patch a sign.
_MARGIN = r"(?:\d{1,6}+(?:\t|\\{1,4}t|→)|[+-](?= ))"
_LINK = lazily(
    # The name is itself a value, and the secret is in a field beside it, as in Kubernetes, Terraform and XML.
    rf"""{_QUOTE}?(?:(?:[\s,{{]|{_BREAK}|{_MARGIN}){{1,60}}+"""
    rf"""(?:{_QUOTE}?(?i:type|sensitive|permissions){_QUOTE}? *+[:=][^\n,]{{1,30}}+[\s,]{{1,60}}+){{0,2}}"""
    rf"""|:[\s{{]{{1,60}}+(?:"(?:sensitive|type)":[^\n,]{{1,30}}+,\s{{0,60}}+){{0,2}})"""
    rf"""{_QUOTE}?(?P<beside>(?:Parameter)?[vV]alue|default){_QUOTE}? {{0,20}}+[:=] {{0,20}}+"""
    rf"|{_QUOTE}?(?:\]|\*\*)?{_SPACE}{{0,60}}+(?:: ?&?(?:str|string|String) ?)?"
    r"(?P<sign>=>|<<<|%3[Dd]|[:?]=|=(?!=)|:(?!:))"
    rf"(?:\*\*(?= ))?{_SPACE}{{0,60}}+(?P<below>(?:[|>]-?)?{_BREAK}{{1,4}}+ {{0,40}}+)?"
    rf"""|(?P<tag>"?>|</key>\s{{0,40}}+<string>)|(?P<argument>{_QUOTE}, ?|\()(?=[bu]?{_QUOTE})"""
    rf"|(?P<words>(?: (?:for|of) [^\s:]{{1,60}}+(?: [^\s:]{{1,40}}+){{0,3}}?| [(\[][^()\n]{{1,40}}?[)\]]| \d)?"
    rf"(?: (?:is now|is set to|has been (?:re)?set to|set to|is|was|to)(?::|(?= ))|:))\s{{1,8}}+"
    rf"|(?P<gap>{_SPACE}{{1,60}}+(?:[|│] {{1,60}}+)?)"
)
_VALUE = lazily(
    rf"""(?:[bru]|\w{{0,8}}Str\(|String::from\()?(?P<open>{_QUOTE})"""
    rf"""(?P<quoted>(?:(?!(?P=open))(?:[^\\\r\n]|\\[^n\r\n])){{1,4096}}+)(?P=open)"""
    rf"""|{_QUOTE}?(?P<bare>[^\s"'`\\\x00-\x1f]{{1,4096}}+)"""
)
_LINE_END = lazily(r"""[ \t]{0,80}+(?:$|[\r\n]|\\+[rn]|(?<=\s)#)""")
_NEXT_PAIR = lazily(r"[&;,][A-Za-z_][\w. -]{0,40}=|;[A-Z][A-Za-z]*$|</")
_NEXT_VARIABLE = lazily(r"[&;,][A-Z][A-Z_]{2,40}=|</")
_PARAMETER = lazily(r"[^&#<>)\]]*+")
_EXPRESSION = lazily(r"[-*&(\[{!~]*+[A-Za-z_][\w.]*+[(\[]|[(\[{]|[\w.]++[,:)}\]]++[A-Za-z_.,()}\]]*+$", re.ASCII)
_HEAD = lazily(r"[(\[.]|_[a-z]+_")
_SIGN = lazily(r"[!@#$%^&~]")
_TOKEN = lazily(r"[\w+/-]+=*")
_WORD_BEFORE = lazily(r"([A-Za-z]+)[ .]$")
_LOGIN = lazily(r"""[\w.@-]{1,40}+(?::| / )([^\s"'`\\/]{1,200}+)(?![/])""")
_SCHEME = lazily(r"(?i:bearer|basic|token) ")


def find_named(text: str, lowered: str) -> Iterator[Span]:
    """Where `text` gives a secret to a name. `lowered` is the same text in lower case."""
    places = sorted(place for stem in STEMS if stem in lowered for place in _places(stem, lowered))
    done = 0
    for place in places:
        if place < done:
            continue
        done = _end(_NAME_END, text, place)
        if (link := _LINK.match(text, done)) is None:
            continue
        start = place - _end(_REVERSED_NAME, text[max(place - _NAME_CHARS_MAX, 0) : place][::-1], 0)
        if (holds := _held_at(text, start, done)) and (value := _VALUE.match(text, link.end())):
            if span := _secret_in(text, start, holds, link, value):
                yield span
                done = span[1]
            elif value.end() - done > 4 * _NAME_CHARS_MAX:
                done = value.end() - _NAME_CHARS_MAX  # Or a long value full of names would be read once for each.


def _places(stem: str, lowered: str) -> Iterator[int]:
    place = -1
    while (place := lowered.find(stem, place + 1)) >= 0:
        yield place


def _end(pattern: re.Pattern[str], text: str, start: int) -> int:
    return match.end() if (match := pattern.match(text, start)) else start


def _held_at(text: str, start: int, stop: int) -> Holds:
    name = text[start:stop]
    if name.lower() in ("key", "token") and (before := _WORD_BEFORE.search(text, max(start - 16, 0), start)):
        return held_by(f"{before[1].lower()} {name.lower()}")  # As in "API key" and "public key".
    return held_by(name)


def _secret_in(text: str, name_start: int, holds: Holds, link: re.Match[str], value: re.Match[str]) -> Span | None:
    name, before = text[name_start : link.start()], text[name_start - 1 : name_start]
    if not _is_linked(text, name, before, link, value):
        return None
    is_flag = name.startswith("-") and not link["words"]
    is_tight = link[0] == "="
    is_variable = is_tight and name.isupper()
    is_given = bool(link["sign"] or link["beside"] or link["tag"] or is_flag) and not link["below"]
    if quoted := value["quoted"]:
        start, stop = value.span("quoted")
        start = _end(_SCHEME, text, start)
        is_stated = is_given or (holds is Holds.PASSWORD and (link["words"] or (link["gap"] and name.isupper())))
        form = Form.SETTING if is_variable or is_flag else Form.QUOTED if is_stated else Form.LOOSE
        if (quoted[0] in " ,):" and not is_random(quoted, 30)) or (link["below"] and text.startswith(":", value.end())):
            return None  # The quote ended a string, or began the name of the next field.
    elif is_tight and before and before in "?&#":
        start, form = value.start("bare"), Form.SETTING
        stop = start + _end(_PARAMETER, value["bare"], 0)
    else:
        is_setting = is_variable or (is_flag and is_tight) or (is_tight and before == ";") or bool(link["tag"])
        pair = _NEXT_VARIABLE if is_variable and before != ";" else _NEXT_PAIR
        start, stop, form = _bare(text, value, pair, is_setting=is_setting, is_given=is_given and not is_flag)
        if form is Form.LINE and text[start:stop].isalpha() and link["sign"] == "=" and before not in ("", "\n", "."):
            return None  # In an indented line, a word is a variable of a program.
        if form is Form.LINE and text[start:stop].isalpha() and before == "." and not is_tight:
            return None
        if is_flag and not is_tight and holds is Holds.PASSWORD and not text[start:stop].isalpha():
            form = Form.QUOTED
    if name.lower().startswith("cred") and (login := _LOGIN.match(text, start)):
        (start, stop), holds, form = login.span(1), Holds.PASSWORD, Form.LOOSE
    secret = text[start:stop]
    if secret.startswith("--") or not is_secret(secret, holds, form):
        return None
    if link["below"] and not is_random(secret.partition(":")[0].partition("=")[0]):
        return None
    # What is called just a key is more often that of a mapping, a cache or a table.
    is_generic = holds is Holds.MAYBE and form is not Form.SETTING and name.lower() in ("key", "keys")
    is_id = is_uuid(secret) or not _TOKEN.fullmatch(secret)
    is_aside = form is Form.LOOSE and name.islower() and link["sign"]
    return None if is_generic and (is_id or is_aside) else (start, stop)


def _is_linked(text: str, name: str, before: str, link: re.Match[str], value: re.Match[str]) -> bool:
    """Whether the value is given to the name, and does not just come after it."""
    if link["tag"]:
        return "</" in value[0] and before != "/"
    if link["argument"]:
        is_called = link["argument"] == "("
        return (
            name.lower().startswith(("set", "with")) if is_called else name.isupper() or name.startswith(("x-", "X-"))
        )
    if name.lower() == "pass":  # It is a verb too.
        return bool(link["sign"])
    return True


def _bare(
    text: str, value: re.Match[str], next_pair: re.Pattern[str], *, is_setting: bool, is_given: bool
) -> tuple[int, int, Form]:
    """The extent and the form of a value with no quotes."""
    start, word = value.start("bare"), value["bare"]
    if pair := next_pair.search(word):
        word, is_setting = word[: pair.start()], is_setting or (pair[0][0] in ";&" and is_given)
    is_last = not pair and _LINE_END.match(text, value.end()) is not None
    if _EXPRESSION.match(word) and not is_random(_HEAD.split(word)[0], 12):
        is_jumble = is_last and is_random(word, 12) and _SIGN.search(word) is not None
        trimmed = word.rstrip(",:)}]")
        if not is_jumble and not trimmed.replace("_", "").replace(".", "").isalnum():
            return start, start, Form.LOOSE
        if not is_jumble:
            return start, start + len(trimmed), Form.LOOSE
    if is_setting:
        return start, start + len(word.rstrip(",;") if is_last else word.rstrip(",;)]}")), Form.SETTING
    if is_last and is_given and word[-1] not in ",;.:":
        return start, start + len(word), Form.LINE
    return start, start + len(word.rstrip(".,;:)]}>*")), Form.LOOSE
