"""Turn aligned steps into edits."""

from dataclasses import replace

from tracestore.engine.diffs.alignment import Pair
from tracestore.engine.diffs.changes import ChangeKind
from tracestore.engine.diffs.edits import Edit, EditCause, changed, edit_at, lone
from tracestore.engine.diffs.requests import RequestComparer
from tracestore.engine.diffs.steps import Step
from tracestore.engine.diffs.volatile import Mask
from tracestore.errors import Unknown
from tracestore.values import Plain, canonical


class EditFinder:
    """Finds the `edits` in one pass over the pairs, which start with the two tasks and end with the two endings."""

    def __init__(self, pairs: list[Pair[Step]], masks: tuple[Mask, Mask]) -> None:
        self.edits: list[Edit] = []
        self._pairs = pairs
        self._places: dict[Step, int] = {}
        """Where in `edits` each action's edit is."""
        self._requests = RequestComparer(*masks, self.edits)
        lone_from = 0
        for place, (a, b) in enumerate(pairs):
            if a is None or b is None:
                continue
            if lone_from < place:
                self._lone_steps("only_a", [x for x, _ in pairs[lone_from:place] if x], b)
                self._lone_steps("only_b", [y for _, y in pairs[lone_from:place] if y], a)
            lone_from = place + 1
            if a.model_call and b.model_call:
                self._model_calls(place, a, b)
            elif a.key != b.key:
                self._add(changed(a, b), a, b)

    def first_action(self, a: Step, b: Step) -> Edit:
        """The edit for the two actions at which the runs part."""
        place = next(place for place, edit in enumerate(self.edits) if edit.is_action)
        edit = self.edits[place]
        if edit.kind == "changed" or place not in (self._places.get(a), self._places.get(b)):
            return edit
        # One run has an extra step here. Setting it against what the other did next says more, as with a failed
        # attempt against a good one. But an extra call to the same tool is not listed as a change of arguments.
        parting = changed(a, b, edit.kind)
        self.edits[place] = replace(parting, cause=edit.cause) if parting.cause == "arguments" else parting
        return parting

    def _add(self, edit: Edit, *steps: Step) -> None:
        self._places.update(dict.fromkeys(steps, len(self.edits)))
        self.edits.append(edit)

    def _lone_steps(self, kind: ChangeKind, steps: list[Step], instead: Step) -> None:
        """Add steps that only one run has. An extra call is one edit, with its return and its model call."""
        calls = {step.seq for step in steps if step.kind == "tool"}
        for place, step in enumerate(steps):
            self._requests.note_lone(kind, step.model_call)
            beside_call = any(other.kind == "tool" for other in steps[max(place - 1, 0) : place + 2])
            if not ((step.kind == "model" and beside_call) or (step.kind == "return" and step.seq in calls)):
                self._add(lone(step, kind, instead), step)

    def _model_calls(self, place: int, a: Step, b: Step) -> None:
        assert a.model_call and b.model_call
        try:
            if facts := self._requests.compare(a.model_call, b.model_call):
                self._add(edit_at("model_request", "changed", a, b, *facts))
        except Unknown:
            pass  # Its history was lost, and `Diff.unknown` says that events are missing.
        if a.key == b.key:
            return
        a_facts, b_facts = dict(a.facts), dict(b.facts)
        a_sent, b_sent = a_facts.pop("sent", {}), b_facts.pop("sent", {})
        # A fork makes its change to every later request. Where that change is to a result, it is that call's edit.
        is_news = self._requests.is_new("sent", canonical(a_sent), canonical(b_sent))
        if is_news and a_sent != b_sent and not any(edit.is_action for edit in self.edits):
            self._add(edit_at("model_request", "changed", a, b, {"sent": a_sent}, {"sent": b_sent}))
        a_calls, b_calls = a_facts.pop("calls", []), b_facts.pop("calls", [])
        if canonical(a_calls) != canonical(b_calls):
            # A requested call that was made is compared as that call, so that it is one edit and not two.
            a_facts["calls"], b_facts["calls"] = self._not_made(a_calls, place, 0), self._not_made(b_calls, place, 1)
        if canonical(a_facts) != canonical(b_facts):
            cause: EditCause = "fault" if a_facts.get("fault") != b_facts.get("fault") else "model_response"
            self._add(edit_at(cause, "changed", a, b, a_facts, b_facts))

    def _not_made(self, requested: list[Plain], place: int, side: int) -> list[Plain]:
        """The calls that a model asked for and that do not follow before its next turn."""
        waiting, parent = list(requested), self._pairs[place][side].model_call.parent  # type: ignore[union-attr]
        for later in range(place + 1, len(self._pairs)):
            if not waiting:
                break
            if (step := self._pairs[later][side]) is None:
                continue
            if step.model_call and step.model_call.parent == parent:
                break
            if made := next((call for call in waiting if _fulfils(step, call)), None):
                waiting.remove(made)
        return waiting


def _fulfils(step: Step, requested: Plain) -> bool:
    if step.kind != "tool" or step.name != requested.get("tool"):
        return False
    asked, given = requested.get("args"), step.facts.get("args")
    # A tool's defaults are logged beside the arguments that the model gave.
    return bool(
        asked.items() <= given.items() if isinstance(asked, dict) and isinstance(given, dict) else asked == given
    )
