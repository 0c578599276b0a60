"""File changes and patches, for people."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.text import Text

from tracestore import FileChange, events
from tracestore.cli.reports.text import counted, fold, inert, short
from tracestore.traces.files import rows
from tracestore.traces.unified import hunk_lines
from tracestore.values import to_text

if TYPE_CHECKING:
    from tracestore.engine import Diff

_PATCH_LINES_MAX = 20
_OUTPUT_LINES_MAX = 60
_LINE_CHARS_MAX = 200
_FILES_MAX = 10

_LINE_STYLES = {"+": "green", "-": "red", "@": "cyan", " ": ""}
# The line above a patch has said all that these would.
_SAID = ("diff --git ", "index ", "--- ", "+++ ", "new file mode 100644", "deleted file mode 100644")


def change_note(change: FileChange) -> str:
    """What there is to say of a change beside its patch."""
    facts = ["ignored by git"] if change.ignored else []
    if change.is_folder:
        facts.append("a folder")
    elif change.patch is None:
        facts.append("content not kept")
    return f"({', '.join(facts)})" if facts else ""


def patch_lines(change: FileChange, *, full: bool, margin: int = 0) -> Iterator[Text]:
    """The patch without the headers that name its file."""
    lines, is_header = [], True
    for line in (change.patch or "").split("\n")[:-1]:
        is_header = line.startswith("diff --git ") or (is_header and not line.startswith("@@"))
        if not (is_header and line.startswith(_SAID)):
            lines.append(line)
    return _coloured(lines, None if full else _PATCH_LINES_MAX, margin)


def text_difference_lines(a: str, b: str, *, full: bool, margin: int) -> Iterator[Text]:
    lines = [line for line in hunk_lines(a.split("\n"), b.split("\n")) if not line.startswith("@@")]
    return _coloured(lines, None if full else _OUTPUT_LINES_MAX, margin)


def _coloured(lines: list[str], count_max: int | None, margin: int) -> Iterator[Text]:
    shown, full = lines[:count_max], count_max is None
    for line in shown:
        text = inert(line.expandtabs(4)) if full else fold(line.expandtabs(4), _LINE_CHARS_MAX)
        yield Text.assemble(" " * margin, (text, _LINE_STYLES.get(line[:1], "dim")))
    if left_out := len(lines) - len(shown):
        yield Text.assemble(" " * margin, (f"… and {counted(left_out, 'more line')}, which --full shows", "dim"))


def git_words(event: events.GitChanged) -> str:
    """The refs that moved, and how much is staged."""
    facts = [f"{to_text(name)} {_ref(before)} → {_ref(after)}" for name, before, after in rows(event.refs, 3)]
    if staged := rows(event.staged, 3):
        facts.append(f"{counted(len(staged), 'path')} staged")
    return ", ".join(facts) or "nothing is staged"


def _ref(value: object) -> str:
    text = "none" if value is None else to_text(value)
    return text.removeprefix("ref: ") if text.startswith("ref: ") else short(text)


def file_difference_lines(diff: "Diff", *, full: bool) -> Iterator[Text]:
    """Each run's patch to each path that they changed differently, and their commits if those differ."""
    shown = diff.files if full else diff.files[:_FILES_MAX]
    for one in shown:
        yield Text.assemble(("File changed differently: ", "bold"), (fold(one.path, 200), "bold yellow"))
        for name, change in (("A", one.a), ("B", one.b)):
            if change is None:
                yield Text(f"  {name} left it as it was")
                continue
            place = f"  at {name}:{change.seq} {change_note(change)}".rstrip()
            yield Text.assemble(f"  {name} {change.change} it", (place, "dim"))
            yield from patch_lines(change, full=full, margin=4)
    if left_out := len(diff.files) - len(shown):
        yield Text(f"… and {counted(left_out, 'more file')}, which --full shows.", "dim")
    if diff.commits:
        yield Text("The new commits differ", "bold")
        for name, subjects in zip("AB", diff.commits, strict=True):
            yield Text(f"  {name}: {fold('; '.join(subjects), None if full else 400) or 'none'}")
