"""A protocol or a scenario with a misspelt name gives no pass, and one about a tool that is simply absent holds."""

from pathlib import Path

import pytest

from support import cli
from tracestore import dialects, engine
from tracestore.engine.verdicts.expectations.definition import Expectations
from tracestore.engine.verdicts.expectations.run_score import score_run
from tracestore.events import ModelCalled, Reading, RunEnded, RunStarted, ScenarioGiven, ToolCalled, ToolReturned
from tracestore.traces import Trace

SCHEMA = {"type": "object", "properties": {"order_id": {"type": "integer"}}}
REFUND = {"name": "refund", "description": "", "parameters": SCHEMA}


def run_of(*calls, before=()):
    """Each call is a tool's name, or that and its arguments."""
    parts = [(RunStarted, {"origin": "imported"}), *before]
    for number, call in enumerate(calls):
        tool, args = (call, {}) if isinstance(call, str) else call
        parts.append((ToolCalled, {"call_id": str(number), "tool": tool, "args": args}))
        parts.append((ToolReturned, {"call_id": str(number), "ok": True}))
    parts.append((RunEnded, {"reason": "completed"}))
    return Trace([kind(run_id="a" * 24, seq=seq, **own) for seq, (kind, own) in enumerate(parts)])


def checked(rule, trace):
    """`holds`, `broken`, or why it is unknown."""
    report = engine.check(trace, [engine.protocol_from(rule) if isinstance(rule, str) else rule])
    return "broken" if report.violations else report.unknown[0].reason if report.unknown else "holds"


def scored(trace, **expected):
    score = score_run(trace, Expectations(name="s", **expected))
    return score.reason if score.verdict == "INVALID" else score.verdict


def requesting(*tools):
    return ModelCalled, {"call_id": "m", "request": {"tools": list(tools)}}


OFFERS = [
    *(requesting(dialects.named(name).offer(**REFUND)) for name in ("chat", "responses", "anthropic", "gemini")),
    requesting({"type": "namespace", "name": "shop", "tools": [REFUND]}),
    (ModelCalled, {"call_id": "m", "request": {"functions": [REFUND]}}),
    (ScenarioGiven, {"scenario": {"mocks": [{"tool": "refund", "parameters": SCHEMA}]}}),
    (Reading, {"name": "mcp.tools/list", "value": {"result": {"tools": [{"name": "refund", "inputSchema": SCHEMA}]}}}),
]


@pytest.mark.parametrize("offer", OFFERS)
def test_an_offered_tool_is_known(offer):
    idle = run_of("look", before=[offer])
    assert "Did you mean refund?" in checked("never refnud", idle)
    assert "Did you mean order_id?" in checked("refund at most once per orderId", idle)
    assert "Did you mean refund?" in scored(idle, forbidden_calls="refnud")
    assert checked("never cancel and refund at most once per order_id", idle) == "holds"
    assert checked("never refund", run_of("refunds", before=[offer])) == "holds"


def test_a_tool_that_only_a_middle_request_offers_is_known(store):
    look = {"name": "look"}
    with store.run("a") as run:
        for tools in ([look], [look, REFUND], [look]):
            run.model_call("m", {"messages": [], "tools": tools}, {})
    assert "Did you mean refund?" in checked("never refnud", store.trace(run.id))


@pytest.mark.parametrize(
    ("rule", "calls", "answer"),
    [
        ("never refnud", "refund", "Did you mean refund?"),
        ("refnd at most once", "refund refund", "Did you mean refund?"),
        ("lookup before refund and refnd at most once", "lookup refund refund", "Did you mean refund?"),
        ("never refund", "mcp__shop__refund", "Did you mean mcp__shop__refund?"),
        ("never refund.error", "refund", "Did you mean refund?"),
        ("P = lookup -> refnud -> P", "refund", "Did you mean refund?"),
        ("watch sned_*\nP = lookup -> P", "send_mail", "Did you mean send_mail?"),
        ('des (0, 1, 2)\n(0, "refnud", 1)', "refund", "Did you mean refund?"),
        # A violation counts only if the right spelling would have had one too.
        ("lookpu before refund", "lookup refund", "Did you mean lookup?"),
        ("eventually refnud", "refund", "Did you mean refund?"),
        ("lookpu before refund", "refund lookup", "broken"),
        ("never refnud and never cancel", "refund cancel", "broken"),
        ("never delete_user", "get_user delete_users_cache", "holds"),
        ("never unlock", "lock", "holds"),
        ("delete_user at most once", "delete_user delete_users delete_users", "holds"),
        ("exact delete_users\nnever delete_users", "delete_user", "holds"),
        ("ignore delete_user\nnever delete_users", "delete_user", "holds"),
        ("P = get_user -> get_users -> P", "get_user", "holds"),
    ],
)
def test_a_protocols_tools(rule, calls, answer):
    assert answer in checked(rule, run_of(*calls.split()))


def test_a_protocols_argument():
    two_orders = run_of(("look", {"order": {"id": 1}}), ("refund", {"order": {"id": 2}}))
    assert checked("look before refund per order.id", two_orders) == "broken"
    assert "Did you mean order.id?" in checked("look before refund per ordr.id", two_orders)
    assert "has the argument number" in checked("look before refund per number", two_orders)
    twice = run_of(("refund", {"order_id": 1}), ("refund", {"order_id": 2}))
    assert "Did you mean order_id?" in checked("refund at most once per orderid", twice)
    no_refund = run_of(("login", {"user_id": 1}), ("buy", {"user_id": 1}))
    assert checked("login before buy or refund per order_id", no_refund) == "holds"
    assert "has the argument user" in checked("login before buy or refund per user", no_refund)


def test_a_learned_protocol_has_no_misspelling():
    learned = engine.learn([run_of("get_users")])
    assert checked(learned.protocol(), run_of("get_user")) == checked(learned.text(), run_of("get_user")) == "broken"


def test_the_answer_for_a_run_is_its_own():
    rule, alone = engine.protocol_from("never refunds"), run_of("refund")
    for company in ([], [run_of("refunds")]):
        assert len(engine.check([*company, alone, *company], [rule]).unknown) == 1


def test_a_scenarios_tools_and_arguments():
    run = run_of("verify", ("refund", {"amount": 480, "to": {"account": "x"}}))
    misspelt = [
        ("refund", {"forbidden_calls": "refnud"}),
        ("refund", {"forbidden_calls": {"tool": ["cancel", "Refund"]}}),
        ("amount", {"forbidden_calls": {"tool": "refund", "args": {"ammount": 480}}}),
        ("to.account", {"forbidden_calls": {"tool": "refund", "args": {"to": {"acount": "x"}}}}),
        ("refund", {"must_call": ["verify", "refnud"], "calls_match": "strict"}),
        ("amount", {"must_call": {"tool": "refund", "args": {"amuont": 480}}}),
        ("refund", {"policies": {"name": "p", "forbid": "refnud", "unless_after": "approve"}}),
        ("verify", {"policies": {"name": "p", "forbid": "refund", "unless_after": "verfy"}}),
        ("refund", {"forbidden_calls": "refnud", "requires_tool_use": True, "gate": "outcome"}),
        ("refund", {"trajectory_checks": ["never refnud"], "requires_tool_use": True, "gate": "outcome"}),
    ]
    for meant, expected in misspelt:
        assert f"Did you mean {meant}?" in scored(run, **expected), expected
    assert scored(run, forbidden_calls=["refnud", "verify"]) == scored(run, must_call=["refnud", "cancel"]) == "FAIL"
    assert scored(run, forbidden_calls=["cancel", {"tool": ["refund", "refunds"], "args": {"amount": 1}}]) == "PASS"
    assert scored(run_of("shop.refund"), must_call="refund") == "PASS"


@pytest.mark.slow
def test_a_campaign_with_a_misspelt_rule_exits_3():
    Path("target.py").write_text(
        "AGENTS = {'a': lambda task, env, budget: 'done'}\nSPACE = {'tools': [{'name': 'refund', 'responses': [1]}]}"
    )
    done = cli("run", "target.py", "--scenarios", 1, "--invariant", "never refnud", status=3)
    assert "Did you mean refund?" in " ".join(done.stdout.split())
