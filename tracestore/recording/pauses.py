"""Control flow in an agent's framework: calls that pause, the questions that they wait on, and the answers.

An attempt that pauses is logged, so that a replay pauses too, but it is no call: the attempt that resumes it is. A
question is logged as a proposal and its answer as a decision. The agent's own code gives the answer in a replay too,
where it is compared and not served.
"""

from collections.abc import Callable
from itertools import count
from typing import Any, ClassVar, NamedTuple

from tracestore.events import Decision, FrameworkCall, Proposal
from tracestore.events.oversight import APPLICATION
from tracestore.events.vocabulary import DEFERRED as DEFERRED
from tracestore.events.vocabulary import PAUSED as PAUSED
from tracestore.events.vocabulary import RETURNED as RETURNED
from tracestore.recording.run import Run
from tracestore.recording.scope import Scope, current
from tracestore.values import Plain, printable, to_text

_signals: dict[type[BaseException], str] = {}


def signal(kind: type[BaseException], flow: str = PAUSED) -> None:
    """Declare that a tool which raises this has not failed."""
    _signals[kind] = flow


def flow_of_raised(error: BaseException) -> str | None:
    return next((flow for kind, flow in _signals.items() if isinstance(error, kind)), None)


def are_logged(run: Run) -> bool:
    """False in the replay of a recording from before pauses were told from failures."""
    return run.capture is None or run.capture.revision > 1


def _here() -> Scope | None:
    return scope if (scope := current()) and are_logged(scope.run) else None


def _plain(scope: Scope, value: Any) -> Plain:
    return scope.run.journal.plain(value, "a pause")


class Question(NamedTuple):
    """What a framework stops to ask of the program around it, which usually asks a person.

    Frameworks go over the same ground when they resume, so both methods may be called again and again.
    """

    via: str
    """The framework."""
    key: str
    """The framework's name for the question. Once it has been answered, asking with the same key is a new question."""
    action: str
    """The tool or the node that waits."""
    args: Any = None
    """Those of a call that is held up, and never runs unless it is approved."""
    text: Any = None
    provider_id: str | None = None

    def ask(self) -> None:
        if scope := _here():
            self._propose(scope, self._answered_count(scope.run))

    def answer(self, verdict: str, *, value: Any = None, args: Any = None, note: str | None = None) -> bool:
        """Log that it was `approved`, maybe with other `args`, `rejected`, or `answered` with `value`.

        Returns whether that is news.
        """
        if (scope := _here()) is None:
            return False
        run = scope.run
        number = self._answered_count(run)
        if number and not run.has(self._flag(run, number, "asked")):
            number -= 1
        self._propose(scope, number)
        run.claim(self._flag(run, number, "answered"))
        decision = Decision(
            proposal_id=self._id(number),
            verdict=verdict,
            by=APPLICATION,
            note=printable(note) if note else None,
            args=_plain(scope, args),
            answer=_plain(scope, value),
        )
        if is_news := run.claim(self._flag(run, number, to_text([verdict, decision.args, decision.answer]))):
            scope.log(decision)
        return is_news

    def _id(self, number: int) -> str:
        return printable(f"{self.via}:{self.key}:{number}")

    def _flag(self, run: Run, number: int, fact: str) -> str:
        """Flags are shared, so one process may ask and another answer."""
        return f"{run.id} {self._id(number)} {fact}"

    def _answered_count(self, run: Run) -> int:
        return next(number for number in count() if not run.has(self._flag(run, number, "answered")))

    def _propose(self, scope: Scope, number: int) -> None:
        if scope.run.claim(self._flag(scope.run, number, "asked")):
            proposal = Proposal(
                proposal_id=self._id(number),
                action=printable(self.action),
                args=_plain(scope, self.args),
                via=self.via,
                question=_plain(scope, self.text),
                provider_id=self.provider_id and printable(self.provider_id),
                parent=scope.parent,
            )
            scope.log(proposal)


class FrameworkStep:
    """Something that a tool asks of its framework, and that must still happen when a replay answers for the tool.

    `redo` is called with the logged facts where the tool would have run. It may raise a pause. It returns the facts as
    they are now, and if those differ, the recorded result does not hold.
    """

    named: ClassVar[dict[str, "FrameworkStep"]] = {}

    def __init__(self, name: str, redo: Callable[..., dict[str, Any]]) -> None:
        self.name, self.redo = name, redo
        self.named[name] = self

    def log(self, **facts: Any) -> None:
        """Log the step, if it is taken inside a call."""
        if (scope := _here()) and scope.parent:
            scope.log(FrameworkCall(call_id=scope.parent, name=self.name, facts=_plain(scope, facts)))
