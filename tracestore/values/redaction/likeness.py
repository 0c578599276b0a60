"""Whether a value is a secret itself, or only stands for one, as a reference in code or a blank in a template does."""

import re
from enum import Enum, auto

from tracestore.values.redaction.lazy_pattern import lazily
from tracestore.values.redaction.names import Holds


class Form(Enum):
    """How a value was given to its name."""

    SETTING = auto()
    """In a way that code never is: `NAME=value` in capitals, a URL, a connection string or a command's flag."""
    QUOTED = auto()
    LINE = auto()
    """Bare, and all that is left of its line. It may be YAML or INI, or else code."""
    LOOSE = auto()
    """In a sentence, a table or an expression."""


_BLANK = lazily(
    r"\$[{(]|\{\{|^[$%@]\(?[A-Za-z_][A-Za-z_:.]*+\d?(?:$|[%)/])|^\$\d$|%[sr]$|\{[\w.\[\]'\"!:()]*\}|^<|^\[.*\]$|^\{"
    r"|\*\*\*|\.\.\.|…|•|[xX]{4}|0{8}|\[redacted:|^(?:[\w+]+://|arn:|os\.environ|env[:/(]|ENC\[|!\w+$|-----)|\\[xuUWdw]|^\[\w+\]|^\.[a-z]+$|\w\(\)$|<[A-Z][a-z]\w+>|\(\?|\]\{|\[a-z|\[0-9|<[a-z_]+>"
    r"|(?i:your|example(?!key)|placeholder|redacted|dummy|change[-_ ]?(?:me|this|it)|replace[-_ ]?(?:me|with|this)"
    r"|(?<![a-z0-9])(?:fake|mock|sample|todo|here|insert|hidden|masked|sensitive)(?![a-z0-9]))"
)
_PATH = lazily(r"(?:~|\.\.?)?/[\w.@ -]*+(?:/[\w.@ -]*+)*+|[A-Za-z]:[\\/].*|[\w./-]+\.(?:pem|key|json|txt|ya?ml|p12)")
_PIECE = lazily(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_VOWEL = lazily(r"[aeiouAEIOU]")
_IDENTIFIER = lazily(r"[*&]{0,2}[A-Za-z_]\w*+(?:(?:\??\.|::|->)[A-Za-z_]\w*+)*+!?", re.ASCII)
_CODE_NAME = lazily(r"_*[a-z]+\d{0,2}[a-z]*(?:_[a-z]+\d{0,2})+|\w*(?:Key|Token|Secret|Password)(?:[A-Z][a-z]+)*")
_SEQUENCE = lazily(r"(?:0123456789|1234567890|9876543210)(?:abcdef)?\d{0,9}?")
_WORDS = lazily(r"[^\W\d]++(?:[-./: ]++[^\W\d]++)*+[-.:]?")
_NO_SECRET = lazily(r"0x[0-9a-fA-F]{40}|[\d.:TZ+-]*[.:-][\d.:TZ+-]*|[\w.+-]+@[a-z-]+\.[a-z]{2,4}")
_UUID = lazily(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_NAMING = frozenset(
    """password passwords passwd pass pwd pw passphrase secret secrets token tokens key keys apikey credential
    credentials auth""".split()  # noqa: SIM905
)
_SAYING = _NAMING | frozenset(
    """true false none null nil undefined yes no on off str string bytes bool boolean int any object optional required
    empty unset set not configured missing invalid incorrect wrong unknown enabled disabled default value text user
    username name test testing my some foo bar baz abc xyz must be is are was the to of for and or in with if enter
    please should cannot too api access new old env prompt ask file stdin include omit same origin bearer basic
    expired changed updated valid provided above below sk coverage sanitiser""".split()  # noqa: SIM905
)
_COUNTING = "1234567890123"


def is_random(value: str, chars_min: int = 16) -> bool:
    """Whether it changes between letters, capitals and digits more often than words do."""
    pieces = _PIECE.findall(value[:200])
    size = sum(map(len, pieces))
    if size < min(chars_min - 2, 0.6 * len(value)) or size < chars_min / 2 or len(value) < chars_min or " " in value:
        return False
    numbers = sum(map(str.isdigit, pieces))
    in_words = sum(len(piece) for piece in pieces if len(piece) > 2 and piece.isalpha())
    if len(pieces) <= 1 + sum(map(value[:200].count, "-_./")):
        return False  # Each piece stands between separators.
    if size >= 16 and size < 4 * len(pieces) and len(_VOWEL.findall(value[:200])) < 0.26 * size and value.isalnum():
        return True  # By chance it has long runs of one case, but nobody could say them.
    return size < 2.9 * len(pieces) or (numbers >= 3 and (value.isalnum() or in_words < 0.7 * size))


def is_blank(value: str) -> bool:
    """Whether it marks where a secret goes, or says where one is."""
    if _BLANK.search(value) and not _is_jumble(value):
        return True
    return bool(_PATH.fullmatch(value)) and not (is_random(value, 32) and "." not in value and "-" not in value)


def _is_jumble(value: str) -> bool:
    """Whether it is generated from all of the keyboard, and so looks like a blank by chance."""
    if "{{" in value or "${" in value or "[redacted:" in value or "\\" in value or not is_random(value, 12):
        return False
    if len(value) >= 30 and len(set(value) & set("!@#$%^&*")) >= 3 and "://" not in value:
        return True
    return value[0] in "<{$%@" and value[-1] not in ">})%" and value[1] not in "{("


def is_secret(value: str, holds: Holds, form: Form) -> bool:
    if len(value) < (4 if holds is Holds.PASSWORD else 8) or is_blank(value) or _NO_SECRET.fullmatch(value):
        return False
    is_code = form in (Form.LINE, Form.LOOSE) and _IDENTIFIER.fullmatch(value)
    if is_code and (_CODE_NAME.fullmatch(value) or ("." in value and not any(map(is_random, value.split("."))))):
        return False
    if _SEQUENCE.search(value) and form is not Form.SETTING and not is_random(_SEQUENCE.sub("", value), 6):
        return False
    if is_random(value):
        return holds > Holds.MAYBE or form is Form.SETTING or not ("/" in value and "." in value)
    if holds is Holds.MAYBE:
        return len(value) >= 20 and value.isalnum() and sum(map(str.isdigit, value)) >= 6
    pieces = [piece.lower() for piece in _PIECE.findall(value)]
    if not pieces or len(set(value)) < 3:
        return False
    if " " in value:
        is_phrase = holds is Holds.PASSWORD and _SAYING.isdisjoint(pieces) and value.isascii()
        if holds is Holds.PASSWORD and any(is_random(word, 8) for word in value.split()):
            return form is not Form.LOOSE and len(pieces) < 16
        return is_phrase and (form is Form.SETTING or (len(pieces) > 2 and not value.istitle()))
    if _WORDS.fullmatch(value):
        return _are_secret_words(value, pieces, holds, form)
    if form is not Form.SETTING and all(piece in _SAYING or piece in _COUNTING for piece in pieces):
        return holds is Holds.PASSWORD and form is not Form.LOOSE and value.isalnum() and len(pieces[-1]) > 1
    if holds is Holds.SECRET and ("/" in value or "." in value) and not _NAMING.isdisjoint(pieces):
        return False  # It says where the secret is kept.
    if _IDENTIFIER.fullmatch(value) and _is_name(value, pieces, form):
        return False
    if form is Form.LOOSE:
        is_mixed = any(map(str.isalpha, value)) and any(map(str.isdigit, value))
        return is_mixed and len(value) >= (7 if holds is Holds.PASSWORD else 16)
    return len(value) >= 6 and not (value.isdigit() and holds is Holds.SECRET and len(value) < 16)


def _is_name(value: str, pieces: list[str], form: Form) -> bool:
    """Whether an identifier with a digit in it, such as `settings.KEY_V2`, is a name in a program."""
    if len("".join(filter(str.isdigit, value))) > 2 and "." not in value:
        return False
    if form in (Form.LINE, Form.LOOSE) and ("." in value or value[0] in "*&_"):
        return True
    is_styled = value.islower() or value.isupper() or value[0].islower()
    return is_styled and not _NAMING.isdisjoint(pieces) and ("_" in value or form is Form.LOOSE)


def _are_secret_words(value: str, pieces: list[str], holds: Holds, form: Form) -> bool:
    """Whether a value with no digit and no sign in it is a secret."""
    if _SAYING.issuperset(pieces) or not value.isascii():
        return False
    if is_random(value, 10) and value.isalpha():
        return True
    is_name = not _NAMING.isdisjoint(pieces)
    if form is Form.SETTING:
        return not (is_name and ("." in value or pieces[-1] in _NAMING) and ("_" in value or "." in value))
    if is_name or form is Form.LOOSE or "." in value or "_" in value or value.isupper() or "pass" in value.lower():
        return False
    if holds is Holds.SECRET:
        return len(value) >= 16 and len(pieces) == 1
    return len(value) >= 7 and (value.islower() or (form is Form.QUOTED and len(pieces) > 1))


def is_distinctive(secret: str) -> bool:
    """Whether a secret is unlikely to turn up as an ordinary word, name or number."""
    words = (word for word in secret.split() if len(word) >= 8 and any(map(str.isalpha, word)))
    return "\n" not in secret and any(is_secret(word, Holds.PASSWORD, Form.LOOSE) for word in words)


def is_uuid(value: str) -> bool:
    return _UUID.fullmatch(value) is not None
