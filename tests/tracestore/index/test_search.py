"""Finding text, from Python and from the command line."""

import json
import shlex

import pytest

import tracestore
from support import cli
from tracestore import InputError
from tracestore.index import search

NOTE = 'She said "stop"\nat C:\\new'


@tracestore.tool
def refund(order, note=None):
    return {"refunded": order, "note": note}


@pytest.fixture
def desk(store):
    history = [{"role": "system", "content": "Never cancel."}, {"role": "user", "content": "CANCEL my order"}]
    thinking = {"role": "assistant", "content": "Cancelled.", "reasoning": "They want to cancel."}
    with store.run(campaign="first") as first:
        first.model_call("m", history, thinking)
        refund("cancel-17", NOTE)
        first.model_call("m", [*history, thinking, {"role": "user", "content": "Thanks"}], "Bye")
    with store.run(campaign="second") as second:
        second.message("user", "Zoe\u0308 wohnt in der Hauptstraße, ΟΔΌΣ 100%_ [a.b]")
        second.message("assistant", "concat " + "x" * 500 + " cat \x1b]0;title\x07\u202e " + "y" * 500)
    return first.id, second.id


def found(store, text, **options):
    return [(hit.role, hit.text[hit.start : hit.end]) for hit in store.search(text, **options)]


@pytest.mark.slow
def test_by_role_and_by_tool_in_order(store, desk):
    said = [("user", "CANCEL"), ("reasoning", "cancel"), ("assistant", "Cancel")]
    of_tool = [("call", "cancel"), ("tool", "cancel")]
    assert found(store, "cAncel") == said + of_tool
    assert found(store, "cancel", role="all") == [("system", "cancel"), *said, *of_tool]
    assert found(store, "cancel", role=["system", "call"]) == [("system", "cancel"), ("call", "cancel")]
    assert found(store, "cancel", tool="refund") == of_tool
    assert found(store, "cancel", tool="other") == []
    assert found(store, "Cancel", match_case=True) == said[2:]
    assert found(store.selection(campaign="second"), "cancel") == []
    assert [hit.seq for hit in store.search("cancel")] == [1, 2, 2, 3, 4]


@pytest.mark.slow
def test_any_case_and_any_character(store, desk):
    spellings = {"ZOË": "Zoe\u0308", "HAUPTSTRASSE": "Hauptstraße", "οδός": "ΟΔΌΣ", "100%_ [A.B]": "100%_ [a.b]"}
    for text, match in spellings.items():
        assert found(store, text) == [("user", match)]
    assert found(store, NOTE.upper()) == [("call", NOTE), ("tool", NOTE)]
    for absent in ("1.0", "c%l", "stop\\", "it's", "\0", "\ud800"):
        assert found(store, absent) == []


@pytest.mark.slow
def test_regular_expressions(store, desk):
    assert [hit.start for hit in store.search(r"\b(c|b)AT\b", regex=True)] == [508]
    assert found(store, r'^at \pL:|"$', regex=True) == [("call", '"'), ("tool", '"')]
    for wrong in ("(", "a)(b", "a(?=b)"):
        with pytest.raises(InputError, match="not a regular expression"):
            store.search(wrong, regex=True)
    with pytest.raises(InputError, match="empty"):
        store.search("")
    with pytest.raises(InputError, match="no role 'usr'"):
        store.search("a", role="usr")


def test_hits_are_sorted_through_a_file(monkeypatch):
    monkeypatch.setattr(search, "_SPOOL_BYTES", 10)
    rows = [(run, place, f"r{run}", place, "user", "a\nb", None, 0, 1) for place in (1, 0) for run in (2, 1)]
    assert [(hit.run_id, hit.seq) for hit in search._in_order(rows)] == [("r1", 0), ("r1", 1), ("r2", 0), ("r2", 1)]


@pytest.mark.slow
def test_each_hit_is_printed_in_context_with_the_command_that_opens_it(store, desk):
    printed = cli("search", " cat ")
    assert printed.stdout.splitlines()[1] == f"  …{'x' * 60} cat \\x1b]0;title\\x07\\u202e {'y' * 48}…"
    assert printed.stderr == "1 hit in 1 run.\n"
    openings = [line.partition("tracestore ")[2] for line in cli("search", "cancel").stdout.splitlines()[::3]]
    for opening, hit in zip(openings, store.search("cancel"), strict=True):
        assert hit.text[hit.start : hit.end + 3] in cli(*shlex.split(opening)).stdout
    assert "They want to cancel." in cli(*shlex.split(openings[1])).stdout
    assert "y" * 500 in cli("show", desk[1], "--at", "2").stdout
    assert "y" * 500 not in cli("show", desk[1], "--at", "1").stdout
    assert "has no event 9" in cli("show", desk[1], "--at", "9", status=2).stderr


@pytest.mark.slow
def test_the_command_takes_filters_and_archives(store, desk):
    hits = json.loads(cli("search", "cancel", "--json", "--role", "user", "--campaign", "first").stdout)
    place = {"run_id": desk[0], "seq": 1, "role": "user"}
    assert hits == [place | {"text": "CANCEL my order", "tool": None, "start": 0, "end": 6}]
    assert json.loads(cli("search", "cancel", desk[1], "--json").stdout) == []
    assert cli("search", "never").stderr == "No hits. --role all looks in system prompts too.\n"
    assert cli("search", "cancel", "--limit", "2").stderr.startswith("These are the newest 2 of 5 hits in 1 run.")
    assert cli("search", "cancel", "--campaign", "none", "--json", status=3).stdout == "[]\n"
    store.close()
    cli("archive", "desk.zip")
    assert cli("search", "e", "--json", "--store", "desk.zip").stdout == cli("search", "e", "--json").stdout


def test_metadata_is_searched_only_if_asked_and_hits_can_be_counted_or_cut_short(store, desk):
    assert found(store, "FIRST") == []
    assert found(store, "FIRST", metadata=True) == [("campaign", "first")]
    assert found(store, "^m$", regex=True, metadata=True) == [("model", "m")]
    assert found(store, desk[1][:6], metadata=True) == [("id", desk[1][:6])]
    assert found(store, desk[1][1:9], metadata=True) == []
    cancel, sql = search.Search("cancel"), store.selection().sql
    assert cancel.counts(sql).by_run == {desk[0]: 5}
    assert list(cancel.hits(sql, per_run_max=4)) == list(cancel.hits(sql))[:4]


def test_a_search_that_is_narrowed_to_the_roles_of_its_hits_finds_the_same(store, desk):
    with store.run() as run:
        run.message("critic", "Do not cancel.")
    sql = store.selection().sql
    for text, roles, has_metadata in [("cancel", (), False), ("first", (), True), ("e", ["all"], True)]:
        wide = search.Search(text, roles, metadata=True)
        hits, roles_hit = list(wide.hits(sql)), wide.counts(sql).roles
        assert roles_hit == {hit.role for hit in hits} != set()
        narrow = wide.narrowed(roles_hit)
        assert (list(narrow.hits(sql)), narrow.metadata) == (hits, has_metadata)


def test_a_tool_that_no_run_called_is_named(desk):
    assert "named Refund. Did you mean refund?" in cli("search", "cancel", "--tool", "Refund", status=3).stderr
    assert "called a tool named ship." in cli("search", "cancel", "--tool", "ship").stderr


@pytest.mark.slow
def test_the_last_hits_are_those_that_end_the_whole_list(store, desk):
    calls = [{"id": name, "type": "function", "function": {"name": name, "arguments": f'"{name}"'}} for name in "ecd"]
    with store.run(campaign="second", agent="clerk") as run:
        run.model_call("m", [], {"role": "assistant", "content": "Three", "tool_calls": calls})
    wide, sql = search.Search("[c-e]", roles=["all"], regex=True, metadata=True), store.selection().sql
    every = list(wide.hits(sql))
    for count in (*range(1, 7), 12, 999_999):
        assert wide.last(sql, count) == (every[-count:], len(every), 3)
    assert search.Search("nowhere").last(sql, 1) == ([], 0, 0)
    with pytest.raises(InputError, match="at most 999,999"):
        wide.last(sql, 10**6)


def test_remembered_rows_are_of_the_same_runs_and_the_same_log(store, desk, monkeypatch):
    def counts(**names):
        return search.Search("e").counts(store.selection(**names).remembered_sql).by_run

    before = counts()
    assert counts(campaign="second") == {desk[1]: before[desk[1]]}
    with monkeypatch.context() as patch:
        patch.delattr(tracestore.Selection, "sql")
        assert counts() == before
    with store.run() as run:
        run.message("user", "one")
        assert counts() == before | {run.id: 1}
        run.message("user", "more")
    assert counts() == before | {run.id: 2}
