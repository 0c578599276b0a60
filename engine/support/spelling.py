"""Whether a name that someone wrote is a near miss of a real one. All kinds of rule ask here."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_SERVER = re.compile(r".*(?:[./]|__)(?=.)|mcp_[^_]+_(?=.)")
_GLOB = re.compile(r"(\*?)([^*?\[]+)(\*?)")
_DOUBLED = re.compile(r"(\D)(?=\1)")
_PLURALS = (("", "s"), ("", "es"), ("y", "ies"))
_SLIP_LETTERS_MIN = 3

# Words that are common in names and one slip from another such word. Between two of them, the difference is meant.
_ORDINARY = frozenset(
    """
    async sync auto audio back pack bank bill fill kill call mail fail cache case cast cost cart card chart chat char
    cat cut put get set let net git clear clean clone close code mode node note vote move more count mount data date
    rate late edit exit email file find bind form from fork work word head read lead load loan real reader header
    host post port sort hook book look lock block clock line link lint list last live like log tag bag blog logo
    map max mix page pager pay play plan pull poll push preview review rule role run send spend seed feed sell shell
    cell show stop step start star state stat status store score scan span spam task ask test text next tool top pop
    unload upload user write writer
    """.split()  # noqa: SIM905
)


@lru_cache(16384)
def is_near_miss(written: str, real: str) -> bool:
    """Whether they differ, but only in case, separators, plurals, the order of two words, or one slip in a word.

    A slip is a letter that is added, dropped, changed or swapped with the next. Another number is no slip.
    """
    return written != real and _are_alike(_words(written), _words(real))


@lru_cache(16384)
def misses_tool(written: str, tool: str) -> bool:
    """`is_near_miss` for a tool. Either may lack an MCP server's name, and `written` may start or end with *."""
    if written == tool or not (glob := _GLOB.fullmatch(written)):
        return False
    is_open_left, stem, is_open_right = glob.groups()
    if not (is_open_left or is_open_right):
        pairs = ((written, tool), (written, _bare(tool)), (_bare(written), tool))
        return any(_are_alike(_words(one), _words(other)) for one, other in pairs)
    wanted = _words(stem)
    for words in (_words(tool), _words(_bare(tool))):
        # `read_*` asks for more than `read`.
        first, last = int(bool(is_open_left) and not stem[0].isalnum()), len(words) - len(wanted)
        for start in range(first, last + 1 - (bool(is_open_right) and not stem[-1].isalnum())):
            is_anchored = (is_open_left or start == 0) and (is_open_right or start == last)
            if is_anchored and _are_alike(wanted, words[start : start + len(wanted)]):
                return True
    return False


def _bare(tool: str) -> str:
    return tool[server.end() :] if (server := _SERVER.match(tool)) else tool


def _words(name: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(name)]


def _are_alike(first: list[str], second: list[str]) -> bool:
    if not first or not second:
        return False
    short, long = sorted(("".join(first), "".join(second)), key=len)
    if short == long or (len(first) == 2 and first == second[::-1]):
        return True
    if len(short) < min(len(long), _SLIP_LETTERS_MIN):
        return False  # `cp` and `scp`, or `sh` and `ssh`, are different tools.
    if _DOUBLED.sub("", short) == _DOUBLED.sub("", long):
        return True
    if len(first) == len(second):
        return all(map(_is_same_word, first, second))
    # The words are divided differently, so what the names do not share is taken as one word.
    while first and second and first[0] == second[0]:
        first, second = first[1:], second[1:]
    while first and second and first[-1] == second[-1]:
        first, second = first[:-1], second[:-1]
    return _is_same_word("".join(first), "".join(second))


def _is_same_word(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    if short == long:
        return True
    if len(short) < 2 or re.sub(r"\D", "", short) != re.sub(r"\D", "", long):
        return False
    if any(short.endswith(end) and short.removesuffix(end) + plural == long for end, plural in _PLURALS):
        return True
    if short in _ORDINARY and long in _ORDINARY:
        return False
    at = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    if len(short) < len(long):
        return short[at:] == long[at + 1 :]
    is_swap = short[at : at + 2] == long[at : at + 2][::-1] and short[at + 2 :] == long[at + 2 :]
    return is_swap or (len(short) >= _SLIP_LETTERS_MIN and short[at + 1 :] == long[at + 1 :])
