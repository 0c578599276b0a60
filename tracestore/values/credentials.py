"""What a credential looks like: in text, under a field name, and in the environment."""

import re
from collections.abc import Mapping

SECRET_CHARS_MIN = 12

# Providers' keys: their prefixes, and what follows.
_KEY_SHAPES = {
    "sk-": r"(?=[\w-]{0,80}[A-Z0-9]|[a-z]{20})[\w-]{20,}",  # The look-ahead spares "sk-learn-and-its-many-friends".
    "sk_live_ sk_test_ rk_live_ rk_test_": r"[A-Za-z0-9]{16,}",
    "AKIA ASIA": r"[A-Z0-9]{16}\b",
    "AIza": r"[\w-]{35,}",
    "ghp_ gho_ ghu_ ghs_ ghr_ hf_ gsk_ npm_ r8_ xai- pplx- whsec_": r"[A-Za-z0-9]{30,}",
    "github_pat_ lsv2_pt_ lsv2_sk_": r"\w{30,}",
    "glpat- pypi-AgE ya29.": r"[\w-]{20,}",
    "xoxa- xoxb- xoxe- xoxp- xoxr- xoxs-": r"[\w-]{15,}",
    "eyJ": r"[\w-]{10,2000}+\.eyJ[\w-]+\.[\w-]*",  # A JSON web token.
}
KEY_PREFIXES = [prefix.encode() for prefixes in _KEY_SHAPES for prefix in prefixes.split()]

# A key starts a word, or follows the escape of a control character or a percent-encoded one.
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
_ANY_KEY = "|".join(f"(?:{'|'.join(map(re.escape, starts.split()))}){rest}" for starts, rest in _KEY_SHAPES.items())
KEY = re.compile(f"{_WORD_START}(?P<secret>{_ANY_KEY})".encode())

_ASSIGNED = r"""\\?["']?[ \t]*[:=][ \t]*b?\\?["']?"""
_SCHEME = r"(?:bearer|basic|token|apikey|api-key|key|bot|negotiate|ntlm)"
_TOKEN_KINDS = ("access", "refresh", "auth", "session", "security", "api", "private")
_AFTER_TOKEN_KIND = "|".join(f"(?<={kind}token)|(?<={kind}[-_]token)" for kind in _TOKEN_KINDS)
_AFTER_TOKEN_KIND += r"|(?<=(?<![a-z])idtoken)|(?<=(?<![a-z])id[-_]token)"
_SECRET_KINDS = r"(?:[-_]?access)?(?:[-_]?key)?"
# In text, a value must hold a digit, or every `password = read_password_file` in source code would go.
_VALUE = rf"(?P<secret>(?=[a-z._~+/-]{{0,200}}\d)[\w.~+/-]{{{SECRET_CHARS_MIN},}}+=*)(?![(\[])"

# Each starts with a literal, which makes searching fast.
_TEXT_RULES = [
    (
        "private-key",
        r"-----begin [a-z ]{0,20}private key[a-z ]{0,9}-----"
        r"(?P<secret>(?=[\s\\rn]{0,8}(?:[a-z0-9+/]{16}|proc-type))(?:[\w\s+/=\\:,.]|-(?!-))+)",
    ),
    ("auth", rf"authorization{_ASSIGNED}(?:bearer|basic|{_SCHEME}(?= +[a-z]*+[^\s])) +(?P<secret>[\w.~+/:-]{{6,}}=*)"),
    ("auth", rf"authorization(?<![a-z_]authorization){_ASSIGNED}(?=[\w.~+/-]{{20}}){_VALUE}"),
    ("auth", rf"bearer +{_VALUE}"),
    ("cookie", r"""cookie\\?["']?: *b?\\?["']?(?P<secret>[\w.-]{1,200}=[^\r\n"'\\]+)"""),
    ("password", r"""://[^\s/:@?#\["']{0,200}:(?P<secret>[^\s/?#\["']{1,200})@"""),
    ("secret", rf"api[-_]?key{_ASSIGNED}{_VALUE}"),
    ("secret", rf"token(?:{_AFTER_TOKEN_KIND}){_ASSIGNED}{_VALUE}"),
    ("secret", rf"secret{_SECRET_KINDS}{_ASSIGNED}{_VALUE}"),
    ("secret", r"""password\\?["']: *\\?["'](?P<secret>(?=[^"'\\\d]{0,200}\d)[^"'\\\[]{8,200})\\?["']"""),
    ("secret", rf"password{_ASSIGNED}{_VALUE}"),
]
TEXT_RULES = [(kind, re.compile(pattern.encode())) for kind, pattern in _TEXT_RULES]
"""The kind of secret, and a pattern over lower-cased text whose group `secret` is what gets replaced."""

COOKIE_JAR = "cookies"
"""The name of a field below which everything is taken to be a cookie."""

_AUTHORIZATION = r"(?:proxy-|http_|x-(?:.*-)?)?authorization"
_TOKEN_HEADER = r"private-token|x-(?:.*-)?(?:auth|access|api|csrf|xsrf|security|session)-token"
_KEY_HEADER = rf"(?:x-.*)?api-key|.*subscription-key|{_TOKEN_HEADER}"
HEADER = re.compile(rf"{_AUTHORIZATION}|{_KEY_HEADER}|(?:set-)?cookie", re.IGNORECASE | re.ASCII)

_NOT_WORDS = r"(?!(?-i:[a-z_]+)$)"  # "required" and "not_configured" are about a secret, and are none.
_FIELD_RULES = [
    (
        "auth",
        _AUTHORIZATION,
        rf"(?:{_SCHEME} +(?=\S+$)|(?=digest \w+=|aws4-|(?=\D*\d)\S{{16,}}$))(?P<secret>\S.{{5,}})",
    ),
    ("cookie", r"(?:.*[-_])?cookies?", r"(?P<secret>[^\s=]+=.+)"),
    ("cookie", COOKIE_JAR, r"(?P<secret>(?=\D*\d)\S{8,}|\S{20,})"),
    ("secret", _KEY_HEADER, r"(?P<secret>\S+)"),
    ("secret", r"passw(?:or)?d", rf"(?P<secret>{_NOT_WORDS}.{{6,}})"),
    ("secret", r"token", r"(?P<secret>(?=\D*\d)\S{16,})"),
    (
        "secret",
        rf".*(?:(?:api|private)[-_]?key|token(?:{_AFTER_TOKEN_KIND})|secret{_SECRET_KINDS}|passw(?:or)?d)",
        rf"(?P<secret>{_NOT_WORDS}\S{{{SECRET_CHARS_MIN},}})",
    ),
]
FIELD_RULES = [
    (kind, re.compile(name, re.IGNORECASE | re.ASCII), re.compile(value, re.IGNORECASE | re.DOTALL))
    for kind, name, value in _FIELD_RULES
]
"""The kind of secret, the whole field name, and the whole value."""

NAME_CUES = (
    b"authorization", b"cookie", b"api_key", b"api-key", b"apikey", b"token", b"secret", b"password", b"private_key",
    b"privatekey", b"subscription-key",
)  # fmt: skip
"""The words that the rules above look for in a name."""

_SECRET_VARIABLE = re.compile(
    r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL)S?(?:_|$)|(?:^|_)(?:PASS|PWD|PAT|AUTH)$"
)
_ABOUT_A_SECRET = ("_URL", "_URI", "_ENDPOINT", "_NAME", "_FILE", "_PATH")
_BASE64_KEY = r"(?=.*\d)(?=.*[A-Z])[A-Za-z0-9/+=]{32,}$"  # One in 64 of these starts with a slash.
_NUMBER_OR_PATH = re.compile(rf"[+-]?[\d.]+$|(?!{_BASE64_KEY})/|(?:~|\.\.?)/|[A-Za-z]:[\\/]")


def environment_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """The values of secret-looking variables, each with the first name that holds it."""
    return {
        value: name
        for name, value in sorted(environment.items(), reverse=True)
        if len(value) >= SECRET_CHARS_MIN
        and _SECRET_VARIABLE.search(name.upper())
        and not name.upper().endswith(_ABOUT_A_SECRET)
        and not _NUMBER_OR_PATH.match(value)
    }
