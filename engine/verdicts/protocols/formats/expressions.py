"""Parse one CSP expression. It keeps its own stacks, so that nesting has no limit."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tracestore.engine.verdicts.protocols.formats.tokens import Token, Tokens, event_name
from tracestore.engine.verdicts.protocols.processes import terms
from tracestore.engine.verdicts.protocols.processes.systems import Process


def _interleaved(*parts: Process) -> Process:
    """`P ||| Q ||| ...` as a balanced tree, so that a step of one part rebuilds log n nodes and not n."""
    while len(parts) > 1:
        parts = (*map(terms.Parallel, parts[::2], parts[1::2]), *parts[len(parts) // 2 * 2 :])
    return parts[0]


# From the loosest to the tightest, as in CSPm.
_ORDER = ["(", "\\", "|||", "[|", "|~|", "[]", "/\\", "[>", ";", "->"]
_RANKS = {sign: rank for rank, sign in enumerate(_ORDER)} | {">>": _ORDER.index("[|")}
_BINARY: dict[str, Callable[..., Process]] = {
    "|||": _interleaved,
    "|~|": terms.InternalChoice,
    "[]": terms.ExternalChoice,
    "/\\": terms.Interrupt,
    "[>": terms.Timeout,
    ";": terms.Sequential,
}
_OF_MANY = ("[]", "|~|", "|||")


class _Pending(NamedTuple):
    """An operator that waits for its last operand."""

    token: Token
    rank: int
    make: Callable[..., Process]
    arity: int


class Expression:
    """The parser of one expression."""

    def __init__(self, tokens: Tokens, references: list[Token]) -> None:
        """The names of processes that it uses are added to `references`."""
        self._tokens, self._references = tokens, references
        self._operands: list[Process] = []
        self._pending: list[_Pending] = []

    def parse(self) -> Process:
        self._operand()
        while self._operator():
            pass
        self._reduce(0)
        if self._pending:
            raise self._pending[-1].token.error("this ( is never closed")
        return self._operands.pop()

    def _operand(self) -> None:
        tokens = self._tokens
        while True:
            if (token := tokens.take()).is_("("):
                self._pending.append(_Pending(token, 0, terms.Stop, 0))
            elif token.kind in ("name", "quoted") and tokens.accept("->"):
                self._pending.append(_Pending(token, _RANKS["->"], partial(terms.Prefix, event_name(token)), 1))
            elif token.is_("true", "false") and tokens.accept("&"):
                self._pending.append(_Pending(token, _RANKS["->"], partial(terms.Guard, token.is_("true")), 1))
            else:
                break
        if token.kind != "name" or tokens.peek().is_("="):
            raise token.unexpected("a process: STOP, SKIP, a name, or an event and ->")
        if token.is_("STOP", "SKIP"):
            self._operands.append(terms.Stop() if token.is_("STOP") else terms.Skip())
        else:
            self._references.append(token)
            self._operands.append(terms.Variable(token.text))

    def _operator(self) -> bool:
        token = self._tokens.peek()
        if not token.is_(")", "[[", "\\", "[|", ">>", *_BINARY):
            return False
        self._tokens.take()
        if token.is_(")"):
            self._reduce(0)
            if not self._pending:
                raise token.error("this ) closes nothing")
            self._pending.pop()
        elif token.is_("[["):
            self._operands.append(terms.Rename(self._operands.pop(), self._pairs()))
        elif token.is_("\\"):
            self._reduce(0)
            self._operands.append(terms.Hiding(self._operands.pop(), self._events()))
        else:
            self._binary(token)
            self._operand()
        return True

    def _binary(self, token: Token) -> None:
        rank, make = _RANKS[token.text], _BINARY.get(token.text)
        # Those with a set group to the left. The rest are associative, and are cheaper to unfold from the right.
        self._reduce(rank - 1 if token.is_("[|", ">>") else rank)
        if token.is_("[|"):
            make = partial(terms.Parallel, sync=self._events())
            self._tokens.expect("|]")
        make = make or partial(terms.Pipe, channel=self._events())
        goes_on = token.is_(*_OF_MANY) and self._pending and self._pending[-1].rank == rank
        self._pending.append(_Pending(token, rank, make, self._pending.pop().arity + 1 if goes_on else 2))

    def _reduce(self, rank: int) -> None:
        """Apply the pending operators that bind tighter than this."""
        while self._pending and self._pending[-1].rank > rank:
            _, _, make, arity = self._pending.pop()
            self._operands[-arity:] = [make(*self._operands[-arity:])]

    def _events(self) -> list[str]:
        self._tokens.expect("{")
        events: list[str] = []
        while not self._tokens.accept("}"):
            if events and not self._tokens.accept(","):
                raise self._tokens.peek().unexpected("',' or '}'")
            events.append(self._tokens.event())
        return events

    def _pairs(self) -> list[tuple[str, str]]:
        pairs: list[tuple[str, str]] = []
        while not pairs or self._tokens.accept(","):
            old = self._tokens.event()
            self._tokens.expect("<-")
            pairs.append((old, self._tokens.event()))
        self._tokens.expect("]]")
        return pairs
