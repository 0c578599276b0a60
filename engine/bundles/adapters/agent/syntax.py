"""Split a shell script into simple commands, and mark whatever only a running shell could know.

`shlex` will not do: it forgets what was quoted, and knows nothing of here-documents or substitutions.
"""

import os
import re
from dataclasses import dataclass, field

from tracestore.engine.bundles.adapters.adapter import Inexpressible
from tracestore.engine.bundles.adapters.agent.printing import unescaped

_BLANK = re.compile(r"([ \t]|\\\n)*(#[^\n]*)?")
_REDIRECT = re.compile(r"(\d*)(<<<|<<-|<<|&>>|&>|>>|>&|<&|>\||<>|<(?!\()|>(?!\())")
_OPERATOR = re.compile(r"&&|\|\||;;|\|&|[;&|()\n]")
_PLAIN = re.compile(r"""[^ \t\n;&|()<>'"\\$`]+""")
_SINGLE = re.compile(r"'([^']*)'")
_ANSI = re.compile(r"\$'((?:[^'\\]|\\.)*)'", re.DOTALL)
_EXPANSION = re.compile(r"\$(\w+|[@*#?$!\[-]|\{[^}]*\})|`(?:[^`\\]|\\.)*`", re.DOTALL)
_NESTING = re.compile(r"""\\.|'[^']*'|[()]""", re.DOTALL)
_PATTERN = re.compile(r"[*?]|\[.+\]|\{[^{}]*(,|\.\.)[^{}]*\}|^~")
_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*=")

_OPENERS = {"if", "while", "until", "for", "select", "case", "{"}
_CLOSERS = {"fi", "done", "esac", "}"}
_FILLERS = {"then", "elif", "else", "do", "!"}

SUBSTITUTION = "a substitution"


@dataclass
class Word:
    """One word of a command, with its quotes removed."""

    text: str
    inexact: str | None = None
    """What in it the shell would expand, if anything."""
    quoted: bool = False
    assigns: bool = False

    def exact(self) -> str:
        if self.inexact:
            raise Inexpressible(f"it has {self.inexact}: {self.text[:60]}")
        return self.text


@dataclass
class Redirect:
    """One `<`, `>` or here-document of a command."""

    descriptor: str
    operator: str
    word: Word
    """The file's name or, for a here-document, its body."""


@dataclass
class SimpleCommand:
    """Words and redirects, up to the next operator."""

    after: str = ";"
    """The operator before it."""
    nested: bool = False
    """Whether it is in a loop, a condition or a group, so that how often it ran is not known."""
    words: list[Word] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)


def parse_script(text: str) -> list[SimpleCommand]:
    return _Parser(text).commands()


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._place = text, 0
        self._documents: list[Redirect] = []

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._place):
            self._place = match.end()
        return match

    def _ahead(self, *texts: str) -> bool:
        return self._text.startswith(texts, self._place)

    def commands(self) -> list[SimpleCommand]:
        commands, depth = [SimpleCommand()], 0
        while self._take(_BLANK) and self._place < len(self._text):
            command = commands[-1]
            if redirect := self._take(_REDIRECT):
                self._take(_BLANK)
                command.redirects.append(Redirect(redirect[1], redirect[2], self._word()))
                if redirect[2] in ("<<", "<<-"):
                    self._documents.append(command.redirects[-1])
            elif operator := self._take(_OPERATOR):
                depth = max(depth + (operator[0] == "(") - (operator[0] == ")"), 0)
                if operator[0] == "\n":
                    self._read_documents()
                if command.words or command.redirects or (operator[0] != "\n" and command.after != "|"):
                    commands.append(SimpleCommand(operator[0].replace("|&", "|")))
            elif (word := self._word()).quoted or command.words or word.text not in _OPENERS | _CLOSERS | _FILLERS:
                command.words.append(word)
                command.nested = depth > 0
            else:
                depth = max(depth + (word.text in _OPENERS) - (word.text in _CLOSERS), 0)
                if word.text in ("for", "select", "case"):  # The words after these are no command.
                    command.words.append(Word(":"))
        self._read_documents()
        return [command for command in commands if command.words or command.redirects]

    def _word(self) -> Word:
        word, bare = Word("", assigns=bool(_ASSIGNMENT.match(self._text, self._place))), ""
        start = self._place
        while self._place < len(self._text):
            if plain := self._take(_PLAIN):
                word.text += plain[0]
                bare += plain[0]
                continue
            if self._ahead("\\"):
                word.text += self._text[self._place + 1 : self._place + 2].strip("\n")
                word.quoted, self._place = True, self._place + 2
            elif single := self._take(_SINGLE):
                word.text, word.quoted = word.text + single[1], True
            elif ansi := self._take(_ANSI):
                word.text += os.fsdecode(unescaped(ansi[1], "quotes").partition(b"\0")[0])
                word.quoted = True
            elif self._ahead('"', '$"'):
                self._place, word.quoted = self._text.index('"', self._place) + 1, True
                self._expanded(word, '"')
            elif self._ahead("$", "`", "<(", ">("):
                self._expansion(word)
            else:
                break
            bare += "_"
        if self._place == start or self._ahead("'"):
            raise Inexpressible("its script has an open quote, or a redirect with no file")
        if not word.assigns and _PATTERN.search(bare):
            word.inexact = word.inexact or "a glob, braces or ~"
        return word

    def _expanded(self, word: Word, closer: str) -> None:
        """Add to a word the text in double quotes or, with no `closer`, in a here-document."""
        pieces, special = [], re.compile(rf"\\[$`\\\n{closer}]|[$`{closer}]")
        while found := special.search(self._text, self._place):
            pieces.append(self._text[self._place : found.start()])
            self._place = found.end()
            if found[0] == closer:
                break
            if found[0].startswith("\\"):
                pieces.append(found[0][1].strip("\n"))
            else:
                self._place = found.start()
                self._expansion(part := Word(""))
                pieces.append(part.text)
                word.inexact = word.inexact or part.inexact
        else:
            if closer:
                raise Inexpressible("its script has an open quote")
            pieces.append(self._text[self._place :])
        word.text += "".join(pieces)

    def _expansion(self, word: Word) -> None:
        start = self._place
        if self._ahead("$(", "<(", ">("):
            depth, self._place = 0, len(self._text)
            for mark in _NESTING.finditer(self._text, start):
                if not (depth := depth + (mark[0] == "(") - (mark[0] == ")")):
                    self._place = mark.end()
                    break
        elif not self._take(_EXPANSION):
            self._place += 1
        word.text += self._text[start : self._place]
        if self._text[start : self._place] != "$":
            word.inexact = SUBSTITUTION

    def _read_documents(self) -> None:
        for redirect in self._documents:
            tabs = "\t*" if redirect.operator == "<<-" else ""
            end = re.compile(rf"^{tabs}{re.escape(redirect.word.text)}$\n?", re.MULTILINE)
            found = end.search(self._text, self._place)
            stop, after = found.span() if found else (len(self._text), len(self._text))
            body, literal, self._place = self._text[self._place : stop], redirect.word.quoted, after
            if tabs:  # A line that continues another keeps its tabs.
                body = re.sub(r"(?m)^\t+" if literal else r"(?m)(?<!\\\n)^\t+", "", body)
            redirect.word = Word(body if literal else "")
            if not literal:
                _Parser(body)._expanded(redirect.word, "")
        self._documents = []
