"""Secrets that are known by their own shape, or by the syntax of the URL, header or command that holds them."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from tracestore.values.redaction.likeness import Form, is_blank, is_random, is_secret
from tracestore.values.redaction.names import Holds

# Vendors' keys: their prefixes, and what follows.
_KEY_SHAPES = {
    "sk- csk- tvly- nvapi- pa- al- fc- pcsk_ tgp_v1_ sk_ jina_ sbp_ sb_secret_ glpat- gldt- glrt- glptt- gloas- glsa_ "
    "dckr_pat_ dckr_oat_ pypi-AgE GOCSPX- sq0atp- sq0csp- xkeysib- xsmtpsib- sntrys_ sntryu_ figd_ PMAK- NRAK- "
    "pscale_pw_ pscale_tkn_ tskey- bb_live_ wandb_v1_ llx- fm2_ fo1_ glc_ ops_eyJ ya29. "
    "bedrock-api-key- AGE-SECRET-KEY- pat-na1- pat-eu1- cfut_ rnd_ re_ lsv2_pt_ lsv2_sk_ github_pat_ HRKU- AVNS_ "
    "xapp- xoxa- xoxb- xoxc- xoxe- xoxp- xoxr- xoxs- rk_live_ rk_test_": r"[\w-]{19,}+",
    "ghp_ gho_ ghu_ ghs_ ghr_ hf_ gsk_ npm_ r8_ xai- pplx- whsec_ fw_ e2b_ esecret_ rpa_ apify_api_ lin_api_ ntn_ "
    "secret_ shpat_ shpss_ shpca_ dop_v1_ doo_v1_ dor_v1_ nfp_ vcp_ vck_ pul- phx_ napi_ rubygems_ sqp_ squ_ key- "
    "bkua_": r"[A-Za-z0-9]{22,}+",
    "AKIA ASIA": r"[A-Z0-9]{16}\b",
    "AIza AQ.Ab ATATT3 hvs.CAES": r"[\w+/=-]{28,}+",
    "SG.": r"[\w-]{16,32}+\.[\w-]{30,}+",
    "eyJ": r"[\w-]{10,2000}+\.(?:eyJ[\w-]++\.[\w-]*+|[\w-]*+(?:\.[\w-]++){3})",  # A JSON web token.
}
KEY_PREFIXES = [prefix for prefixes in _KEY_SHAPES for prefix in prefixes.split()]
# A key starts a word, or follows a colour, the escape of a control character or a percent-encoded one.
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=\[\d\dm))"
_COMMON_PREFIXES = ("re_", "pa-", "al-", "fc-", "key-", "secret_", "sk_", "rnd_")
# These begin names in code too, though less often. Any other prefix is a vendor's alone.
_NAMING_PREFIXES = ("sk-", "hf_", "npm_", "fw_", "napi_", "xai-", "pul-", "jina_", "e2b_", "rpa_", "vcp_", "rubygems_")
# What follows such a prefix in a real key. In this very form it need not look random, since by chance a few do not.
_ISSUED = {
    "pa- al-": r"(?=.*[a-z])(?=.*[A-Z])[\w-]{43}",
    "sk-": r"(?=.*[a-z])(?=.*[A-Z])[\w-]{22}",
    "re_": r"[^\W_]{8}_[^\W_]{24}",
    "rnd_": r"[^\W_]{28}",
    "key- fc- sk-": r"[a-z0-9]{32}",
    "hf_": r"[^\W_]{34}",
    "npm_": r"[^\W_]{36}",
    "fw_": r"[^\W_]{22,24}",
}
_IN_WORDS = r"(?:[A-Z]*+|(?:(?:^|[A-Z])(?=[a-z]*[aeiouy]|(?<=[AEIOU]))[a-z]{2,}+)*+|[a-z]++)\d*+"
_ODD_TURN = r"[a-z][A-Z](?![a-z]{2})|\d[a-z]"

_compiled = cache(re.compile)  # Most processes never need most of these.


class Rule(NamedTuple):
    """One syntax that holds a secret."""

    kind: str
    cues: tuple[str, ...]
    """The pattern is tried only on a text that has one of these."""
    pattern: str
    """For lower-cased text. Its last group that took part is the secret."""
    accepts: Callable[[str], bool]


def _is_password(value: str) -> bool:
    return is_secret(value, Holds.PASSWORD, Form.SETTING)


def _is_url_password(value: str) -> bool:
    """Manuals are full of URLs whose password is a short word, or says that it is one."""
    value = value.replace("%20", " ")
    is_word = value.isalpha() and value.islower()
    return _is_password(value) and not (is_word and (len(value) < 6 or value.endswith(("password", "pass"))))


def _is_quoted_password(value: str) -> bool:
    return is_secret(value, Holds.PASSWORD, Form.QUOTED)


def _is_token(value: str) -> bool:
    return is_secret(value, Holds.SECRET, Form.LOOSE)


def _is_credential(value: str) -> bool:
    return is_secret(value, Holds.SECRET, Form.LINE) or (is_random(value, 10) and _is_filled(value))


def _is_filled(value: str) -> bool:
    return not is_blank(value)


def _has_session(cookies: str) -> bool:
    values = (pair.partition("=")[2] for pair in cookies.split(";"))
    return "[redacted:" not in cookies and any(is_random(value, 12) for value in values)


_ASSIGNED = r"""\\{0,7}["']?\]?[ \t]{0,9}[:=,][ \t]{0,9}\[?b?\\{0,7}["']?"""
_WORD = r"""(?:'([^'\n]{1,200})'|\\{0,7}"([^"\\\n]{1,200})\\{0,7}"|([^\s"'\\`-][^\s"'\\`]{0,200}+))"""
_FURTHER = r"(?:[^\n|;]|(?<=\\)\n){0,300}?"
_NO_PORT = r"(?!\d{1,5}(?::|\s|$))"
_COOKIES = r"""([\w.-]{1,200}+=[^\r\n"'\\]{1,8192}+)"""
_CLIENTS = ("mysql", "mariadb", "sshpass", "mongo", "sqlcmd", "login", "zip -p")
_LOGINS = ("auth", "login(", "credential(")

RULES = [
    Rule(
        "private-key",
        ("private key",),
        r"-----begin [a-z0-9 ]{0,20}private key[a-z ]{0,9}-----"
        r"((?=[\s\\rn+>#\d:|→-]{0,40}(?:[a-z0-9+/]{16}|proc-type|version:|comment:))(?:[\w\s+/=\\:,.?]|-(?!-))++)",
        bool,
    ),
    # Once its end is in sight, anything may stand between its lines: numbers, a diff's marks, or a program's quotes.
    Rule(
        "private-key",
        ("private key",),
        r"-----begin [a-z0-9 ]{0,20}private key[a-z ]{0,9}-----"
        r"((?=(?:[^-]|-(?!--)){0,200}?[a-z0-9+/]{60})(?:[^-]|-(?!----))++)-{5,6}end ",
        bool,
    ),
    Rule("private-key", ("private-lines",), r"private-lines: \d+\s+((?:[a-z0-9+/=]{16,}+\s{0,2})++)", bool),
    Rule(
        "auth",
        ("authorization",),
        rf"authorization{_ASSIGNED}(?:bearer|basic|token|api-?key|key|bot|negotiate|ntlm|ssws|splunk|oauth) +"
        r"([\w.~+/:|-]{6,}+=*+)(?![(\[]|(?<=_token=))",
        _is_credential,
    ),
    Rule(
        "auth",
        ("authorization",),
        rf"authorization(?<![a-z_]authorization){_ASSIGNED}(?:[a-z-]{{2,20}} )?([\w.~+/:-]{{20,}}+=*+)(?![(\[])",
        is_random,
    ),
    Rule("auth", ("bearer",), r"bearer(?: +|%20)([\w.~+/|%-]{12,}+=*+)(?![(\[])", _is_token),
    Rule("cookie", ("cookie",), rf"cookie(?:{_ASSIGNED}| ['\"]?){_COOKIES}", _has_session),
    Rule("cookie", ("curl ",), rf" -b ['\"]{_COOKIES}", _has_session),
    Rule("cookie", ("cookie",), r"\t(?:true|false)\t\d{1,12}\t[^\t\n]{1,80}\t(\S++)", is_random),
    Rule(
        "password",
        ("@",),
        r"""://[^\s/:?#\["']{0,200}+:(?!\d{1,5}[/?#,])((?:[^\s"'@\\]{0,200}+@){0,2}?[^\s"'@\\]{0,200}+)"""
        r"""@(?![^\s/"'?,\\]{0,200}@)""",
        _is_url_password,
    ),
    Rule("password", ("@",), r"://(?<!ssh://)([\w.~-]{16,200}+)(?::|:x-oauth-basic)?@", is_random),
    Rule("password", ("@tcp(",), r":([^\s:\"']{1,200}?)@tcp\(", _is_password),
    Rule("password", ("sqlplus ", "jdbc:"), r"(?:sqlplus |:thin:)\w{1,40}/([^\s@]{1,200}+)@", _is_password),
    Rule("password", (":5432:",), r":5432:[\w*-]{1,64}:[\w*.@-]{1,64}:([^\s\"\\]++)", _is_password),
    Rule("password", ("$",), r"\$(?:2[aby]|[16y]|apr1|argon2id?)\$([\w./$=,+]{24,}+)", _is_filled),
    Rule(
        "password",
        ("curl ", "--user"),
        r""" (?:-u ?|--(?:proxy-)?user[ =])\\?["']?[^\s:"']{0,100}+:([^\s"'\\`]{1,200}+)""",
        lambda value: _is_password(value) and not value.isdigit(),
    ),
    Rule("password", ("curl ",), r""" -u ["']?([\w-]{16,200}+):(?![^\s"'])""", is_random),
    Rule("password", _CLIENTS[:2], rf"(?:mysql|mariadb){_FURTHER} -p{_NO_PORT}{_WORD}", _is_password),
    Rule(
        "password",
        _CLIENTS[2:],
        rf"(?:sshpass|mongo(?:sh|dump|restore)? |sqlcmd| login|zip(?= -p)){_FURTHER}(?<= )-p ?{_NO_PORT}{_WORD}",
        _is_password,
    ),
    Rule("password", ("redis-cli",), rf"redis-cli{_FURTHER} (?:-a|auth) {_WORD}", _is_password),
    Rule("password", ("ldap",), rf"ldap[a-z]{{3,8}} {_FURTHER} -w {_WORD}", _is_password),
    Rule(
        "password", ("htpasswd -",), rf"htpasswd(?: -[a-z]{{1,5}}){{1,3}} \S{{1,200}} \S{{1,80}} {_WORD}", _is_password
    ),
    Rule(
        "password",
        ("-stdin", "sudo -s", "chpasswd", "--with-token"),
        rf"echo (?:-n )?{_WORD} ?\| ?[^\n|]{{0,200}}?(?:password-stdin|sudo -s|chpasswd|--with-token)",
        _is_password,
    ),
    Rule("password", ("identified ",), rf"identified (?:with \w{{1,40}} )?by (?=\\?['\"]){_WORD}", _is_password),
    Rule(
        "password",
        _LOGINS,
        r"""(?:auth ?= ?|auth|login|credential)\((?:\\{0,7}["'][^"'\n]{0,80}["']|[\w.]{1,40}), ?"""
        rf"""(?=\\{{0,7}}["']){_WORD}\)""",
        _is_quoted_password,
    ),
    Rule(
        "secret",
        ("sig=", "signature="),
        r"(?:[?&;]|\\u0026|, ?)(?:[a-z-]{0,12}signature|sig)=([\w%+/=.~-]{16,}+)",
        is_random,
    ),
    Rule("password", ("securestring ",), rf"convertto-securestring (?:-string )?{_WORD}", _is_password),
    Rule("secret", (" login ",), r"(?:wandb|vault) login (?:--\w{1,20} )?([\w.-]{20,}+)", is_random),
    Rule("secret", ("code=", "appid="), r"[?&](?:code|appid)=([\w%/=.~-]{20,}+)", is_random),
    Rule(
        "secret",
        ("hook",),
        r"(?:hooks\.slack\.com/[a-z]{1,12}/|discord(?:app)?\.com/api/webhooks/|webhook\.office\.com/webhookb2/"
        r"|hooks\.zapier\.com/hooks/catch/)([\w/@-]{12,}+)",
        lambda value: is_random(value, 12) and _is_filled(value),
    ),
    Rule("key", (":aa",), r":(?<=\d{8}:)(aa[\w-]{30,40}+)", is_random),  # A Telegram bot's.
    # Azure's keys have a mark in their middle.
    Rule(
        "key",
        ("jqqj99", "+ast", "azca", "acdb"),
        r"(?<![a-z0-9+/])([a-z0-9+/]{33,76}"
        r"(?:jqqj99[a-z0-9]{26}|(?:\+ast|acdb)[a-z0-9+/]{6}==|azca[a-z0-9+/]{6}=))(?![a-z0-9+/])",
        is_random,
    ),
    Rule("key", ("8q~",), r"(?<![\w~.-])([\w~.-]{3}8q~[\w~.-]{31,34})", is_random),
]


def find_shapes(text: str, lowered: str, *, may_hold_prefix: bool) -> Iterator[tuple[int, int, str]]:
    """The start, the end and the kind of each secret. `lowered` is the same text in lower case."""
    for prefixes, rest in _KEY_SHAPES.items():
        for prefix in filter(text.__contains__, _prefixes(prefixes, may_hold_prefix)):
            # The literal comes first, since that makes the search fast.
            for match in _compiled(re.escape(prefix) + rest, re.ASCII).finditer(text):
                if _compiled(_WORD_START).match(text, match.start()) and _is_key(prefix, match[0][len(prefix) :]):
                    yield *match.span(), "key"
    for kind, cues, pattern, accepts in RULES:
        if any(map(lowered.__contains__, cues)):
            for match in _compiled(pattern).finditer(lowered):
                start, stop = match.span(match.lastindex or 0)
                if accepts(text[start:stop]):
                    yield start, stop, kind


@cache
def _prefixes(listed: str, with_separated: bool) -> list[str]:
    return [prefix for prefix in listed.split() if with_separated or not {"_", "-"} & {*prefix}]


def _is_key(prefix: str, rest: str) -> bool:
    """Whether what follows a prefix is a key, and no name that starts alike nor a blank such as `sk-xxxx`."""
    if prefix == "eyJ":
        return True
    if len(set(rest)) < 2 or _compiled(r"(?i)x{6}|your[-_]|example$").search(rest):
        return False
    longest = max(pieces := _compiled(r"[-_]").split(rest), key=len)
    is_vendors = prefix not in _COMMON_PREFIXES + _NAMING_PREFIXES or any(
        prefix in prefixes.split() and _compiled(form).fullmatch(rest) for prefixes, form in _ISSUED.items()
    )
    if is_vendors and not all(map(_compiled(_IN_WORDS).fullmatch, _compiled(r"[-_.]").split(rest))):
        return True
    if prefix in _COMMON_PREFIXES:
        return is_random(longest, 20) or (len(rest) >= 24 and _is_scrambled(rest))
    return (
        _is_scrambled(rest)
        or is_random(rest)
        or is_random(longest)
        or is_random("".join(pieces))
        or (len(longest) >= 16 and not _compiled(r"(?:[A-Z][a-z]{2,}+){3}").search(longest))
    )


def _is_scrambled(text: str) -> bool:
    """Whether it has both cases, and changes between them and digits where no word would begin."""
    return text not in (text.lower(), text.upper()) and len(_compiled(_ODD_TURN).findall(text)) >= 3
