"""Finding runs in the viewer, labelling them, and taking a query's rows away."""

import csv
import html
import io
import json
import re
import shlex
from pathlib import Path

import pytest
from playwright.sync_api import expect
from viewing import SPEC, get, origin_of, record_refund, serving, url

import tracestore
from support import cli
from tracestore.traces import Trace

TASKS = ["Cancel my trip", "Move my seat", "cancel -- all of it", "Add a bag"]


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """Four runs with no campaign, which share a system prompt. All but the last failed, and the second cost most."""
    with tracestore.open(tmp_path_factory.mktemp("desk")) as store:
        for number, task in enumerate(TASKS):
            with store.run(["clerk", "porter"][number % 2], scenario_id=number + 8, task="Help") as run:
                history = [{"role": "system", "content": "Never cancel unasked."}, {"role": "user", "content": task}]
                run.model_call("large" if number == 1 else "small", history, "Done", cost=[0.5, 2, 0.25, 1][number])
                tracestore.tool(lambda seat: "taken", name="book")(f"{number}A")
            store.label(run.id, number == 3, note=f"missed step {number}")
        store.close()
        with serving(store) as address:
            yield address, store, store.select()


def listed(page):
    return re.findall(r'<tr data-row id="run-(\w+)"', page)


def command_of(page):
    return shlex.split(html.unescape(re.search('(?s)class="command">(.*?)<', page)[1]))[1:]


@pytest.mark.slow
def test_each_search_and_filter_finds_what_its_command_finds(desk):
    address, store, ids = desk
    for asked, places in [
        ({"text": "CANCEL", "outcome": "failed"}, [2, 0]),
        ({"text": "CANCEL", "role": "system"}, [3, 2, 1, 0]),
        ({"text": "Cancel", "case": "on"}, [0]),
        ({"text": "[12]a", "regex": "on", "tool": "book"}, [2, 1]),
        ({"text": "-- all"}, [2]),
        ({"text": "Porter"}, [3, 1]),
        ({"text": "book", "scenario": "8"}, [0]),
        ({"text": "missed STEP 1"}, [1]),
        ({"model": "small", "agent": "porter", "ending": "completed", "containing": "Never"}, [3]),
        ({"scenario": "9", "id": ids[1][:4]}, [1]),
        ({"ending": "running"}, []),
    ]:
        page, expected = get(address, url("runs", **asked))[1], [ids[place] for place in places]
        assert listed(page) == expected, asked
        name, *words = command_of(page)
        rows = json.loads(cli(name, "--json", "--store", store.path, *words, status=0 if places else 3).stdout)
        assert {row["run_id"] for row in rows} == set(expected), asked
    status, page = get(address, url("runs", text="(", regex="on"))
    assert status == 400 and "is not a regular expression" in page and 'name="text" value="("' in page


@pytest.mark.slow
def test_a_hit_in_a_reply_leads_to_the_event_that_shows_it(desk):
    link, anchor = re.search(r'href="(run[^"]*)#(e\d+)" class="hit', get(desk[0], "/runs?text=done")[1]).groups()
    event = get(desk[0], "/" + html.unescape(link))[1].partition(f'id="{anchor}"')[2].partition('class="event')[2]
    assert "<mark>Done</mark>" in event.partition('class="event')[0]


@pytest.mark.slow
def test_a_list_sorts_by_its_columns(desk):
    address, store, ids = desk
    orders = {"-cost": [1, 3, 0, 2], "scenario": [0, 1, 2, 3], "verdict": [2, 1, 0, 3], "model": [1, 3, 2, 0]}
    for sort, places in orders.items():
        page, expected = get(address, url("runs", sort=sort))[1], [ids[place] for place in places]
        assert listed(page) == expected, sort
        rows = json.loads(cli(*command_of(page), "--json", "--store", store.path).stdout)
        assert [row["run_id"] for row in rows] == expected, sort
    table = cli("runs", "--sort", "-cost", "--limit", 2, "--store", store.path)
    assert [line[:10] for line in table.stdout.splitlines()[1:]] == [ids[1][:10], ids[3][:10]]
    assert "the first 2 of 4" in table.stderr
    assert get(address, "/runs?sort=1;")[0] == 400


@pytest.mark.slow
def test_a_list_reads_no_run_whose_verdict_is_known(store, monkeypatch):
    with store.run(task="Read it all") as run:
        run.message("user", "".join(f"line {number}\n" for number in range(60_000)))
    with serving(store) as address:
        get(address, "/runs")
        monkeypatch.delattr(Trace, "from_lines")
        assert listed(page := get(address, "/runs?text=LINE+59999")[1]) == [run.id]
        assert "Read it all" in page and "<mark>line 59999</mark>" in page


@pytest.mark.slow
def test_from_a_search_to_a_hit_and_through_the_failures(visit, desk):
    address, _, ids = desk
    tab = visit(address + "/")
    expect(tab.locator("h1")).to_have_text("Runs 4 · $3.75")
    expect(tab.locator(f"#run-{ids[1]}")).to_contain_text(re.compile(r"failed.*missed step 1.*\$2\.00.*20\d\d-", re.S))
    tab.locator(f"#run-{ids[0]}").get_by_role("link", name="clerk").click()
    tab.locator("thead").get_by_role("link", name="Cost").click()
    expect(tab.locator("tbody a.id")).to_have_text([ids[0][:10], ids[2][:10]])
    tab.get_by_label("Search", exact=True).fill("CANCEL")
    tab.keyboard.press("Enter")
    expect(tab.locator(".hit mark")).to_have_text(["Cancel", "cancel"])
    tab.locator(".hit").first.click()
    expect(tab.locator(":target mark").get_by_text("Cancel", exact=True)).to_be_visible()
    tab.get_by_role("link", name="Timeline").click()
    for key, place, is_last in [("f", 2, False), ("f", 2, True), ("F", 0, False)]:
        tab.wait_for_load_state()
        with tab.expect_navigation():
            tab.keyboard.press(key)
        expect(tab.locator("h1")).to_contain_text(ids[place][:10])
        expect(tab.get_by_text("no failed run after this one")).to_have_count(int(is_last))
    tab.keyboard.press("u")
    expect(tab.locator(".applied")).to_have_text("agent clerk")
    tab.get_by_role("navigation", name="Pages").get_by_role("link", name="Overview").click()
    expect(tab.locator("header [aria-current]")).to_have_text("Overview")


@pytest.mark.slow
def test_a_run_is_labelled_from_its_page_and_from_nowhere_else(visit, store):
    older, newer = (record_refund(store, "c", 1, trial, times_out=True) for trial in range(2))
    store.close()
    with serving(store, SPEC) as address:
        own, body = origin_of(address), f"id={older}&label=pass"
        elsewhere = {"origin": "null", "sec_fetch_site": "cross-site", "sec_fetch_dest": "document"}
        for headers in ({}, {"origin": "http://localhost:1"}, {"origin": "null"}, elsewhere):
            assert get(address, "/label", "POST", body, **headers)[0] == 403, headers
        assert get(own, "/label", "POST", body, origin=own)[0] == 403
        assert get(address, f"/label?{body}")[0] == 405
        assert get(address, "/label", "POST", f"id={older}&label=maybe", origin=own)[0] == 400

        tab = visit(address + "/runs?outcome=failed")
        tab.locator("tbody a.id").first.click()
        tab.locator("summary", has_text="Label").click()
        expect(tab.get_by_label("Why")).to_be_focused()
        tab.get_by_label("Why").fill("The bank paid once")
        tab.keyboard.press("Enter")
        tab.get_by_role("button", name="Pass").click()
        expect(tab.locator("h1")).to_contain_text("passed by label")
        tab.get_by_role("link", name="Next failed").click()
        expect(tab.locator("h1")).to_contain_text(older[:10])
    assert store.sql("SELECT run_id, value, note FROM scores").fetchall() == [(newer, 1, "The bank paid once")]
    assert not store.selection().activity() and not list(store.path.glob("segments/*.open*"))

    assert 'action="label"' not in cli("report", "last").stdout
    cli("archive", "runs.zip")
    with serving(tracestore.open("runs.zip")) as address:
        assert 'action="label"' not in get(address, "/run")[1]
        assert get(address, "/label", "POST", body, origin=origin_of(address))[0] == 403


@pytest.mark.slow
def test_the_console_keeps_its_help_and_its_caret_and_gives_every_row(visit, desk):
    address, query = desk[0], "SELECT range AS n, '=1+1' AS text FROM range(600)"
    tab = visit(address + "/sql")
    tab.locator("#view-tool_calls summary").click()
    tab.get_by_label("Query").fill(query)
    tab.get_by_role("button", name="Run").click()
    expect(tab.locator("#answer")).to_contain_text("The first 500 rows")
    expect(tab.get_by_label("Query")).to_be_focused()
    expect(tab.get_by_text("The arguments that the agent gave")).to_be_visible()
    with tab.expect_download() as download:
        tab.get_by_role("link", name="CSV").click()
    rows = list(csv.reader(io.StringIO(Path(download.value.path()).read_text())))
    assert (len(rows), rows[-1]) == (601, ["599", "'=1+1"])
    lines = get(address, url("rows", query=query, format="jsonl"))[1].splitlines()
    assert (len(lines), json.loads(lines[-1])) == (600, {"n": 599, "text": "=1+1"})
    assert get(address, url("rows", query=query, format="../x"))[0] == 400
