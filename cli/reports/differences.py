"""A diff, for people."""

from collections.abc import Iterator
from itertools import takewhile

from rich.text import Text

from tracestore.cli.reports.conversation import call_text
from tracestore.cli.reports.files import file_difference_lines
from tracestore.cli.reports.text import counted, fold, inert
from tracestore.engine import Change, Diff, Edit
from tracestore.values import Plain, to_text

_EDITS_MAX = 12
_CHANGES_MAX = 8
_CHARS_MAX = 160
_CONTEXT_CHARS = 40
_STRETCHES_MAX = 24

_A, _B = "red", "green"


def diff_lines(diff: Diff, *, full: bool, later: bool = True) -> Iterator[Text]:
    """The steps that differ, and then the files."""
    in_files = list(file_difference_lines(diff, full=full))
    if diff.edits:
        yield from _step_lines(diff, full=full, later=later)
    if diff.edits and in_files:
        yield Text()
    yield from in_files


def _step_lines(diff: Diff, *, full: bool, later: bool) -> Iterator[Text]:
    """Leads with the first difference in action when only wording comes before it."""
    first, action = diff.first, diff.first_action
    assert first is not None
    before = _before_action(diff)
    rest = diff.edits
    if action is None:
        yield from edit_lines("First difference", first, full)
        yield Text("\nThe actions are the same: tools, arguments, results, faults and ending.", "bold")
    elif _same_place(action, first):
        yield from edit_lines("First difference", first, full)
    elif leads_with_action(diff):
        yield from edit_lines("First difference in action", action, full)
        yield Text(f"\nBefore it only wording differs, in {counted(len(before), 'place')}.")
        yield from edit_lines("First difference", first, full)
        rest = rest if full else rest[len(before) :]
    else:
        yield from edit_lines("First difference", first, full)
        yield Text()
        yield from edit_lines("First difference in action", action, full)
    if not later:
        return
    if rest := [edit for edit in rest if edit is not first and not (action and _same_place(action, edit))]:
        yield Text.assemble("\n", ("Later edits", "bold"), f" ({len(rest):,})")
    for edit in rest if full else rest[:_EDITS_MAX]:
        yield from edit_lines("Edit", edit, full) if full else [_brief(edit)]
    if not full and len(rest) > _EDITS_MAX:
        yield Text(f"  … and {len(rest) - _EDITS_MAX:,} more. --full shows all, and --actions hides wording.", "dim")


def leads_with_action(diff: Diff) -> bool:
    before = _before_action(diff)
    return bool(diff.first_action and before) and all(map(_is_wording, before))


def _before_action(diff: Diff) -> list[Edit]:
    return list(takewhile(lambda edit: not edit.is_action, diff.edits))


def _same_place(action: Edit, edit: Edit) -> bool:
    return edit.is_action and (edit.a_seq, edit.b_seq) == (action.a_seq, action.b_seq)


def _is_wording(edit: Edit) -> bool:
    """What the model or the user said. A changed task, system prompt or setting is more than that."""
    step = edit.b_step if edit.kind == "only_b" else edit.a_step
    return (edit.cause == "model_response" and "error" not in edit.a | edit.b) or (edit.cause, step) == (
        "input",
        "user",
    )


def _title(edit: Edit) -> str:
    cause = edit.cause.replace("_", " ")
    named = edit.a_step == edit.b_step and edit.a_step not in ("model", "ending")
    if edit.kind == "changed":
        return f"{cause} ({fold(edit.a_step, 60)})" if named else cause
    side = edit.kind[-1].upper()
    return f"an extra call in {side}" if edit.cause in ("tool_choice", "arguments") else f"{cause}, only in {side}"


def _step_text(facts: dict[str, Plain], step: str) -> str:
    if "args" in facts:
        return call_text(step, facts["args"]) + (f" fails: {facts['error']}" if facts.get("error") else "")
    if step == "ending":
        return f"ends: {facts.get('error') or facts.get('reason') or 'reason not recorded'}"
    said = next((facts[key] for key in ("content", "text", "data") if facts.get(key)), facts)
    return f"{step}: {to_text(said)}"


def _shows_steps(edit: Edit) -> bool:
    """Comparing the fields of two unrelated steps would say less than showing them."""
    return edit.kind != "changed" or edit.a_step != edit.b_step


def edit_lines(heading: str, edit: Edit, full: bool) -> Iterator[Text]:
    chars_max = None if full else _CHARS_MAX
    yield Text.assemble(
        (f"{heading}: ", "bold"), (_title(edit), "bold yellow"), (f"  at A:{edit.a_seq} B:{edit.b_seq}", "dim")
    )
    if _shows_steps(edit):
        for name, style, facts, step in (("A", _A, edit.a, edit.a_step), ("B", _B, edit.b, edit.b_step)):
            goes_on = step != "ending" and edit.kind not in ("changed", f"only_{name.lower()}")
            label = f"    {name} goes on: " if goes_on else f"    {name}: "
            if facts:
                yield Text.assemble(label, (_fold(_step_text(facts, step), chars_max and 2 * chars_max), style))
        return
    yield from change_lines(edit.changes, full=full)


def change_lines(changes: list[Change], *, full: bool, names: tuple[str, str] = ("A", "B")) -> Iterator[Text]:
    chars_max = None if full else _CHARS_MAX
    for change in changes if full else changes[:_CHANGES_MAX]:
        yield Text("  " + fold(change.path, 200), "cyan")
        if change.words and _mostly_same(change):
            yield Text.assemble("    ", _words(change, full))
            continue
        if change.kind != "only_b":
            yield Text.assemble(f"    {names[0]}: ", (_value(change.a, chars_max), _A))
        if change.kind != "only_a":
            yield Text.assemble(f"    {names[1]}: ", (_value(change.b, chars_max), _B))
    if not full and len(changes) > _CHANGES_MAX:
        yield Text(f"  … and {counted(len(changes) - _CHANGES_MAX, 'more change')}", "dim")


def _brief(edit: Edit) -> Text:
    if _shows_steps(edit):
        sides = [(edit.a, edit.a_step), (edit.b, edit.b_step)]
        what = " / ".join(fold(_step_text(facts, step), 70) for facts, step in sides if facts)
    else:
        change, more = edit.changes[0], len(edit.changes) - 1
        sides_text = [
            _value(change.a, 30) if change.kind != "only_b" else "absent",
            _value(change.b, 30) if change.kind != "only_a" else "absent",
        ]
        what = (
            fold(change.path, 60)
            + (" differs" if change.words else ": " + " / ".join(sides_text))
            + (f", and {more:,} more" if more else "")
        )
    return Text.assemble(
        (f"  A:{edit.a_seq:<4} B:{edit.b_seq:<4} ", "dim"),
        (_title(edit), "yellow" if edit.is_action else ""),
        "  ",
        (what, "dim"),
    )


def _fold(text: str, chars_max: int | None) -> str:
    return inert(text) if chars_max is None else fold(text, chars_max)


def _value(value: Plain, chars_max: int | None) -> str:
    return _fold(to_text([value])[1:-1], chars_max)  # As JSON, so that "1" and 1 look different.


def _mostly_same(change: Change) -> bool:
    """A word diff of two unrelated texts is harder to read than the texts."""
    return (
        3 * sum(len(text) for side, text in change.words or () if side == "same")
        >= min(len(change.a), len(change.b))
        > 0
    )


def _words(change: Change, full: bool) -> Text:
    line, words = Text(), change.words or []
    for place, (side, text) in enumerate(words if full else words[:_STRETCHES_MAX]):
        if side == "same":
            head = text[:_CONTEXT_CHARS] if place else ""
            tail = text[-_CONTEXT_CHARS:] if place < len(words) - 1 else ""
            line.append(inert(text if full or len(text) <= len(head) + len(tail) + 10 else f"{head}…{tail}"))
        else:
            shown = _fold(text, None if full else _CHARS_MAX)
            line.append(f"[-{shown}-]" if side == "a" else f"{{+{shown}+}}", _A if side == "a" else _B)
    return line.append(" …" if not full and len(words) > _STRETCHES_MAX else "")
