"""Blame a failed run's step: set the experiment up, let the search choose its forks, and report."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from tracestore.arguments import VolatileRule, as_list
from tracestore.engine.analysis.family import family
from tracestore.engine.experiments.blame import lead
from tracestore.engine.experiments.blame.draws import Draw, Draws
from tracestore.engine.experiments.blame.fork_rules import ForkRules
from tracestore.engine.experiments.blame.report import Blame, DecisiveStep, FailureRate, Lead, Place
from tracestore.engine.experiments.blame.search import CALLS_PER_STEP_MAX, CONFIDENCE, Answer, Search, Step, Tally
from tracestore.engine.experiments.experiment import Announce, Expense, Experiment, silent
from tracestore.engine.experiments.forks import Agent, ForkRunner
from tracestore.engine.experiments.recorded_command import failed_test, has_program
from tracestore.engine.experiments.transcripts.runner import TranscriptRunner
from tracestore.engine.running.replay.interventions import AtEvent
from tracestore.engine.running.replay.permissions import Files, Permissions, SandboxOptions
from tracestore.engine.scenarios.setting import DEADLINE_S
from tracestore.engine.support.spending import Cap
from tracestore.engine.verdicts.rules import Invariants, SpecLike
from tracestore.errors import InputError, Unknown, short_id
from tracestore.events import Score
from tracestore.recording.boundary import LIVE
from tracestore.store import Store
from tracestore.traces import ModelCall, Trace
from tracestore.traces.costs import cost_text
from tracestore.traces.scores import outcome_of_test

if TYPE_CHECKING:
    from tracestore.engine.verdicts.expectations.suite import Suite
    from tracestore.engine.verdicts.scans.definition import ScanLike

Progress = Callable[[str, int, int], None]
"""Is told how the search stands, in words, how many live calls have been made, and how many may be."""

# A fork may make twice the calls of its parent, and this many more.
_MORE_CALLS_MAX = 30
_SLOWER_MAX = 3
_SIBLINGS_MAX = _TEST_LINES_MAX = 5


def blame(
    store: Store,
    run: str,
    command: Agent = (),
    *,
    spec: SpecLike = None,
    invariants: Invariants = (),
    suite: "Suite | None" = None,
    score: str | None = None,
    test: str | None = None,
    scan: "ScanLike | None" = None,
    judge: str | None = None,
    model: str | None = None,
    confidence: float = CONFIDENCE,
    fresh: bool = False,
    max_live_calls: int | None = None,
    max_cost: float | None = None,
    volatile: Iterable[VolatileRule] = (),
    allow: Iterable[str] = (),
    live_tools: bool = False,
    rerun: Iterable[str] = (),
    in_sandbox: Iterable[str] = (),
    network: Iterable[str] = (),
    sandbox: bool = True,
    files: Files = "current",
    deadline_s: float | None = None,
    parallel: int = 1,
    announce: Announce = silent,
    progress: Progress = lambda likeliest, calls, calls_max: None,
) -> Blame:
    """Find the last model call from which drawing again can still save a failed run.

    `command` may be a function that runs the agent in this process. `test` is a shell command that is run in each
    fork's files, and fails the fork unless it exits 0. By default it is the one that the run was recorded with.
    `judge` is the model that answers `scan` and rubrics.
    A run with no program is forked by the built-in tool loop, which asks `model` or else the run's own.
    Raises `Unknown` if the run has no call to draw again, or if no rule that a fork could be held to fails it.
    """
    if not 0.5 < confidence < 1:
        raise InputError("the confidence must be above 0.5 and below 1, such as 0.95")
    trace = store.trace(run)
    steps = steps_of(store, trace)
    is_transcript = not (command or has_program(store, trace))
    if model and not is_transcript:
        raise InputError(
            "--model is only for a run with no program. This run has a program, which chooses its own model"
        )
    if test is not None and (not test.strip() or score or callable(command) or is_transcript):
        raise InputError(
            "a test is a shell command that judges each fork. It cannot be empty or used with --score, and it "
            "needs an agent that is a command"
        )
    if test is None and not (score or callable(command)):
        test = failed_test(store, trace)
    calls = len(trace.model_calls) + len(trace.tool_calls)
    allow, rerun, in_sandbox = as_list(allow), as_list(rerun), as_list(in_sandbox)
    if max_live_calls is None:
        max_live_calls = CALLS_PER_STEP_MAX * (calls if live_tools or allow or rerun or in_sandbox else len(steps))
    cap = Cap(max_live_calls, max_cost)
    rules = ForkRules(
        store,
        trace,
        spec,
        invariants,
        suite,
        score,
        has_test=test is not None,
        is_transcript=is_transcript,
        scan=scan,
        judge=judge,
        cap=cap,
    )
    permissions = Permissions(
        allow=allow,
        live_tools=live_tools,
        rerun=rerun,
        in_sandbox=in_sandbox,
        network=as_list(network),
        sandbox=SandboxOptions(sandbox, None, files),
        volatile=[*rules.volatile, *as_list(volatile)],
        max_live_calls=max_live_calls,
        deadline_s=deadline_s or max(DEADLINE_S, _SLOWER_MAX * (trace.duration_ms or 0) / 1000),
    )
    runner: ForkRunner | TranscriptRunner
    if is_transcript:
        runner = TranscriptRunner(store, trace, permissions, model, cap)
        runner.announce_requests(announce)
        prices = runner.call_prices()
    else:
        calls_max = 2 * calls + _MORE_CALLS_MAX
        runner = ForkRunner(store, trace, command, permissions, calls_max=calls_max, test=test, cap=cap)
        prices = [call.cost_usd for call in steps]
    if max_cost is not None and None in prices:
        raise InputError(f"the calls of run {short_id(trace.id)} have no price, so cap them with --max-live-calls")
    dearest = max(price or 0 for price in prices)
    with Experiment(runner, rules.verdict, parallel=parallel, announce=announce) as experiment:
        experiment.announce_cost("its forks", "from the step at which each starts")
        if most := min(dearest * max_live_calls, math.inf if max_cost is None else max_cost):
            announce(f"that is up to about {cost_text(most)}, at the price of the run's most expensive call")
        if rules.asks_a_model:
            announce("a model is also asked to judge each fork, within the same limits")

        def show(stage: str) -> None:
            progress(f"live calls, {stage}", cap.calls, max_live_calls)

        draws = Draws(store, experiment, runner, dearest)
        inquiry = _Inquiry(store, trace, steps, draws, confidence, permissions.volatile, show)
        answer, led = inquiry.run(rules, experiment.width, announce, fresh=fresh)
    experiment.expense.add(rules.expense)
    return inquiry.report(answer, led, rules.names, experiment.expense)


def steps_of(store: Store, trace: Trace) -> list[ModelCall]:
    """The calls that can be drawn again: not those inside a tool, nor those that failed and were made again."""
    calls = trace.stored.conversation_calls
    own = [call for call in calls if call.parent is None] or calls
    if not own:
        inner = [short_id(child.id) for child in family(store, trace)[1:] if child.conversation_calls]
        advice = f". Its child run {inner[0]} has some" if inner else ""
        raise Unknown(f"the run {short_id(trace.id)} has no model call to fork at{advice}")
    return [call for call in own if not call.error or call is own[-1]]


def replay_seq(parent: Trace, steps: list[ModelCall]) -> int:
    """The last reply. A fork there draws nothing again."""
    return max(call.end_seq or len(parent.events) - 1 for call in steps)


def _told_of_test(replay: Trace) -> list[str]:
    """How the test went on the run's own files. A test that fails for a reason of its own shows here, at no cost."""
    if not isinstance(tested := outcome_of_test(replay), Score):
        return []
    status, *output = (tested.note or "").split("\n")
    lead = f"the test {'passes' if tested.value else 'fails'} on the replay {short_id(replay.id)}, with {status}"
    return [lead, *(f"  {line}" for line in output[-_TEST_LINES_MAX:])]


class _Inquiry:
    """Joins the search, which knows places by number, to forks at the parent's events."""

    def __init__(
        self,
        store: Store,
        parent: Trace,
        steps: list[ModelCall],
        draws: Draws,
        confidence: float,
        volatile: Sequence[VolatileRule],
        show: Callable[[str], None],
    ) -> None:
        self._store, self._parent, self._steps, self._draws, self._show = store, parent, steps, draws, show
        self._search, self._volatile = Search(len(steps), confidence), volatile
        self._changes = [AtEvent(seq=seq) for seq in (*(call.seq for call in steps), replay_seq(parent, steps))]
        self._passing: dict[int, list[str]] = defaultdict(list)

    def run(self, rules: ForkRules, width: int, announce: Announce, *, fresh: bool) -> tuple[Answer, Lead | None]:
        # A replay costs no call, and shows how the program and its files are today.
        for replay in self._draws.new(self._changes[-1:]):
            self._search.add(len(self._steps), replay.passed)
            for line in _told_of_test(self._store.trace(replay.run_id)):
                announce(line)
            if not fresh:
                self._draws.read_log(replay)
        for place, change in enumerate(self._changes):
            for draw in self._draws.logged(change):
                self._search.add(place, self._noted(place, draw))
        first = self._search.run(self._fork, width)
        if first.named is None or (led := self._lead(first.named, rules)) is None:
            return first, None
        answer = self._search.run(self._fork, width)  # Those forks are evidence too.
        return answer, led if answer.named == first.named else None

    def _fork(self, places: list[int]) -> list[bool | None]:
        answer = self._search.answer()
        if answer.step is None:
            self._show("no step stands out yet")
        else:
            self._show(f"event {self._steps[answer.step].seq} is likeliest so far")
        draws = self._draws.new([self._changes[place] for place in places])
        return [self._noted(place, draw) for place, draw in zip(places, draws, strict=False)]

    def _noted(self, place: int, draw: Draw) -> bool | None:
        if draw.passed:
            self._passing[place].append(draw.run_id)
        return draw.passed

    def _lead(self, place: int, rules: ForkRules) -> Lead | None:
        siblings = self._siblings(place, rules)
        if (swap := lead.swap_before(self._parent.stored, self._steps[place], siblings, self._volatile)) is None:
            return None
        swapped = self._draws.logged(swap.change)
        if lacking := max(lead.DRAWS - len(swapped), 0):
            self._show("testing what led to that step")
            swapped += self._draws.new([swap.change] * lacking)
        if lacking := max(lead.DRAWS - int(sum(self._search.tallies[place])), 0):
            for passed in self._fork([place] * lacking):
                self._search.add(place, passed)
        return swap.weighed(self._search.tallies[place], Tally.counting(draw.passed for draw in swapped))

    def _siblings(self, place: int, rules: ForkRules) -> Iterator[Trace]:
        """The nearest passing run of the same scenario, and then forks that passed from further back."""
        if sibling := rules.passing_sibling():
            yield sibling.stored
        forks = [run_id for earlier in reversed(range(place)) for run_id in self._passing[earlier]]
        yield from (self._store.trace(run_id).stored for run_id in forks[:_SIBLINGS_MAX])

    def report(self, answer: Answer, led: Lead | None, rules: list[str], expense: Expense) -> Blame:
        seqs, draws = [*(call.seq for call in self._steps), None], self._draws
        found = [] if answer.named is None else [Step(answer.named, answer.confidence or 0), answer.earlier]
        named = [step for step in found if step]
        bounds = [len(self._steps), *(step.place for step in named), -1]
        reasons = [f"{count:,} could not be judged: {reason}" for reason, count in draws.reasons.most_common()]
        if draws.limit:
            reasons.append(f"it stopped at {draws.limit}")
        return Blame(
            run_id=self._parent.id,
            outcome=answer.outcome,
            seq=seqs[named[0].place] if named else None,
            confidence=answer.confidence,
            likeliest_seq=None if named or answer.step is None else seqs[answer.step],
            rules=rules,
            steps=len(self._steps),
            decisive=[self._decisive(step, bounds[at + 2], bounds[at]) for at, step in enumerate(named)],
            lead=led,
            places=[
                Place(seq, *map(int, one)) for seq, one in zip(seqs, self._search.tallies, strict=True) if any(one)
            ],
            forks=draws.forks,
            from_log=draws.from_log,
            replays=draws.replays,
            unsaved_run_id=draws.unsaved_run_id,
            live_model_calls=expense.live_model_calls,
            live_tool_calls=expense.live_tool_calls,
            cost_usd=expense.cost,
            unknown=[{"reason": reason} for reason in reasons],
        )

    def _decisive(self, step: Step, previous: int, following: int) -> DecisiveStep:
        """Its rates are of the forks between the `previous` decisive step and the `following` one."""
        call, tallies = self._steps[step.place], self._search.tallies
        found = DecisiveStep(
            seq=call.seq,
            number=step.place + 1,
            confidence=step.confidence,
            before=FailureRate.of(Tally.of(tallies[previous + 1 : step.place + 1])),
            after=FailureRate.of(Tally.of(tallies[step.place + 1 : following + 1])),
            reply=call.reply,
        )
        for run_id in self._passing[step.place][:1]:
            calls = self._store.trace(run_id).stored.conversation_calls
            found.passing_run_id = run_id
            found.passing_reply = next((one.reply for one in calls if one.served_from == LIVE and not one.error), None)
        return found
