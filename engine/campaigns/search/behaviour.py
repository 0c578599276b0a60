"""What an agent does next, learned from its traces.

A trace is read as situations and moves. A situation is how the latest tool call came out, with features of all that
came before. A move is what the agent did then, up to its next call or its end.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from tracestore.events import (
    Error,
    Event,
    Message,
    ModelCalled,
    ModelReturned,
    Output,
    Score,
    State,
)
from tracestore.traces import Trace
from tracestore.values import canonical, encode

OK = "ok"

_EXAMPLES_MAX = 120
_DEPTH_MAX = 8
_STREAK_MAX = 4
_BETWEEN_CALLS = (State, Message, Output, Error, Score, ModelCalled, ModelReturned)

Features = dict[Hashable, Hashable]


def token(value: Any) -> Hashable:
    """A hashable form that equal values share."""
    return value if value is None or type(value) is str else canonical(encode(value))


class Situation(NamedTuple):
    tool: str | None
    """The tool that was called last, or None at the start."""
    failures: int
    """How many calls of it in a row have just failed."""


class Tracker:
    """Follows a run, real or rehearsed, and knows its situation."""

    def __init__(self, task: Hashable, model_fault: Hashable, budgets: Hashable) -> None:
        self.situation = Situation(None, 0)
        self.calls: dict[str, int] = {}
        # Of features that explain the examples equally well, the earliest is believed.
        self.features: Features = {"kind": None, "model": model_fault, "value": None, "before": None, "task": task}
        self.features |= {"failures": 0, "budgets": budgets}
        given = [("task", task), *([("model", model_fault)] if model_fault else [])]
        self.facts: dict[Hashable, Hashable] = {fact: fact for fact in given}
        """What this run has put the agent through, in order. Each has a rough form, in which all failures are alike."""

    def step(self, tool: str, fault: str | None, failed: bool, value: Hashable) -> None:
        kind = fault if fault and fault != "latency" else "error" if failed else OK  # An agent cannot see a latency.
        features, (latest, failures) = self.features, self.situation
        if tool != latest:
            features["before"], failures = latest, 0
        self.situation = Situation(tool, failures + 1 if failed else 0)
        calls = self.calls[tool] = self.calls.get(tool, 0) + 1
        features["kind"], features["value"] = kind, value
        features[tool, "failed"], features[tool, "value"], features[tool, "calls"] = failed, value, calls
        if kind != OK:
            features[tool, "faulted"], features[tool, "kind"] = True, kind
            features["failures"] += failed  # type: ignore[operator]
        streak = min(self.situation.failures, _STREAK_MAX)
        fact = (tool, streak, kind, value if kind == OK else None)
        self.facts[fact] = (tool, streak) if failed else fact


@dataclass(eq=False, slots=True)
class Move:
    """What an agent did in a situation: the events that it logged, and then a call or its end."""

    events: list[Event]
    tool: str | None
    args: Any = None
    ending: str | None = None
    """How the run ended, if it made no further call."""
    features: Features | None = None
    """The features of the run that it was seen in."""

    @property
    def labels(self) -> list[str]:
        return [event.label for event in self.events if type(event) is State]

    @property
    def gist(self) -> Hashable:
        return self.tool, self.ending, tuple(self.labels)

    @property
    def particulars(self) -> Hashable:
        values = [getattr(event, "data", None) or getattr(event, "value", None) for event in self.events]
        return token([self.args, *values])


class _Example(NamedTuple):
    features: Features
    move: Move
    gist: Hashable
    particulars: Hashable


class _Branch(NamedTuple):
    feature: Hashable
    value: Hashable
    yes: "_Branch | Move"
    no: "_Branch | Move"


class Behaviour:
    """Predicts an agent's next move, with a decision tree for each situation that it has been seen in."""

    def __init__(self, tools: list[str]) -> None:
        self._tools = tools
        self._examples: defaultdict[Situation, list[_Example]] = defaultdict(list)
        self._trees: dict[Situation, _Branch | Move] = {}
        self._guesses: dict[Hashable, Move] = {}
        self._carried: dict[tuple[Move, Move], Move | None] = {}
        self.asks_model = False

    def learn(self, trace: Trace, tracker: Tracker) -> None:
        self._guesses.clear()
        self._carried.clear()
        self.asks_model = self.asks_model or bool(trace.model_calls)
        since = 0
        for call in trace.tool_calls:
            self._add(tracker, Move(_between(trace, since, call.seq + 1), call.tool, call.asked))
            tracker.step(call.tool, call.fault, call.ok is False, token(call.result))
            since = call.seq + 1
        if trace.terminal_reason in ("completed", "error"):  # After a budget's stop, nobody knows what was to come.
            self._add(tracker, Move(_between(trace, since, len(trace.events)), None, None, trace.terminal_reason))

    def _add(self, tracker: Tracker, move: Move) -> None:
        move.features, examples = dict(tracker.features), self._examples[tracker.situation]
        examples.append(_Example(move.features, move, move.gist, move.particulars))
        if len(examples) > _EXAMPLES_MAX:  # The commonest move can best spare one.
            [(common, _)] = Counter(one.gist for one in examples).most_common(1)
            del examples[next(place for place, one in enumerate(examples) if one.gist == common)]
        self._trees.pop(tracker.situation, None)

    def predict(self, tracker: Tracker) -> tuple[Move, bool]:
        """The likeliest move, and whether the agent has been seen in this situation."""
        if tracker.situation in self._examples:
            seen = self._decide(tracker.situation, tracker.features)
            return (carried := self._carried_over(seen, tracker)) or seen, carried is None
        tool, failures = tracker.situation
        if not failures:
            return self._onward(tracker), False
        # An agent tends to treat the failures of all its tools alike, and each further failure like the one before.
        failed = [seen for seen in self._examples if 0 < seen.failures <= failures]
        like = max(failed, key=lambda seen: (seen.failures, seen.tool == tool), default=None)
        model = like and self._decide(like, tracker.features)
        if like and model and model.ending == "error":
            return model, False
        retries = model.tool == like.tool if like and model else failures == 1
        onward = None if retries else self._onward(tracker)
        if (key := (tool, model, onward)) not in self._guesses:
            told = [_retold(event, like.tool, tool) for event in model.events] if like and model else []
            told = [event for event in told if type(event) is not Output]
            self._guesses[key] = (
                Move(told + onward.events, onward.tool, onward.args, onward.ending) if onward else Move(told, tool, {})
            )
        return self._guesses[key], False

    def _carried_over(self, seen: Move, tracker: Tracker) -> Move | None:
        """The move that a success would lead to here, for an agent that was seen to treat a failure as a success."""
        tool, failures = tracker.situation
        if not failures or seen.tool == tool or (success := Situation(tool, 0)) not in self._examples:
            return None
        now = self._decide(success, tracker.features)
        if (seen, now) not in self._carried:
            then, told = self._decide(success, seen.features or {}), [e for e in seen.events if type(e) is State]
            kept = max(len(told) - len(then.labels), 0)
            went_on = (seen.tool, seen.labels[kept:]) == (then.tool, then.labels)
            # If it has been seen to fail there too, the tree knows what it did.
            known = {self._decide(success, one.features).gist for one in self._examples[tracker.situation]}
            move = Move([*told[:kept], *now.events], now.tool, now.args, now.ending)
            self._carried[seen, now] = move if went_on and now.gist not in known else None
        return self._carried[seen, now]

    def _onward(self, tracker: Tracker) -> Move:
        """What follows a success: as seen, or else the next tool that has not been called."""
        if (success := Situation(tracker.situation.tool, 0)) in self._examples:
            return self._decide(success, tracker.features)
        latest = self._tools.index(success.tool) if success.tool in self._tools else -1
        tool = next((tool for tool in self._tools[latest + 1 :] if tool not in tracker.calls), None)
        return self._guesses.setdefault(tool, Move([], tool, {}, None if tool else "completed"))

    def _decide(self, situation: Situation, features: Features) -> Move:
        if (node := self._trees.get(situation)) is None:
            node = self._trees[situation] = _tree(self._examples[situation], _DEPTH_MAX)
        while isinstance(node, _Branch):
            node = node.yes if features.get(node.feature) == node.value else node.no
        return node


def _between(trace: Trace, start: int, stop: int) -> list[Event]:
    return [event for event in trace.events[start:stop] if type(event) in _BETWEEN_CALLS]


def _retold(event: Event, old: str | None, new: str | None) -> Event:
    if type(event) is not State or not isinstance(event.data, dict):
        return event
    return replace(event, data={key: new if token(value) == old else value for key, value in event.data.items()})


def _tree(examples: list[_Example], depth: int) -> _Branch | Move:
    """A decision tree, by Gini's measure. It tells gists apart first, and then the particulars of each."""
    if len({example.gist for example in examples}) == 1:
        examples = [example._replace(gist=example.particulars) for example in examples]
    gists = Counter(example.gist for example in examples)
    splits: defaultdict[tuple[Hashable, Hashable], Counter[Hashable]] = defaultdict(Counter)
    for feature in dict.fromkeys(name for example in examples for name in example.features) if len(gists) > 1 else ():
        for example in examples:
            splits[feature, example.features.get(feature)][example.gist] += 1

    def purity(split: tuple[Hashable, Hashable]) -> tuple[float, int]:
        sides = splits[split], gists - splits[split]
        # Of two ways to ask one thing, the one that names the exception leaves unseen values with the rule.
        return round(sum(sum(n * n for n in side.values()) / side.total() for side in sides), 9), -sides[0].total()

    dividing = [split for split, side in splits.items() if side.total() < len(examples)]
    if not (dividing and depth):
        [(common, _)] = gists.most_common(1)
        return next(example.move for example in reversed(examples) if example.gist == common)
    feature, value = max(dividing, key=purity)
    yes = [example for example in examples if example.features.get(feature) == value]
    no = [example for example in examples if example.features.get(feature) != value]
    return _Branch(feature, value, _tree(yes, depth - 1), _tree(no, depth - 1))
