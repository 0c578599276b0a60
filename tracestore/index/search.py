"""Find text in what was said, and in the arguments of tool calls. DuckDB does the scanning."""

import re
import tempfile
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec

from tracestore.errors import InputError, QueryError
from tracestore.index.database import literal
from tracestore.values import printable

CALL = "call"
"""The role of a hit in a tool call's arguments."""

ROLES = ("system", "user", "assistant", "reasoning", "tool", CALL)
ALL = "all"

METADATA = ("id", "campaign", "agent", "source", "project", "scenario", "ending", "model", "called")
"""The roles of hits in what names and describes a run. `called` is for the name of a tool that it called."""

Sql = Callable[[str], Iterable[tuple[Any, ...]]]

_SPOOL_BYTES = 16 << 20
_ID_CHARS_MIN = 6
_LAST_HITS_MAX = 999_999  # DuckDB's `arg_max` keeps no more.

_METADATA = """
    SELECT run_id, 0 AS seq, role, text FROM (
        SELECT run_id, run_id AS id, campaign, agent, source, project, scenario_id AS scenario,
            terminal_reason AS ending
        FROM runs
    ) UNPIVOT (text FOR role IN (id, campaign, agent, source, project, scenario, ending))
    UNION ALL
    SELECT run_id, min(seq), 'model', model FROM cache.calls SEMI JOIN selected USING (run_id) GROUP BY run_id, model
    UNION ALL
    SELECT run_id, min(seq), 'called', tool FROM tool_calls GROUP BY run_id, tool"""

# JSON's escapes, undone. A control character, which JSON never holds bare, stands for a backslash meanwhile.
_UNESCAPED_ARGS = r"""
    replace(replace(replace(replace(replace(replace(
        args::VARCHAR, '\\', chr(1)), '\"', '"'), '\n', chr(10)), '\t', chr(9)), '\r', chr(13)), chr(1), '\')"""


class Hit(msgspec.Struct, gc=False):
    """A message, or a tool call's arguments, in which a search found its text."""

    run_id: str
    seq: int
    role: str
    """That of the message, `call` for arguments, or the kind of metadata, such as `agent`."""
    text: str
    """All of it."""
    tool: str | None
    start: int
    end: int
    """The first match is `text[start:end]`."""


class LastHits(NamedTuple):
    """The last hits of a search, and how many it has in all, in how many runs."""

    hits: list[Hit]
    total: int
    runs: int


class Counts(NamedTuple):
    """The number of hits in each run that has any, and the roles that they have."""

    by_run: dict[str, int]
    roles: set[str]


class Search(NamedTuple):
    """What to look for, and where. Its methods take a selection's `sql`, and look in that selection's runs."""

    text: str
    roles: Sequence[str] = ()
    tools: Sequence[str] = ()
    regex: bool = False
    match_case: bool = False
    metadata: bool = False

    def hits(self, sql: Sql, per_run_max: int | None = None) -> Iterator[Hit]:
        """The hits in the order of runs and then of events. With `per_run_max`, only each run's first so many."""
        pattern = self._pattern(sql)
        matching = self._matching(pattern)
        if per_run_max is not None:
            first = f"arg_min(hit, (seq, place), {per_run_max:d})"
            matching = f"SELECT unnest({first}, recursive := true) FROM ({matching}) AS hit GROUP BY hit.run_id"
        return _in_order(sql(f"SELECT {_located(pattern)} FROM ({matching}) AS said JOIN selected USING (run_id)"))

    def last(self, sql: Sql, count: int) -> LastHits:
        """The last so many of `hits`. No other text leaves the database, and a common word is in most of a store's."""
        if count > _LAST_HITS_MAX:
            raise InputError(f"the limit can be at most {_LAST_HITS_MAX:,}. Without one, JSON has every hit")
        pattern = self._pattern(sql)
        order = "(selected.place, seq, hit.place, role, if(hit.place >= 0, '', text))"  # That of `_in_order`.
        # For a count with DISTINCT, DuckDB would first gather every text in memory.
        query = f"""
            SELECT {_located(pattern)}, total, runs FROM (
                SELECT count(*) AS total, list_unique(list(selected.place)) AS runs,
                    unnest(arg_max(hit, {order}, {count:d}), recursive := true)
                FROM ({self._matching(pattern)}) AS hit JOIN selected USING (run_id)
            ) AS said JOIN selected USING (run_id)"""
        rows = list(sql(query))
        total, runs = rows[0][-2:] if rows else (0, 0)
        return LastHits(list(_in_order(row[:-2] for row in rows)), total, runs)

    def counts(self, sql: Sql) -> Counts:
        """No text leaves the database for these, so this is quicker than `hits`."""
        matching = self._matching(self._pattern(sql))
        rows = list(sql(f"SELECT run_id, role, count(*) FROM ({matching}) GROUP BY GROUPING SETS (run_id, role)"))
        return Counts({run_id: count for run_id, _, count in rows if run_id}, {role for _, role, _ in rows if role})

    def narrowed(self, roles: set[str]) -> "Search":
        """This search, once its hits are known to have only these roles. It skips the tables that hold none."""
        # A message may have a role of the agent's own, even one that is named like metadata.
        kept = sorted(roles) if roles and roles <= {*ROLES} else self.roles
        return self._replace(roles=kept, metadata=self.metadata and not roles.isdisjoint(METADATA))

    def _pattern(self, sql: Sql) -> str:
        if not (text := printable(self.text)):
            raise InputError("the text to look for is empty")
        if unknown := [role for role in self.roles if role not in (*ROLES, ALL)]:
            raise InputError(f"there is no role {unknown[0]!r}: choose from {', '.join(ROLES)} or {ALL}")
        if self.regex:
            _check(sql, text)
        # RE2 skips ahead to a word's first letters in any case, which is faster than `lower` or ILIKE.
        return f"(?{'' if self.match_case else 'i'}m:{text if self.regex else _spellings(text, self.match_case)})"

    def _matching(self, pattern: str) -> str:
        """SQL for the texts that match. The pattern is written out, since DuckDB compiles a constant one only once."""
        found = literal(pattern)
        # Escapes cannot hide a text that has nothing to escape, so then only the arguments that hold it are unescaped.
        is_bare = not self.regex and re.search(r'["\\\x00-\x1f]', self.text) is None
        of_roles = "true" if ALL in self.roles else _among("role", self.roles) if self.roles else "role != 'system'"
        of_tools = _among("tool", self.tools) if self.tools else "true"
        said = f"""
            FROM (
                SELECT run_id, seq, role, text, tool, place FROM messages
                UNION ALL
                SELECT run_id, seq, '{CALL}', {_UNESCAPED_ARGS}, tool, NULL FROM tool_calls
                WHERE {f"regexp_matches(args::VARCHAR, {found}) AND" if is_bare else ""} args::VARCHAR != 'null'
            ) WHERE {of_roles} AND {of_tools} AND regexp_matches(text, {found})"""
        if not self.metadata:
            return said
        # An id is random, so a short text would be found in many by chance.
        id_start = literal(f"^{pattern}")
        return f"""
            {said} UNION ALL
            SELECT run_id, seq, role, text, NULL, -1 FROM ({_METADATA})
            WHERE if(role = 'id', length(regexp_extract(text, {id_start})) >= {_ID_CHARS_MIN},
                regexp_matches(text, {found}))"""


def _located(pattern: str) -> str:
    """SQL for the columns that `_in_order` takes."""
    return f"""
        selected.place, said.place, run_id, seq, role, text, tool,
        length(regexp_replace(text, {literal(f"{pattern}(?s:.*)")}, '')) AS start,
        start + length(regexp_extract(text, {literal(pattern)}))"""


def _check(sql: Sql, pattern: str) -> None:
    try:
        for form in (pattern, f"(?:{pattern})"):
            sql(f"SELECT regexp_matches('', {literal(form)})")
    except QueryError as error:
        cause = str(error).removeprefix("Invalid Input Error: ").partition("\n")[0]
        raise InputError(f"{pattern!r} is not a regular expression in RE2's syntax: {cause}") from None


def _spellings(text: str, match_case: bool) -> str:
    """A pattern for this text, with accents composed or not. RE2 folds single letters only, and so not ß to ss."""
    composed, pattern = unicodedata.normalize("NFC", text), []
    for piece in composed if match_case else re.findall("(?si)ss|.", composed):
        forms = {piece, unicodedata.normalize("NFD", piece)}
        if not match_case and not (piece.isascii() and len(piece) == 1):
            forms |= {"ß", "ss"} if piece.casefold() == "ss" else {piece.casefold(), piece.upper()}
        escaped = ["".join(_escaped(char, match_case) for char in form) for form in sorted(forms)]
        pattern.append(escaped[0] if len(escaped) == 1 else f"(?:{'|'.join(escaped)})")
    return "".join(pattern)


def _escaped(char: str, match_case: bool) -> str:
    if char in "kKsS" and not match_case:  # RE2 knows a third form of these, which would keep it from skipping ahead.
        return f"(?-i:[{char}{char.swapcase()}])"
    return char if char.isalnum() else f"\\x{{{ord(char):x}}}"


def _among(column: str, names: Sequence[str]) -> str:
    return f"{column} IN ({', '.join(literal(printable(name)) for name in names)})"


def _in_order(rows: Iterable[Sequence[Any]]) -> Iterator[Hit]:
    """Sort by way of a temporary file, with one run's hits in memory at a time. ORDER BY would hold every text."""
    extents: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES) as spool:
        for run, hits in groupby(rows, itemgetter(0)):
            start = spool.tell()
            spool.writelines(msgspec.json.encode(hit[1:]) + b"\n" for hit in hits)
            extents[run].append((start, spool.tell() - start))
        for run in sorted(extents):
            found = []
            for start, size in extents[run]:
                spool.seek(start)
                found += msgspec.json.Decoder().decode_lines(spool.read(size))
            # The calls that one reply asks for come after what it says.
            found.sort(key=lambda row: (row[2], row[0] is None, row[0] or 0, row[3:5]))
            yield from (Hit(*row[1:]) for row in found)
