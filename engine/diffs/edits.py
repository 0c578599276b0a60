"""One difference between two runs, and its cause."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from tracestore.engine.diffs.changes import Change, ChangeKind, changes
from tracestore.engine.diffs.steps import Step
from tracestore.values import Plain, canonical

EditCause = Literal[
    "input", "model_request", "model_response", "state", "proposal", "decision", "tool_choice", "arguments",
    "tool_result", "fault", "ending",
]  # fmt: skip

_ACTION_CAUSES = ("tool_choice", "arguments", "decision", "tool_result", "fault", "ending")
_CAUSES_BY_KIND: dict[str, EditCause] = {
    "model": "model_response",
    "state": "state",
    "proposal": "proposal",
    "decision": "decision",
    "tool": "tool_choice",
    "return": "tool_result",
    "ending": "ending",
}

Facts = dict[str, Plain]


@dataclass(frozen=True)
class Edit:
    """A step that differs between two runs, or that only one of them has."""

    cause: EditCause
    kind: ChangeKind
    """`changed`, or `only_a` or `only_b` for a step that the other run lacks."""
    a_seq: int
    b_seq: int
    """The step's event in each run. On the side that lacks the step, it is the one that is there instead."""
    a_step: str
    b_step: str
    """What is at each: a tool's name, `model`, a message's role, a state's label, `task` or `ending`."""
    a: Facts = field(repr=False)
    b: Facts = field(repr=False)
    """What was compared on each side."""

    @property
    def is_action(self) -> bool:
        return self.cause in _ACTION_CAUSES

    @cached_property
    def changes(self) -> list[Change]:
        return changes(self.a, self.b)

    def to_json(self) -> dict[str, Any]:
        names = ("a_seq", "b_seq", "cause", "kind", "a_step", "b_step", "is_action", "changes")
        return {name: getattr(self, name) for name in names}


def edit_at(cause: EditCause, kind: ChangeKind, a: Step, b: Step, a_facts: Facts, b_facts: Facts) -> Edit:
    return Edit(cause, kind, a.seq, b.seq, a.name or a.kind, b.name or b.kind, a_facts, b_facts)


def _differ(a: Step, b: Step, fact: str) -> bool:
    return canonical(a.facts.get(fact)) != canonical(b.facts.get(fact))


def _cause_of(step: Step) -> EditCause:
    if step.kind == "message" and step.name == "assistant":
        return "model_response"
    return _CAUSES_BY_KIND.get(step.kind, "input")


def _cause_of_unlike(a: Step, b: Step) -> EditCause:
    """Why two steps of different kinds or names stand in one place."""
    # Stopping while the other run goes on is a choice, unless the run was stopped.
    if any(step.kind == "ending" and step.facts.get("reason") not in ("completed", None) for step in (a, b)):
        return "ending"
    return "tool_choice" if a.is_action else _cause_of(a)


def _described(step: Step) -> Facts:
    """A step's facts beside one of another name or kind, whose answer there is no point in comparing."""
    if step.kind == "tool":
        return {"tool": step.name, "args": step.facts.get("args")}
    names = {"message": "role", "state": "label", "return": "returns_from", "proposal": "action", "decision": "action"}
    return {names[step.kind]: step.name, **step.facts} if step.kind in names else step.facts


def changed(a: Step, b: Step, kind: ChangeKind = "changed") -> Edit:
    """The edit between two unequal steps that stand in the same place."""
    if (a.kind, a.name) != (b.kind, b.name):
        return edit_at(_cause_of_unlike(a, b), kind, a, b, _described(a), _described(b))
    a_facts, b_facts = a.facts, b.facts
    if _differ(a, b, "error"):  # The exception's fields would only say the same again.
        a_facts, b_facts = (
            {key: item for key, item in side.items() if key != "exception"} for side in (a_facts, b_facts)
        )
    if a.kind == "tool" and _differ(a, b, "args"):
        return edit_at("arguments", kind, a, b, a_facts, b_facts)
    if _differ(a, b, "decision"):
        return edit_at("decision", kind, a, b, {"decision": "approved"} | a_facts, {"decision": "approved"} | b_facts)
    if a.facts.get("decision") == "modified" and _differ(a, b, "sent"):
        return edit_at("decision", kind, a, b, a_facts, b_facts)
    if _differ(a, b, "fault"):
        return edit_at("fault", kind, a, b, a_facts, b_facts)
    return edit_at("tool_result" if a.kind == "tool" else _cause_of(a), kind, a, b, a_facts, b_facts)


def lone(step: Step, kind: ChangeKind, instead: Step) -> Edit:
    """The edit for a step that only one run has. The other has `instead` at that point."""
    if kind == "only_a":
        return edit_at(_cause_of(step), kind, step, instead, _described(step), {})
    return edit_at(_cause_of(step), kind, instead, step, {}, _described(step))
