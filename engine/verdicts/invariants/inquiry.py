"""What a rule reads of a run, so that a gap makes unknown only the rules that need what it hides."""

from collections.abc import Callable, Iterator
from typing import Any, get_args

from tracestore import events
from tracestore.dialects import Usage
from tracestore.engine.verdicts.invariants.strict_trace import InOuterRun, StrictTrace, files_unseen, hidden
from tracestore.errors import Unknown
from tracestore.events.gaps import Hidden
from tracestore.traces import FileChange, Trace, Violation
from tracestore.traces.gaps import answer_unseen
from tracestore.values import printable

NO_AGENT = "it is the run of a test bundle, which has no agent to judge"
_EVERYTHING = get_args(Hidden)
_USAGE = dict.fromkeys((*Usage._fields, "cache_write_1h_tokens", "cost", "cost_usd", "unpriced_calls"), ("usage",))
_ENDING = ("answer", "output", "stdout", "end", "terminal_reason", "error", "exit_status")
_OPENING_EVENTS = (events.RunStarted, events.Command, events.ScenarioGiven)
ENDING_EVENTS = (events.Output, events.Stdio, events.Error, events.RunEnded)
_CONTENT = ("patch", "before", "after")

# What each attribute needs: of a trace, and of the items in its lists of model calls and of file changes.
_OF_TRACE: dict[str, tuple[str, ...]] = {
    "events": _EVERYTHING,
    "stored": _EVERYTHING,
    "tool_calls": ("tool_calls",),
    "paused_calls": ("tool_calls",),
    "model_calls": ("model_calls",),
    "messages": ("text", "model_calls", "tool_calls"),
    "file_changes": ("files",),
    "all_file_changes": ("files",),
    "cost_calls": ("tool_calls", "model_calls"),
    **_USAGE,
}
_OF_ITEMS: dict[str, dict[str, tuple[str, ...]]] = {
    "model_calls": _USAGE | dict.fromkeys(("request", "response", "sent", "messages", "reply"), ("text",)),
    "file_changes": dict.fromkeys(_CONTENT, ("patches",)),
    "all_file_changes": dict.fromkeys(_CONTENT, ("patches",)),
}
_OF_EVENTS: dict[type, tuple[str, ...]] = {
    events.ToolCalled: ("tool_calls",),
    events.ToolReturned: ("tool_calls",),
    events.ModelCalled: ("model_calls", "text"),
    events.ModelReturned: ("model_calls", "text", "usage"),
    events.Message: ("text",),
    events.FileChanged: ("files", "patches"),
    events.GitChanged: ("files",),
}


class Inquiry:
    """One rule's look at one run. The rule is given `trace`. If it finds nothing, `doubt` says why that is no pass."""

    def __init__(self, strict: StrictTrace) -> None:
        self.strict = strict
        self.doubt: Unknown | None = None
        self.has_read_ending = False

    @property
    def trace(self) -> Trace:
        noted: Any = self.strict if self.strict.is_plain else _NotedTrace(self.strict, self, _OF_TRACE)
        return noted  # type: ignore[no-any-return]

    def need(self, *things: str) -> None:
        self.note(hidden(self.strict, *things))
        if "files" in things and not self.strict.files_watched and things != _EVERYTHING:
            self.note(files_unseen(self.strict))

    def blames_a_deed(self, rule: Callable[[Trace], object], violation: Violation) -> bool:
        """Whether the rule objects to something that the agent did, and not to its ending, answer or an omission.

        An omission is known by the rule's making the same objection to a run in which nothing has happened yet.
        """
        if type(self.strict.events[violation.seq or 0]) not in ENDING_EVENTS:
            return True
        if self.has_read_ending:
            return False
        opening = [event for event in self.strict.events if type(event) in _OPENING_EVENTS]
        try:
            objection = rule(StrictTrace(Trace(opening)))
        except (Exception, SystemExit):
            return True
        return objection is None or printable(getattr(objection, "detail", objection)) != violation.detail

    def note(self, doubt: Unknown | None) -> None:
        """Keep this doubt if it is the first, or if the outer run may yet settle the first."""
        if doubt and (self.doubt is None or isinstance(self.doubt, InOuterRun)):
            self.doubt = doubt


class _Noted:
    """Stands in for an object, and tells the inquiry what is read of it. The object's own reads are not told."""

    def __init__(self, own: Any, inquiry: Inquiry, needs: dict[str, tuple[str, ...]]) -> None:
        self._own, self._inquiry, self._needs = own, inquiry, needs

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._own)

    def __repr__(self) -> str:
        return repr(self._own)

    def __eq__(self, other: object) -> bool:
        return bool(self._own == unnoted(other))

    def __hash__(self) -> int:
        return hash(self._own)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # `copy` and `pickle` look for these on an instance that has no fields yet.
            raise AttributeError(name)
        value = getattr(self._own, name)
        if name in self._needs:
            self._inquiry.need(*self._needs[name])
        if value is None and name in _CONTENT and isinstance(self._own, FileChange) and not self._own.is_kept:
            self._inquiry.note(Unknown(f"the content of {self._own.path} was not kept"))
        return value


class _NotedTrace(_Noted):
    def __getattr__(self, name: str) -> Any:
        value = super().__getattr__(name)
        self._inquiry.has_read_ending |= name in _ENDING
        if name in ("answer", "output", "stdout"):
            self._inquiry.note(answer_unseen(self._own))
        return [_Noted(item, self._inquiry, _OF_ITEMS[name]) for item in value] if name in _OF_ITEMS else value

    def of_type(self, kind: type[events.Event]) -> Any:
        self._inquiry.has_read_ending |= kind in ENDING_EVENTS
        self._inquiry.need(*_OF_EVENTS.get(kind, ()))
        return self._own.of_type(kind)


def unnoted(thing: Any) -> Any:
    """The object itself, for a look that does not depend on the run's being whole."""
    return thing._own if issubclass(type(thing), _Noted) else thing


class Deferrals:
    """Runs whose files are in the run of the command that opened them. They are judged if that run is."""

    def __init__(self) -> None:
        self._watched: set[str] = set()
        self._outers: dict[str, str] = {}
        self._deferred: list[tuple[str, str, InOuterRun]] = []

    def meet(self, strict: StrictTrace) -> None:
        if strict.is_plain:
            return
        if strict.files_watched:
            self._watched.add(strict.id)
        elif outer := strict.start.outer_run_id:
            self._outers[strict.id] = outer

    def defer(self, run_id: str, rule: str, reason: InOuterRun) -> None:
        self._deferred.append((run_id, rule, reason))

    def unsettled(self) -> Iterator[tuple[str, str, InOuterRun]]:
        """The run, the rule and the reason of each deferral whose command's run was never met."""
        for run_id, rule, reason in self._deferred:
            top, passed = run_id, set()
            while top in self._outers and top not in passed:
                passed.add(top)
                top = self._outers[top]
            if top not in self._watched:
                yield run_id, rule, reason
