"""A file of protocols: patterns in words, CSP definitions, and the lines that say how runs become events."""

import difflib

from tracestore.engine.verdicts.protocols.formats.expressions import Expression
from tracestore.engine.verdicts.protocols.formats.patterns import FORMS, parse_pattern
from tracestore.engine.verdicts.protocols.formats.tokens import Token, Tokens, event_name
from tracestore.engine.verdicts.protocols.processes.compiler import TermGraph, UnguardedRecursion
from tracestore.engine.verdicts.protocols.processes.systems import LTS, Process
from tracestore.engine.verdicts.protocols.processes.terms import ExternalChoice, Recursion, Variable
from tracestore.engine.verdicts.protocols.protocol import Protocol
from tracestore.errors import InputError

UNNAMED = "Main"

_PATTERN_WORDS = ("before", "never", "eventually", "at")


class Script:
    """The parsed text of one file of protocols."""

    def __init__(self, text: str, unnamed: str = UNNAMED) -> None:
        """An expression that is given no name is called `unnamed`."""
        self._tokens, self._unnamed = Tokens(text), unnamed
        self._definitions: dict[str, Process] = {}
        self._patterns: dict[str, tuple[LTS, str | None]] = {}
        self._places: dict[str, Token] = {}
        self._references: list[Token] = []
        self._per: str | None = None
        self._globs: dict[str, list[str]] = {"watch": [], "ignore": [], "exact": []}
        while self._tokens.peek().kind != "end":
            self._statement()
        if not self._places:
            raise InputError(f"it holds no protocol. Write CSP, such as P = a -> P, or {FORMS}")
        self._check_definitions()

    @property
    def main(self) -> list[str]:
        """The first definition, which the others serve, and every pattern."""
        first = next(iter(self._definitions), None)
        return [name for name in self._places if name == first or name in self._patterns]

    def protocol(self, name: str) -> Protocol:
        if name not in self._places:
            raise InputError(f"it defines no {name!r}: choose from {', '.join(list(self._places)[:20])}")
        watch, ignore, exact = self._globs["watch"], self._globs["ignore"], self._globs["exact"]
        if name in self._patterns:
            system, per = self._patterns[name]
            return Protocol(system, name, per=per or self._per, ignore=ignore, exact=exact, is_pattern=True)
        process = Recursion(name, self._definitions[name], self._definitions)
        return Protocol(process, name, per=self._per, watch=watch, ignore=ignore, exact=exact)

    def _statement(self) -> None:
        tokens = self._tokens
        first, second = tokens.peek(), tokens.peek(1)
        if first.kind == "name" and second.is_("="):
            if first.is_("STOP", "SKIP"):
                raise first.error(f"{first.text} cannot be defined again")
            tokens.take(), tokens.take()
            self._define(first.text, first)
            return
        line = tokens.rest_of_line()
        is_worded = all(token.kind != "sign" or token.is_(",", ":") for token in line)
        if not is_worded or first.is_("STOP", "SKIP"):
            if self._definitions:
                raise first.unexpected("an operator, or a name and =")
            self._define(self._unnamed, first)
            return
        if first.is_("per", *self._globs) and not second.is_(":", *_PATTERN_WORDS):
            self._directive(line)
        else:
            self._pattern(line)
        for _ in line:
            tokens.take()

    def _claim(self, name: str, place: Token) -> str:
        if name in self._places:
            raise place.error(f"{name} is already defined, on line {self._places[name].line}")
        self._places[name] = place
        return name

    def _define(self, name: str, place: Token) -> None:
        self._definitions[name] = Expression(self._tokens, self._references).parse()
        self._claim(name, place)
        after, before = self._tokens.peek(), self._tokens.peek(-1)
        if after.kind != "end" and after.line == before.line and not self._tokens.peek(1).is_("="):
            raise after.unexpected("an operator")

    def _directive(self, line: list[Token]) -> None:
        word, *given = (token for token in line if not token.is_(","))
        if not given or (word.is_("per") and (given[1:] or self._per)):
            raise word.error("write one `per ARGUMENT` a file" if word.is_("per") else "expected names after this")
        if word.is_("per"):
            self._per = event_name(given[0])
        else:
            self._globs[word.text] += (token.text for token in given)

    def _pattern(self, line: list[Token]) -> None:
        is_named = len(line) > 2 and line[1].is_(":")
        name = line[0].text if is_named else " ".join(token.text for token in line).replace(" ,", ",")
        self._patterns[self._claim(name, line[0])] = parse_pattern(line[2:] if is_named else line)

    def _check_definitions(self) -> None:
        for token in self._references:
            if token.text not in self._definitions:
                close = difflib.get_close_matches(token.text, [*self._definitions, "STOP", "SKIP"], 1)
                hint = f"Did you mean {close[0]}?" if close else "After an event, write -> and a process"
                raise token.error(f"no process is named {token.text}. {hint}")
        try:
            TermGraph(Recursion("", ExternalChoice(*map(Variable, self._definitions)), self._definitions))
        except UnguardedRecursion as error:
            raise self._places[error.name].error(error.cause) from None


def parse_process(text: str) -> Process:
    """The first process or pattern of this text."""
    script = Script(text)
    return script.protocol(script.main[0]).process
