"""Play scenarios on a runtime, as a campaign's agent."""

import contextlib
import socket
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tracestore.capture.seams import warn_once
from tracestore.dialects import CHAT
from tracestore.engine.campaigns.runtimes.protocol import Runtime, Stage
from tracestore.engine.running.sources.awaitables import EventLoop
from tracestore.engine.running.sources.env import Env
from tracestore.engine.running.sources.functions import Functions
from tracestore.engine.scenarios.scenario import Scenario
from tracestore.engine.support.model_client import Unreachable
from tracestore.engine.verdicts.expectations.calls import is_named
from tracestore.events import ToolCalled
from tracestore.values import encode, to_text

_CAUSES_MAX = 10


class Player:
    """An agent that gives a runtime each turn of its scenario, and sets it up and tears it down between scenarios."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._stage: Stage | None = None
        self._loop = EventLoop()  # What an async runtime makes in one method must still work in the next.

    def run(self, task: Any, env: Env, budget: Any) -> Any:
        scenario, run, functions = env.meter.scenario, env.scope.run, env.functions
        assert functions is not None, "a suite's scenario always has its functions"
        with _aborting(env, lambda error: True, "the runtime could not be made ready"):
            stage = self._ready(scenario, env, functions)
        stage.messages = [{"role": "system", "content": scenario.system}] if scenario.system else []
        answer = None
        try:
            for number, turn in enumerate(scenario.turns):
                if number:
                    self._say(stage, "assistant", "" if answer is None else to_text(encode(answer)))
                self._say(stage, "user", turn)
                with _aborting(env, _is_outage, "the runtime gave no answer"):
                    answer = _answer(env, self._loop.wait(self._runtime.send(list(stage.messages))))
        finally:
            functions.log_state(run)
        return answer

    def _ready(self, scenario: Scenario, env: Env, functions: Functions) -> Stage:
        if self._stage and self._stage.scenario != scenario.name:
            self._leave()
        is_new = self._stage is None
        stage = self._stage = self._stage or Stage(scenario)
        stage.env, stage.functions = env, functions.by_name
        try:
            self._loop.wait(self._runtime.provision(stage) if is_new else self._runtime.reset())
        except Exception:
            self._leave()  # The next run starts afresh.
            raise
        return stage

    def _say(self, stage: Stage, role: str, text: str) -> None:
        stage.messages.append({"role": role, "content": text})
        stage.env.scope.run.message(role, text)

    def _leave(self) -> None:
        if stage := self._stage:
            self._stage = None
            try:
                self._loop.wait(self._runtime.teardown())
            except Exception as error:
                warn_once(f"the runtime's teardown raised {type(error).__name__}: {error}")
            finally:
                stage.close()

    def close(self) -> None:
        self._leave()
        self._loop.close()


@contextlib.contextmanager
def _aborting(env: Env, is_untested: Callable[[BaseException], bool], what: str) -> Iterator[None]:
    """Abort the run on an error that kept the test from happening. It is no failure, and resuming tries it again."""
    try:
        yield
    except Exception as error:
        if not is_untested(error):
            raise
        cause = str(error) if isinstance(error, Unreachable) else f"{what}: {type(error).__name__}: {error}"
        env.meter.stop("aborted", cause)


def _is_outage(error: BaseException | None) -> bool:
    """Whether a server could not be reached. Each HTTP client wraps the system's error in one of its own."""
    for _ in range(_CAUSES_MAX):
        if error is None or isinstance(error, Unreachable | ConnectionRefusedError | socket.gaierror):
            return error is not None
        error = error.__cause__ or error.__context__
    return False


def _answer(env: Env, reply: Any) -> Any:
    """The reply, or a chat message's text. The calls that a message claims are logged, unless they were captured."""
    if not isinstance(reply, Mapping) or not ("choices" in reply or reply.get("role") == "assistant"):
        return reply
    turn, journal = CHAT.reply(encode(dict(reply))), env.scope.run.journal
    with env.meter.ledger.open() as spent:
        witnessed = list(spent.calls)
    for claim in turn.calls:
        if not any(is_named(claim.tool, tool) for tool in witnessed):
            journal.write(ToolCalled(call_id=journal.new_call_id(), tool=claim.tool, args=claim.args, witnessed=False))
    return turn.text
