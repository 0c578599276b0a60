"""Where two runs part, and what is no difference."""

import asyncio
import contextlib
import contextvars
import json
import os
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tracestore
from support import IMPORTS, THOROUGH, calling, stored_text, values
from tracestore import Unknown, engine
from tracestore.engine.diffs.alignment import align
from tracestore.engine.diffs.changes import changes
from tracestore.traces import Trace


def use(tool, result=None, **args):
    """Call a tool that gives `result`, or raises it."""

    def body(**_):
        if isinstance(result, Exception):
            raise result
        return result

    with contextlib.suppress(LookupError):
        return tracestore.tool(body, name=tool)(**args)


def compare(store, *agents, **options):
    run_ids = []
    for agent in agents:
        with contextlib.suppress(ZeroDivisionError), store.run() as run:
            agent(run)
        run_ids.append(run.id)
    store.close()
    lines = stored_text(store).encode().splitlines(keepends=True)  # Updating the index would take most of the time.
    runs = [b"".join(line for line in lines if run_id.encode() in line) for run_id in run_ids]
    return engine.diff(*map(Trace.from_lines, runs), **options)


def chat(calls, system="Be brief.", say=None, style="tools", window=99, show=json.dumps, **settings):
    """An agent loop with new call ids each time. Its model asks for `calls`: each a tool, an argument and a result."""

    def agent(run):
        messages = [{"role": "user", "content": "Go."}]
        for tool, argument, result in [*calls, (None, None, None)]:
            call_id = os.urandom(4).hex()
            reply = calling(tool, call_id, say, q=argument) if tool else {"role": "assistant", "content": "Done."}
            history = messages[-window:] if style != "one prompt" else [{"role": "user", "content": str(messages)}]
            request = {"messages": [{"role": "system", "content": system}, *history], **settings}
            run.model_call("m", request, {"id": call_id, "choices": [{"message": reply}]})
            if tool:
                shown = show(use(tool, result, q=argument))
                if style == "tools":
                    messages += [reply, {"role": "tool", "tool_call_id": call_id, "content": shown}]
                else:
                    messages.append({"role": "user", "content": f"{tool}({argument}) gave {shown}"})
        run.output("Done.")

    return agent


CALLS = [("search", "a", "alpha"), ("fetch", "b", {"n": "beta"}), ("search", "c", "gamma"), ("send", "d", "sent")]
STYLES = pytest.mark.parametrize("style", ["tools", "observations", "one prompt"])


def instead(place, *calls):
    return [*CALLS[:place], *calls, *CALLS[place + 1 :]]


def summary(diff):
    return [(edit.cause, edit.kind) for edit in diff.edits]


def test_ids_and_times_are_ignored(store):
    diff = compare(store, chat(CALLS), chat(CALLS))
    assert (diff.identical, diff.first, diff.first_action, diff.unknown) == (True, None, None, [])


@STYLES
@pytest.mark.parametrize(
    ("call", "cause", "paths"),
    [
        (("fetch", "b", {"n": "changed"}), "tool_result", ["result.n"]),
        (("fetch", "b", LookupError("gone")), "tool_result", ["error", "result"]),
        (("fetch", "other", {"n": "beta"}), "arguments", ["args.q"]),
        (("crawl", "b", {"n": "beta"}), "tool_choice", ["tool"]),
    ],
)
def test_a_change_that_history_carries_along_is_reported_once(store, style, call, cause, paths):
    diff = compare(store, chat(CALLS, style=style), chat(instead(1, call), style=style))
    assert summary(diff) == [(cause, "changed")]
    assert diff.first is diff.first_action
    assert (diff.first.a_seq, diff.first.b_seq, [change.path for change in diff.first.changes]) == (7, 7, paths)


@STYLES
def test_an_inserted_call_is_one_edit(store, style):
    longer = chat(instead(1, ("think", "x", "hmm"), CALLS[1]), style=style)
    diff = compare(store, chat(CALLS, style=style), longer)
    assert (summary(diff), diff.first.a_seq, diff.first.b_seq) == ([("tool_choice", "only_b")], 7, 7)
    assert summary(compare(store, longer, chat(CALLS, style=style))) == [("tool_choice", "only_a")]


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"system": "Be thorough."}, "messages[0].content"),
        ({"temperature": 1}, "temperature"),
        ({"window": 3}, "messages[0]"),
    ],
)
def test_a_changed_request_is_reported_once(store, change, path):
    diff = compare(store, chat(CALLS), chat(CALLS, **change))
    assert (summary(diff), diff.first_action) == ([("model_request", "changed")], None)
    assert diff.first.changes[0].path == path


def test_a_result_that_is_only_shown_differently_is_a_request_change(store):
    assert compare(store, chat(CALLS), chat(CALLS, show=repr)).first.cause == "model_request"


def test_the_first_action_is_found_behind_wording(store):
    diff = compare(store, chat(CALLS, say="Let me see."), chat(instead(2, ("search", "z", "zeta")), say="One moment."))
    assert (diff.first.cause, diff.first.a_seq) == ("model_response", 1)
    assert (diff.first_action.cause, diff.first_action.a_seq) == ("arguments", 11)
    assert "model_request" not in [edit.cause for edit in diff.edits]
    assert diff.actions_only().edits == [diff.first_action]


def test_a_requested_call_is_an_action_unless_nothing_runs_for_it(store):
    def asking(tool):
        return compare(store, *(lambda run, n=n: run.model_call("m", "hi", calling(tool, a=n)) for n in (1, 2)))

    diff = asking("add")
    assert (diff.first.cause, diff.first.changes[0].path) == ("arguments", "args.a")
    diff = asking("final_answer")
    assert (diff.first.cause, diff.first.changes[0].path) == ("model_response", "calls[0].args.a")
    assert "not recorded as made" in diff.actions_only().unknown[0]


@pytest.mark.parametrize(
    ("a", "b", "cause", "acts"),
    [
        (lambda run: run.message("user", "a"), lambda run: run.message("user", "b"), "input", False),
        (lambda run: run.state("s", n=1), lambda run: run.state("s", n=1.0), "state", False),
        (lambda run: run.output("a"), lambda run: run.output("b"), "ending", True),
        (lambda run: None, lambda run: 1 / 0, "ending", True),
        (lambda run: use("t"), lambda run: 1 / 0, "ending", True),
        (lambda run: use("t"), lambda run: None, "tool_choice", True),
        (lambda run: use("t", (1,)), lambda run: use("t", [1]), "tool_result", True),
    ],
)
def test_each_cause(store, a, b, cause, acts):
    diff = compare(store, a, b)
    assert (diff.first.cause, diff.first_action is diff.first, bool(diff.first.changes)) == (cause, acts, True)


def test_a_fault_and_a_task_as_causes(store, tmp_path):
    (tmp_path / "other.jsonl").write_text((IMPORTS / "manifold.jsonl").read_text().replace('"timeout"', '"error"'))
    store.import_files([IMPORTS / "manifold.jsonl", "other.jsonl"])
    assert summary(engine.diff(*store.traces())) == [("fault", "changed")]
    for task in "ab":
        with store.run(task=task, campaign="tasks"):
            pass
    assert summary(engine.diff(*store.traces(store.select(campaign="tasks")))) == [("input", "changed")]


def test_a_nested_call_differs_before_the_result_that_it_changes(store):
    def agent(answer):
        return lambda run: tracestore.tool(lambda: use("inner", answer), name="outer")()

    diff = compare(store, agent(1), agent(2))
    assert [(edit.a_step, edit.cause) for edit in diff.edits] == [("inner", "tool_result"), ("outer", "tool_result")]
    assert diff.first_action is diff.first


def test_fields_lists_json_text_and_words(store):
    rows = [{"id": number} for number in range(50)]
    text = "The flight to Oslo leaves at nine from the north terminal, so please come early."
    a = {"rows": rows, "json": '{"seat": "1A", "meal": "fish"}', "text": text, "__x": 1}
    b = {
        "rows": [{"id": -1}, *rows],
        "json": '{"seat": "2B", "meal": "fish"}',
        "text": text.replace("at nine", "by ten"),
    }
    found = compare(store, lambda run: use("t", a), lambda run: use("t", b)).first.changes
    assert [(change.path, change.kind) for change in found] == [
        ("result.__x", "only_a"),
        ("result.json.seat", "changed"),
        ("result.rows[0]", "only_b"),
        ("result.text", "changed"),
    ]
    assert [stretch for stretch in found[-1].words if stretch[0] != "same"] == [("a", "at nine"), ("b", "by ten")]


_prose = st.lists(st.sampled_from(["a", "ab", " ", "\n", "."]), min_size=60, max_size=80).map("".join)


@pytest.mark.slow
@given(_prose, _prose, st.booleans())
def test_a_word_diff_spells_both_texts(a, inserted, too_long):
    b = a[:30] + inserted[:9] + a[30:]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tracestore.engine.diffs.changes._WORD_DIFF_CHARS_MAX", 1 if too_long else 1000)
        [change] = changes({"text": a}, {"text": b})
    assert ["".join(text for side, text in change.words if side != other) for other in "ba"] == [a, b]


@pytest.mark.parametrize("show", [json.dumps, repr])
def test_volatile_fields_and_text(store, show):
    def agent(stamp):
        calls = [("get", "a", {"meta": [{"request_id": f"r{stamp}"}], "n": 1})]
        return chat(calls, system=f"Today is 2026-01-{stamp}.", show=show, user=f"u{stamp}")

    date = re.compile(r"\d{4}-\d\d-\d\d")
    for rule in ("request_id", "result.meta.*_id", "get.result.meta"):
        assert compare(store, agent(11), agent(22), volatile=[rule, date, "request.user"]).identical
    assert summary(compare(store, agent(11), agent(22), volatile=["args.request_id", date, "user"])) == [
        ("tool_result", "changed")
    ]
    bare, listed = (summary(compare(store, agent(11), agent(22), volatile=rules)) for rules in (date, [date]))
    assert bare == listed


@tracestore.tool
async def wait(name):
    await asyncio.sleep(random.random() / 500)
    return name


def gathered(run):
    async def lane(name):
        for step in range(3):
            await asyncio.sleep(random.random() / 200)
            await asyncio.wait_for(wait(f"{name}{step}"), 10)

    async def main():
        await asyncio.gather(*map(lane, "abc"))
        await wait("last")

    asyncio.run(main())


def pooled(run):
    def job(number):
        time.sleep(random.random() / 200)
        tracestore.tool(lambda n: use("inner", n, n=n), name="outer")(number)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(job, range(6)))


@pytest.mark.slow
@pytest.mark.parametrize("agent", [gathered, pooled])
def test_parallel_calls_may_come_in_any_order(store, agent):
    for _ in range(15):
        with store.run() as run:
            agent(run)
    first, *others = store.traces()
    assert len({str([call.args for call in trace.tool_calls]) for trace in others}) > 1
    assert [summary(engine.diff(first, other)) for other in others] == [[]] * 14


def test_one_changed_call_among_parallel_ones_is_one_edit(store):
    def agent(*names):
        async def main():
            await asyncio.gather(*map(wait, names))

        return lambda run: asyncio.run(main())

    assert summary(compare(store, agent("a", "m", "n"), agent("n", "z", "m"))) == [("arguments", "changed")]


def in_tasks(names):
    async def main():
        for name in names:
            await asyncio.create_task(wait(name))

    asyncio.run(main())


def in_threads(names):
    with ThreadPoolExecutor(2) as pool:
        for name in names:
            pool.submit(use, name).result()


@pytest.mark.parametrize("in_turn", [in_tasks, in_threads, lambda names: [*map(use, names)]])
def test_the_order_of_sequential_calls_matters(store, in_turn):
    assert not compare(store, lambda run: in_turn("ab"), lambda run: in_turn("ba")).identical


def test_runs_that_were_cut_short_say_so(store):
    with store.run() as run:
        diff = engine.diff(store.trace(run.id), store.trace(run.id))
    assert (diff.identical, diff.differs, len(diff.unknown)) == (None, False, 2)


_step = st.tuples(st.sampled_from(["search", "fetch", "message", "model", "state"]), st.integers(0, 2), values)


def scripted(steps):
    def agent(run):
        for kind, number, value in steps:
            if kind == "message":
                run.message("user", value)
            elif kind == "model":
                run.model_call("m", [number], [value])
            elif kind == "state":
                run.state("s", value=value)
            else:
                use(kind, value, n=number)

    return agent


@pytest.mark.slow
@settings(max_examples=25 if THOROUGH else 10)
@given(st.lists(_step, max_size=12), st.data())
def test_a_run_equals_itself_and_one_planted_edit_is_found_at_its_place(store, steps, data):
    place = data.draw(st.integers(0, len(steps)))
    before, after = steps[:place], steps[place:]
    seq = 1 + sum(1 if kind in ("message", "state") else 2 for kind, _, _ in before)
    original = scripted([*before, ("search", 7, "planted"), *after])
    assert compare(store, original, original).identical
    planted, cause = data.draw(
        st.sampled_from(
            [
                ([("search", 7, "other")], "tool_result"),
                ([("search", 8, "planted")], "arguments"),
                ([("crawl", 7, "planted")], "tool_choice"),
                ([("extra", 0, 0), ("search", 7, "planted")], "tool_choice"),
            ]
        )
    )
    diff = compare(store, original, scripted([*before, *planted, *after]))
    assert [(edit.cause, edit.a_seq, edit.b_seq) for edit in diff.edits] == [(cause, seq, seq)]
    assert diff.first_action is diff.first
    removed = compare(store, original, scripted([*before, *after]))
    assert [(edit.kind, edit.a_seq) for edit in removed.edits] == [("only_a", seq)]


@given(st.lists(st.integers(0, 9), max_size=40), st.lists(st.integers(0, 9), max_size=40), st.sampled_from([4, 10**6]))
def test_alignment_keeps_every_item_in_order(a, b, cells_max):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tracestore.engine.diffs.alignment._CELLS_MAX", cells_max)
        patch.setattr("tracestore.engine.diffs.alignment._NEAR_EDITS_MAX", 1)
        pairs = align(a, b, [lambda item: item])
    assert ([x for x, _ in pairs if x is not None], [y for _, y in pairs if y is not None]) == (a, b)
    assert all(x == y for x, y in pairs if None not in (x, y))


def test_changes_among_identical_calls_stay_apart(store):
    def agent(changed):
        return lambda run: [use("poll", "ready" if number in changed else "waiting") for number in range(300)]

    diff = compare(store, agent(()), agent((50, 120, 260)))
    assert [(edit.a_seq, edit.b_seq) for edit in diff.edits] == [(101, 101), (241, 241), (521, 521)]


@pytest.mark.slow
def test_the_nearest_passing_run_is_of_the_same_scenario(store):
    def record(scenario, calls, reward):
        with store.run(scenario_id=scenario) as run:
            chat(calls)(run)
            run.score("reward", reward)
        return store.trace(run.id)

    failing = record("s", CALLS, 0)
    record("other", CALLS, 1)
    with pytest.raises(Unknown, match="no other run"):
        engine.nearest_passing(store, failing)
    record("s", CALLS, 0)
    with pytest.raises(Unknown, match="none of the 1"):
        engine.nearest_passing(store, failing)
    near = record("s", CALLS[:3], 1)
    record("s", instead(0, ("search", "x", "y")), 1)
    assert engine.nearest_passing(store, failing).id == near.id


@pytest.mark.slow
def test_the_nearest_passing_run_is_of_the_same_agent_and_campaign_where_one_passed(store):
    def record(agent, campaign, calls, reward=1):
        with store.run(agent, scenario_id="s", campaign=campaign) as run:
            chat(calls)(run)
            run.score("reward", reward)
        return run.id

    failing = store.trace(record("a", "monday", CALLS, 0))
    for closer in (("b", "monday", CALLS), ("a", "tuesday", CALLS[:3]), ("a", "monday", CALLS[:1])):
        assert record(*closer) == engine.nearest_passing(store, failing).id


def replying(response, request="hi"):
    return lambda run: run.model_call("m", request, response)


def answered(*order, swapped=False):
    """A request that hands back the results of two parallel calls, under ids that are new each time."""
    ids = {name: os.urandom(4).hex() for name in "xy"}
    asked = {"role": "assistant", "tool_calls": [calling("t", ids[name], q=name)["tool_calls"][0] for name in "xy"]}
    names = dict(zip("xy", "yx" if swapped else "xy", strict=True))
    return replying("ok", [asked, *({"role": "tool", "tool_call_id": ids[names[n]], "content": n} for n in order)])


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (replying({"id": 17, "action": "refund"}), replying({"id": 99, "action": "refund"})),
        (replying({"content": "a", "action": "refund"}), replying({"content": "a", "action": "deny"})),
        (
            replying({"content": "a", "stop_reason": "end_turn"}),
            replying({"content": "a", "stop_reason": "max_tokens"}),
        ),
        (
            replying("ok", [{"role": "user", "content": {"id": 1}}]),
            replying("ok", [{"role": "user", "content": {"id": 2}}]),
        ),
        (answered("x", "y"), answered("x", "y", swapped=True)),
    ],
)
def test_differences_beside_ids_are_not_lost_with_them(store, a, b):
    assert not compare(store, a, b).identical


def test_linking_ids_and_the_order_of_parallel_results_are_ignored(store):
    assert compare(store, answered("x", "y"), answered("y", "x")).identical
    assert compare(store, *(replying("ok", {"input": "hi", "previous_response_id": n}) for n in "ab")).identical


def test_one_difference_does_not_explain_away_another(store):
    def agent(debug, system, temperature):
        def act(run):
            use("t", {"debug": debug})
            run.model_call("m", {"messages": [{"role": "system", "content": system}], "temperature": temperature}, "ok")

        return act

    a = agent("not 0", "Do not refund", 0)
    for b in (agent("so 1", "Do refund", 0), agent("so 1", "Do not refund", 1)):
        assert summary(compare(store, a, b, volatile=["debug"])) == [("model_request", "changed")]


def test_an_extra_call_to_the_same_tool(store):
    diff = compare(store, *(lambda run, xs=xs: [use("look", x, x=x) for x in xs] for xs in ([1, 2], [1, 9, 2])))
    assert (summary(diff), diff.first.b_seq) == ([("tool_choice", "only_b")], 3)
    assert (diff.first_action.cause, diff.first_action.b_seq) == ("arguments", 3)


def test_removing_one_of_two_equal_calls_is_one_edit(store):
    steps = [("search", 0, 0), ("message", 0, "a"), ("search", 0, 0)]
    diff = compare(store, scripted(steps), scripted(steps[1:]))
    assert ([(edit.kind, edit.a_seq) for edit in diff.edits], diff.first_action) == ([("only_a", 1)], diff.first)


@pytest.mark.slow
def test_parallel_calls_in_transcripts(store, tmp_path):
    def transcript(*turns):
        messages = []
        for names in turns:
            messages.append(
                {"role": "assistant", "tool_calls": [calling(name, name)["tool_calls"][0] for name in names]}
            )
            messages += [{"role": "tool", "tool_call_id": name, "content": name} for name in names]
        path = tmp_path / f"{os.urandom(4).hex()}.jsonl"
        path.write_text(json.dumps({"messages": messages, "unique": path.name}))
        store.import_files(path)
        return store.trace("last")

    def actions(a, b):
        return [(edit.a_step, edit.b_step) for edit in engine.diff(a, b).actions_only().edits]

    assert (
        actions(transcript("abc"), transcript("adc")) == actions(transcript("abc"), transcript("cda")) == [("b", "d")]
    )
    assert actions(transcript("ab", "c"), transcript("adb", "c")) == [("b", "d")]
    assert actions(transcript("ab"), transcript("b", "a")) == actions(transcript("b", "a"), transcript("ab")) == []


def test_jobs_that_run_in_a_copy_of_the_submitters_context_are_still_parallel(store):
    """As LangChain runs its tools. Here they never overlap, and come in either order."""
    tools = [tracestore.tool(lambda: None, name=name) for name in "ab"]
    for first in (0, 1):
        all_submitted, first_done = threading.Event(), threading.Event()

        def job(place, first=first, may_start=(all_submitted, first_done)):
            may_start[place != first].wait()
            tools[place]()
            may_start[1].set()

        with store.run(), ThreadPoolExecutor(2) as pool:
            for place in (0, 1):
                pool.submit(contextvars.copy_context().run, job, place)
            all_submitted.set()
    one, other = store.traces()
    assert [call.tool for call in other.tool_calls] == ["b", "a"] and engine.diff(one, other).identical
