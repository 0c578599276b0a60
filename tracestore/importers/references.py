"""What a benchmark says that a right run does. It is among the fields that a run's start keeps from its source."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tracestore.dialects.neutral import dig, object_at, objects
from tracestore.events import RunStarted
from tracestore.values import Plain


class Reference(NamedTuple):
    """A benchmark's own solution to a task."""

    calls: list[tuple[str, dict[str, Any]]]
    """Each tool to call, with its arguments."""
    facts: list[list[str]]
    """What to tell the user. Each is a list of the wordings that will do."""


def reference_of(start: RunStarted) -> Reference:
    """The solution to an imported run's task. It is empty if the source has none."""
    return read(start.extra) if (read := _READERS.get(start.format)) else Reference([], [])


def _texts(given: Plain) -> list[str]:
    return [one.strip() for one in (given if isinstance(given, list) else [given]) if isinstance(one, str)]


def _of_tau_bench(extra: Plain) -> Reference:
    task = dig(extra, "info", "task")
    calls = [(str(one.get("name")), object_at(one, "kwargs")) for one in objects(dig(task, "actions"))]
    return Reference(calls, [[text] for text in _texts(dig(task, "outputs"))])


def _of_tau2(extra: Plain) -> Reference:
    criteria, calls = dig(extra, "task", "evaluation_criteria"), []
    for action in objects(dig(criteria, "actions")):
        if action.get("requestor") != "user":
            args, compared = object_at(action, "arguments"), action.get("compare_args")
            names = args if compared is None else args.keys() & _texts(compared)
            calls.append((str(action.get("name")), {name: args[name] for name in args if name in names}))
    return Reference(calls, [[text] for text in _texts(dig(criteria, "communicate_info"))])


def _of_inspect(extra: Plain) -> Reference:
    targets = list(filter(None, _texts(dig(extra, "target"))))
    return Reference([], [targets] if targets else [])


_READERS: dict[str | None, Callable[[Plain], Reference]] = {
    "tau-bench": _of_tau_bench,
    "tau2": _of_tau2,
    "inspect": _of_inspect,
}
