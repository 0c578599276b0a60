"""Read a tool call as a script, a command line or a change to a file. Tools are known by their arguments."""

import os
import re
from dataclasses import replace
from typing import Any

from tracestore.engine.bundles.adapters.adapter import Inexpressible
from tracestore.engine.bundles.adapters.agent.files import NOT_SHOWN, File, Unseen
from tracestore.engine.bundles.adapters.agent.invocations import Stdin
from tracestore.engine.bundles.adapters.agent.shell import Found, Shell
from tracestore.engine.bundles.adapters.agent.syntax import SimpleCommand, Word
from tracestore.traces import ToolCall

_COMMAND = ("command", "cmd", "argv", "args", "arguments", "keystrokes", "script")
_PATH = ("file_path", "path", "filename", "file_name", "file")
_CONTENT = ("content", "file_text", "contents", "text", "data")
_READS = re.compile(r"read|view|open|list|search|find|grep|glob|think|todo|fetch|^ls$|^cat$", re.IGNORECASE)


def _first(args: dict[str, Any], names: tuple[str, ...], *kinds: type) -> Any:
    return next((args[name] for name in names if isinstance(args.get(name), kinds)), None)


def _bytes(value: str | bytes) -> bytes:
    return value if isinstance(value, bytes) else os.fsencode(value)


def follow_call(shell: Shell, call: ToolCall) -> Found:
    """Each run of the program that a tool call made. The shell and its files change as the call changed them."""
    args = call.args if isinstance(call.args, dict) else {"command": call.args}
    shell.failed = call.ok is False
    path, command = _first(args, _PATH, str), _first(args, _COMMAND, str, list, tuple)
    is_editor = path is not None and (command is None or bool(re.fullmatch(r"\w+", str(command))))
    try:
        if command is not None and not is_editor:
            yield from _run(shell, call.tool, args, command)
        elif call.ok is False or _READS.search(f"{command or call.tool}"):
            return
        elif is_editor:
            _edit(shell, shell.path(path), f"{call.tool} {command}", args)
        else:
            shell.files.doubt(" ".join(map(str, args.values())), f"the tool {call.tool}")
    except UnicodeEncodeError:
        yield Inexpressible("its arguments hold half of a surrogate pair")


def _run(shell: Shell, tool: str, args: dict[str, Any], command: Any) -> Found:
    given = _first(args, ("stdin", "input"), str, bytes)
    stdin = None if given is None else Stdin(_bytes(given), pipe=True)
    variables = {str(name): Word(str(value)) for name, value in (_first(args, ("env",), dict) or {}).items()}
    if (folder := _first(args, ("cwd", "workdir", "working_directory"), str)) or variables:
        shell = replace(shell, cwd=shell.path(folder or "."), exported=shell.exported | variables, depth=0)
    if isinstance(command, str) and (rest := _first(args, _COMMAND, list, tuple)) is not None:
        command = [command, *rest]
    if isinstance(command, str):
        yield from shell.script(command, stdin)
        return
    words = [Word(os.fsdecode(word) if isinstance(word, bytes | os.PathLike) else str(word)) for word in command]
    # A tool such as run_gzip is given only the arguments.
    own = next((name for name in sorted(shell.names) if re.search(rf"(^|_){re.escape(name)}$", tool)), None)
    if own and not (words and shell.is_program(words[0].text)):
        words.insert(0, Word(own))
    yield from shell.commands([SimpleCommand(words=words)], stdin)


def _edit(shell: Shell, path: str, action: str, args: dict[str, Any]) -> None:
    content = _first(args, _CONTENT, str, bytes)
    old, new = _first(args, ("old_string", "old_str"), str), _first(args, ("new_string", "new_str"), str)
    append = "append" in action.lower() or args.get("append") is True or args.get("mode") in ("a", "append")
    result: bytes | Unseen = NOT_SHOWN
    if content is not None and re.search("write|create|save|append", action, re.IGNORECASE):
        result = _bytes(content) if args.get("encoding") in (None, "utf-8", "utf8") else NOT_SHOWN
    elif old and isinstance(file := shell.files.get(path), File):
        found = file.content.count(_bytes(old))
        if found == 1 or (found and args.get("replace_all")):
            result = file.content.replace(_bytes(old), _bytes(new or ""))
    shell.files.write(path, result, append=append)
