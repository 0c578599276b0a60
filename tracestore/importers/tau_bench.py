"""tau-bench results: an array of `{task_id, trial, reward, info, traj}`, where `traj` is OpenAI messages."""

from collections.abc import Iterator
from typing import Any

import msgspec

from tracestore.dialects.neutral import dig
from tracestore.events import Error, Event, RunEnded, RunStarted, Score
from tracestore.importers.fields import Measure, measured, parse
from tracestore.importers.protocol import Imported, Importer
from tracestore.importers.stream import plain
from tracestore.importers.trace_file import TraceFile
from tracestore.importers.transcript import chat_events
from tracestore.values import Plain, to_text


class _TauResult(msgspec.Struct):
    task_id: int | str
    traj: list[Any]
    reward: Measure = None
    trial: int | None = None


def _succeeded(result: Plain) -> bool:
    return not (isinstance(result, str) and result.startswith("Error"))


def _ending(info: Plain) -> list[Event]:
    if error := dig(info, "error"):
        return [Error(error=to_text(error)), RunEnded(reason="error")]
    if not isinstance(info, dict) or "reward_info" not in info:
        return [RunEnded()]
    # The environment works out a reward only when the conversation ends before the step limit.
    return [RunEnded(reason="budget_steps" if info["reward_info"] is None else "completed")]


def _read(file: TraceFile) -> Iterator[Imported]:
    for record in map(plain, file.json().records()):
        result, extra = parse(record, _TauResult, "a tau-bench result")
        info = record.get("info")
        reward = measured(result.reward)
        start = RunStarted(
            origin="imported",
            scenario_id=str(result.task_id),
            trial=result.trial,
            task=dig(info, "task", "instruction"),
            unrecorded=["score"] if reward is None else None,
            extra=extra,
        )
        scores = [] if reward is None else [Score(name="reward", value=reward)]
        yield Imported(record, [start, *chat_events(result.traj, {}, _succeeded), *scores, *_ending(info)])


IMPORTER = Importer("tau-bench", lambda file: {"task_id", "traj"} <= file.keys, _read)
