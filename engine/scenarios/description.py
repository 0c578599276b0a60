"""A logged scenario in words."""

from tracestore.engine.scenarios.scenario import EVERY_CALL, MODEL, plain_faults
from tracestore.traces.costs import cost_text
from tracestore.values import TAG, Plain, to_text


def described(plain: Plain, cost_unit: str | None) -> dict[str, str]:
    """Each part of a scenario in words. `cost_unit` is that of its `max_cost`."""
    budgets = plain["budgets"]
    max_cost = cost_text(budgets["max_cost"], cost_unit)
    mocks = list(map(_described_mock, plain["mocks"]))
    if spare := plain.get("spare"):
        mocks.append(f"not called: {', '.join(mock['tool'] for mock in spare)}")
    return {
        "task": "none" if plain["task"] is None else to_text(plain["task"]),
        "faults": "\n".join(_described_fault(*planned) for planned in plain_faults(plain)) or "none",
        "mocks": "\n".join(mocks) or "none",
        "budgets": f"{budgets['max_steps']:,} steps, cost {max_cost}, {budgets['wall_ms']:,} ms",
    }


def _described_mock(mock: Plain) -> str:
    answers = "live" if mock.get("live") else to_text(_shown(mock["responses"]))[1:-1][:60] or "null"
    recorded = f", and {len(mock['recorded'])} recorded" if mock.get("recorded") else ""
    return f"{mock['tool']}: {answers}{recorded}"


def _shown(responses: list[Plain]) -> list[Plain]:
    return [one.get("fields", one) if isinstance(one, dict) and one.get(TAG) == "object" else one for one in responses]


def _described_fault(target: str, fault: Plain) -> str:
    text = f"{target}: {fault['kind']}"
    if fault["detail"] is not None:
        unit = " ms" if fault["kind"] == "latency" else ""
        text += f" {to_text(fault['detail'])[:40]}{unit}"
    text += " on every call" if fault["at_call"] == EVERY_CALL else f" on call {fault['at_call']}"
    if target == MODEL:
        text += " and its retries" if fault.get("outlasts_retries") else ", not its retries"
    return text
