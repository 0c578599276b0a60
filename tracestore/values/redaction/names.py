"""What a name says of its value: `DB_PASSWORD` holds a secret, and `sort_key`, `keyword` and `author` do not."""

import re
from enum import IntEnum
from functools import lru_cache


class Holds(IntEnum):
    """The higher it is, the less a value has to look like a secret to be taken for one."""

    NOTHING = 0
    MAYBE = 1
    """A secret if it looks random."""
    SECRET = 2
    PASSWORD = 3
    """A person may have chosen it, so it may be short, or a word."""


STEMS = ("pass", "pw", "secret", "token", "key", "cred", "auth", "jwt", "_pat", "psk", "sessid", "sessionid")
"""A name that holds anything has one of these in it."""

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_VARIANTS = _words("""value string str text plain plaintext raw data base b hex v old new prod production dev staging
    test live local primary secondary backup confirm confirmation""")
_ABOUT = _words("""url uri endpoint name names file path dir id ids type kind length len size count limit field header
    prefix suffix env var arn ref hash digest sha md fingerprint thumbprint checksum algorithm alg method mode policy
    format pattern regex re expiry expires expiration at ttl version provider source label hint prompt error message
    usage address sock socket host domain user username scope scopes class param location vault store ring""")
_QUESTIONS = _words("has is use no invalid max min num require requires show allow enable missing reset forgot hashed")
_PLAIN_TOKENS = _words("""page next prev previous continuation pagination cursor sync resume idempotency request client
    cancel cancellation change lock task pad eos bos unk sep cls mask start end stop special first last input output
    per get key forward backward delta skip marker""")
_PLAIN_KEYS = _words("""sort primary foreign partition cache public pub publishable idempotency object s row hash range
    unique index lookup group routing dedup dedupe shard issue project host gpg site state span item thread storage
    socket parent file message context node map meta metadata config run task""")
_SECRET_KEYS = _words("""api access secret private priv signing encryption master license licence account subscription
    auth app application client shared preshared admin service session write consumer crypto hmac jwt functions""")
_PLAIN_PASSES = _words(
    "first second last single multi forward backward render tests by low high band one two boarding should must will"
)
_PASSWORD = re.compile(
    r"[a-z]*(?:passw(?:or)?d|passphrase|passcode)|(?:db|ssh|root|admin|user|require|store|key|smtp|bind)(?:pass|pwd?)"
    r"|pass|pwd?|masterauth|psk"
)
_JOINED = re.compile(r"([a-z]*?)(key|token|secret)s?")


@lru_cache(4096)
def held_by(name: str) -> Holds:
    words = [word.lower() for word in _WORD.findall(name)]
    while len(words) > 1 and words[-1] in _VARIANTS:
        words.pop()
    if not words or (words[0] in _QUESTIONS and len(words) > 1):
        return Holds.NOTHING
    if words[-2:] == ["secret", "id"] or words[-1].endswith(("sessid", "sessionid")):
        return Holds.MAYBE
    pairs = list(zip(["", *words], words, strict=False))
    if holds := _held_by_word(*pairs[-1], is_variable=name.isupper()):
        return holds
    # As in OPENAI_API_KEY_WORK or TOKEN_GITHUB.
    is_qualified = words[-1] not in _ABOUT and any(
        _held_by_word(*pair, is_variable=name.isupper()) > Holds.MAYBE for pair in pairs[:-1]
    )
    return Holds.MAYBE if is_qualified else Holds.NOTHING


def _held_by_word(before: str, word: str, *, is_variable: bool) -> Holds:
    if _PASSWORD.fullmatch(word):
        return Holds.NOTHING if word == "pass" and before in _PLAIN_PASSES else Holds.PASSWORD
    if word in ("credential", "credentials", "creds", "jwt", "auth") or (word == "pat" and before):
        return Holds.SECRET if is_variable and before and word != "pat" else Holds.MAYBE
    if (joined := _JOINED.fullmatch(word)) is None:
        return Holds.NOTHING
    kind, before = joined[2], joined[1] or before
    if kind == "secret":
        return Holds.SECRET
    if kind == "token":
        if before in _PLAIN_TOKENS and not (is_variable and before == "client"):
            return Holds.NOTHING
        return Holds.SECRET if (before or is_variable) and word.endswith("token") else Holds.MAYBE
    if before in _SECRET_KEYS:
        return Holds.SECRET
    is_plain = before in _PLAIN_KEYS and not (is_variable and before in ("storage", "primary"))
    return Holds.NOTHING if is_plain or (joined[1] and not is_variable) else Holds.MAYBE


@lru_cache(256)
def is_credential_parameter(name: str) -> bool:
    """Whether a header, or a parameter of a query, is named for a credential."""
    last = "".join(_WORD.findall(name)[-1:]).lower()
    return held_by(name) > Holds.NOTHING or last in ("authorization", "authentication", "cookie", "signature", "sig")
