"""The exit code that a coding agent writes at the head of a command's result."""

import re

_CODE = r"(-?\d{1,9})"
_CODEX_HEADER = r"(?:(?:Chunk ID|Wall time): .*\n)+"

# Each matches from the first character, and ends before the command's own output, which could say anything.
_FORMS = [
    re.compile(rf"{_CODEX_HEADER}Process exited with code {_CODE}\n"),
    re.compile(rf"Exit code: {_CODE}\nWall time: "),
    # mini-swe-agent's two templates.
    re.compile(rf'\s*\{{\s*"returncode": {_CODE},\s*"output(?:_head)?":'),
    re.compile(rf"\s*(?:<exception>.*?</exception>\s*)?<returncode>{_CODE}</returncode>", re.DOTALL),
]


def exit_code(result: str) -> int | None:
    return next((int(found[1]) for form in _FORMS if (found := form.match(result))), None)
