"""Follow a script on paper, to find how it ran the program. Nothing is executed."""

import contextlib
import math
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from tracestore.engine.bundles.adapters.adapter import Inexpressible
from tracestore.engine.bundles.adapters.agent.files import NOT_SHOWN, KnownFiles, Unseen, apply_to_files, changes_files
from tracestore.engine.bundles.adapters.agent.invocations import Invocation, Stdin
from tracestore.engine.bundles.adapters.agent.printing import echoed, printed
from tracestore.engine.bundles.adapters.agent.syntax import SUBSTITUTION, SimpleCommand, Word, parse_script

Found = Iterator[Invocation | Inexpressible]
"""The runs of the program, or why one cannot be a case. Each comes before the files change, so it sees them as it did.
"""

_DEPTH_MAX = 4
_SHELLS = ("bash", "sh", "dash", "zsh")
_LAUNCHERS = ("xargs", "find", "parallel", "valgrind", "gdb", "strace", "ltrace", "sudo", "eval", "watch", "script")
_MAKERS = ("cp", "mv", "rm", "ln", "mkdir", "mkfifo", "touch", "chmod", "truncate", "install", "gzip", "gunzip")
_SELDOM_FAIL = ("cd", "export", "echo", "printf", "cat", "mkdir", "rm", "touch", "tee")

_TRANSPARENT = ("time", "command", "exec", "nohup", "nice")
_DURATION = re.compile(r"(\d{1,9}(?:\.\d*)?|\.\d+)([smhd]?)")
_UNIT_MS = {"": 1000, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}


@dataclass
class Shell:
    """The state of an agent's shell, as far as its run shows it."""

    files: KnownFiles
    names: frozenset[str]
    """What the program is called. A name with a slash must match whole."""
    cwd: str
    exported: dict[str, Word] = field(default_factory=dict)
    depth: int = 0
    failed: bool = False
    """Whether the tool call failed, so that a list with && may have stopped early."""

    def path(self, text: str) -> str:
        return "/" + posixpath.normpath(posixpath.join(self.cwd, text)).lstrip("/")

    def is_program(self, text: str) -> bool:
        return text in self.names or posixpath.basename(text) in self.names

    def mentions_program(self, text: str) -> bool:
        return any(map(self.is_program, re.findall(r"[\w./+@-]+", text)))

    def script(self, text: str, stdin: Stdin | None = None) -> Found:
        try:
            commands = parse_script(text)
        except Inexpressible as reason:
            self.files.doubt(text, "a script that could not be read")
            if self.mentions_program(text):
                yield reason
            return
        yield from self.commands(commands, stdin)

    def commands(self, commands: list[SimpleCommand], stdin: Stdin | None = None) -> Found:
        output: bytes | Unseen = b""
        doubt, may_have_stopped = None, False
        if stdin and sum(command.after != "|" for command in commands) > 1:
            stdin = Stdin(Unseen("several commands share its standard input"), stdin.pipe)
        for command in commands:
            if command.after != "|":
                may_have_stopped &= command.after == "&&"
                doubt = "it follows ||, so it may not have run" if command.after == "||" else None
            if command.nested:
                doubt = "it is in a loop, a condition or a group"
            given = self._stdin(command, Stdin(output, pipe=True) if command.after == "|" else stdin)
            yield from self._invocations(command, given, doubt)
            output = self._effects(command, given, sure=not doubt and not may_have_stopped)
            may_have_stopped |= self.failed and not any(word.text in _SELDOM_FAIL for word in command.words[:1])

    def _invocations(self, command: SimpleCommand, stdin: Stdin | None, doubt: str | None) -> Found:
        words, variables, timeout_ms = unwrapped(command.words, self.exported)
        substituted = [word.text for word in command.words if word.inexact == SUBSTITUTION]
        if any(re.search(r"[$<]\(|`", text) and self.mentions_program(text) for text in substituted):
            yield Inexpressible("it runs inside a substitution")
        if not words:
            return
        if self.is_program(words[0].text):
            yield Inexpressible(doubt) if doubt else Invocation(words[1:], variables, stdin, self.cwd, timeout_ms)
        elif (script := self._script_of(words, stdin)) is not None:
            if doubt or self.depth == _DEPTH_MAX:
                self.files.doubt(script, "a script")
                if self.mentions_program(script):
                    yield Inexpressible(doubt or "it is nested too deeply")
            else:
                unread = None if stdin and stdin.content == os.fsencode(script) else stdin
                yield from replace(self, exported=variables, depth=self.depth + 1).script(script, unread)
        elif words[0].inexact:
            yield Inexpressible(f"the command {words[0].text[:60]} may be the program")
        elif words[0].text in _LAUNCHERS + _SHELLS and any(self.mentions_program(word.text) for word in words[1:]):
            yield Inexpressible(f"it runs through {words[0].text}")

    def _script_of(self, words: list[Word], stdin: Stdin | None) -> str | None:
        """The script that this command hands to another shell, if the run shows it."""
        with contextlib.suppress(Inexpressible):
            name, *rest = (word.exact() for word in words)
            if posixpath.basename(name) not in _SHELLS:
                text = self.files.read(self.path(name)) if "/" in name else b""
                return os.fsdecode(text) if re.match(rb"#!.*\b(ba|da|z)?sh\b", text) else None
            operands = [word for word in rest if not word.startswith("-")]
            if any(re.fullmatch("-[a-z]*c", word) for word in rest):
                return operands[0] if operands else None
            if operands or stdin:
                return os.fsdecode(self.files.read(self.path(operands[0])) if operands else _known(stdin))
        return None

    def _stdin(self, command: SimpleCommand, stdin: Stdin | None) -> Stdin | None:
        for redirect in command.redirects:
            if redirect.operator.startswith("<") and redirect.descriptor in ("", "0"):
                try:
                    text = redirect.word.exact()
                    if redirect.operator.startswith("<<"):  # Bash gives these through a pipe.
                        ending = "\n" if redirect.operator == "<<<" else ""
                        stdin = Stdin(os.fsencode(text + ending), pipe=True)
                    else:
                        stdin = None if text == "/dev/null" else Stdin(self.files.read(self.path(text)), pipe=False)
                except Inexpressible as reason:
                    stdin = Stdin(Unseen(str(reason)), pipe=False)
        return stdin

    def _effects(self, command: SimpleCommand, stdin: Stdin | None, *, sure: bool) -> bytes | Unseen:
        """Change the files and the shell as the command did, and give what it printed."""
        words, _, _ = unwrapped(command.words, self.exported)
        try:
            output: bytes | Unseen = self._output(words, stdin)
        except Inexpressible as reason:
            output = Unseen(str(reason))
        content = output if sure and isinstance(output, bytes) else NOT_SHOWN
        if words and words[0].text == "tee":
            for word in (word for word in words[1:] if not word.text.startswith("-")):
                self._write(word, content, append=any(word.text == "-a" for word in words))
        elif words:
            self._change(words, command, stdin, sure)
        else:
            assigned = dict(_assignments(command.words, sure))
            self.exported |= {name: value for name, value in assigned.items() if name in self.exported}
        for redirect in command.redirects:
            if ">" in redirect.operator and not re.fullmatch(r"\d+|-|/dev/.*", redirect.word.text):
                of_stdout = redirect.descriptor in ("", "1")
                self._write(redirect.word, content if of_stdout else NOT_SHOWN, append=">>" in redirect.operator)
            if ">" in redirect.operator and redirect.descriptor in ("", "1"):
                output = content = b""
        return output

    def _write(self, name: Word, content: bytes | Unseen, *, append: bool) -> None:
        if name.inexact:
            self.files.doubt(name.text, "a redirect")
        else:
            self.files.write(self.path(name.text), content, append=append)

    def _output(self, words: list[Word], stdin: Stdin | None) -> bytes:
        name = words[0].text if words else ":"
        if name in (":", "true"):
            return b""
        if name == "tee":
            return _known(stdin)
        if name in ("echo", "printf", "cat"):
            arguments = [word.exact() for word in words[1:]]
            if name != "cat":
                return echoed(arguments) if name == "echo" else printed(arguments)
            if not any(re.match("-.", argument) for argument in arguments):
                parts = arguments or ["-"]
                return b"".join(_known(stdin) if part == "-" else self.files.read(self.path(part)) for part in parts)
        raise Inexpressible(f"it needs the output of {name[:60]}, which the run does not show exactly")

    def _change(self, words: list[Word], command: SimpleCommand, stdin: Stdin | None, sure: bool) -> None:
        name, arguments = posixpath.basename(words[0].text), [word.text for word in words[1:]]
        exact = sure and not any(word.inexact for word in words)
        changes = changes_files(name, arguments)
        if name in ("cd", "pushd", "popd"):
            # Where it is not known, it is still one place, in which later commands find each other's files.
            plain = exact and len(arguments) == 1 and arguments != ["-"]
            self.cwd = self.path(arguments[0] if plain else f"({' '.join([name, *arguments])})".replace("/", " "))
        elif name == "export":
            self.exported |= dict(_assignments(words[1:], sure))
        elif name == "unset":
            self.exported = {name: value for name, value in self.exported.items() if name not in arguments}
        elif changes is False or (changes is None and self.is_program(words[0].text)):
            pass
        elif self._script_of(words, stdin) is None and not (
            exact and apply_to_files(self.files, name, arguments, self.path)
        ):
            self._doubt(name, words, command)

    def _doubt(self, name: str, words: list[Word], command: SimpleCommand) -> None:
        texts = [word.text for word in words[1:]] + [redirect.word.text for redirect in command.redirects]
        for word in words:
            if word.text.endswith(".py"):  # A script may name files in turn.
                with contextlib.suppress(Inexpressible):
                    texts.append(os.fsdecode(self.files.read(self.path(word.text))))
        self.files.doubt("\n".join(texts), name)
        for word in words[1:]:
            if word.inexact or word.text == ".":
                self.files.doubt_below(self.path(posixpath.dirname(re.split(r"[$`*?\[{]", word.text)[0])), name)
            elif not word.text.startswith("-") and name in _MAKERS:
                self.files.put(self.path(word.text), Unseen(f"{name} may have changed it"))


def _known(stdin: Stdin | None) -> bytes:
    return b"" if stdin is None else stdin.exact()


def _assignments(words: list[Word], sure: bool) -> Iterator[tuple[str, Word]]:
    for word in words:
        name, equals, value = word.text.partition("=")
        if not name.startswith("-"):
            yield name, Word(value if equals else name, word.inexact if sure and equals else "an uncertain variable")


def unwrapped(words: list[Word], exported: dict[str, Word]) -> tuple[list[Word], dict[str, Word], int | None]:
    """The command behind `VAR=x`, `env`, `timeout` and the like, with its variables and its timeout in milliseconds."""
    rest, variables, timeout_ms, in_env = words[::-1], dict(exported), None, False
    while rest:
        word = rest.pop()
        name = word.text.removeprefix("/usr").removeprefix("/bin/")
        if word.assigns or (in_env and re.match(r"\w+=", word.text)):
            variable, _, value = word.text.partition("=")
            variables[variable] = Word(value, word.inexact)
        elif name == "env":
            in_env = True
        elif in_env and name in ("-i", "-"):
            variables.clear()
        elif in_env and name == "-u" and rest:
            variables.pop(rest.pop().text, None)
        elif name == "timeout":
            while rest and rest[-1].text.startswith("-"):
                del rest[-2 if rest[-1].text in ("-s", "-k", "--signal", "--kill-after") else -1 :]
            if rest and (duration := _DURATION.fullmatch(rest.pop().text)):
                timeout_ms = math.ceil(float(duration[1]) * _UNIT_MS[duration[2]]) or None
        elif name not in _TRANSPARENT or (rest and rest[-1].text.startswith("-")):
            return [word, *reversed(rest)], variables, timeout_ms
    return [], variables, timeout_ms
