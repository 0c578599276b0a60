"""The viewer and its reports, in headless Chromium."""

import asyncio
import csv
import html
import io
import json
import re
import shlex
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from builds import coverage_build, rpn_bundle
from playwright.sync_api import expect
from viewing import SPEC, get, get_order, origin_of, record_refund, serving, url

import tracestore
from support import COMMAND, FIXTURES, RESEARCH, cli, cli_json, program
from tracestore import engine
from tracestore.cli.viewer.access import Access
from tracestore.cli.viewer.pages.sql import EXAMPLES
from tracestore.cli.viewer.server import serve
from tracestore.cli.viewer.site import Site
from tracestore.cli.viewer.site import url as relative_url
from tracestore.cli.viewer.timeline import nested_calls

RULE = "get_order before refund"

MARKUP = """"'></textarea></title><script>document.title='owned'</script><img src=/owned>{{7*7}}```|"""
ESCAPES = "\x1b]0;owned\x07\x1b[2J\u202e"
FORMULA = "=SUM(1+1)"
NUMBERS = [2**63 - 1, -(2**63) + 1, 2**64 + 1, 0.1 + 0.2]
LONG = "word " * 500 + "the very end"
SHOWN = ["<script>document.title='owned'</script>", FORMULA, *map(str, NUMBERS), "nan", str(0xD800), "the very end"]


def listed(tab):
    return tab.locator("tbody a.id").all_inner_texts()


@pytest.mark.slow
def test_from_a_campaign_to_a_failing_run_to_its_diff(visit, shop):
    address, _, failing = shop
    tab = visit(address)
    expect(tab.locator("tbody tr")).to_contain_text(["75.0%", "100.0%"])
    tab.get_by_role("link", name="new", exact=True).click()
    expect(tab.locator(".figures")).to_contain_text("75.0%")
    expect(tab.locator(".trial")).to_have_count(4)
    tab.locator(".trial.failed").click()
    expect(tab.locator("h1")).to_have_text(f"Run {failing[:10]} failed")
    expect(tab.locator("#e5.at-violation")).to_contain_text("order 2 was sent for refund twice")
    tab.get_by_role("link", name="Timeline").click()
    expect(tab.locator(".timeline rect")).to_have_class(["tool", "failed", "tool"])
    tab.get_by_role("link", name="Diff with a passing run").click()
    first = tab.locator("#first")
    expect(first).to_be_focused()
    expect(first.locator(".b")).to_contain_text("the bank did not answer")
    expect(tab.locator(".pair:not(.differs, .heads)").nth(1).locator(".entry")).to_have_count(4)
    assert "First difference" in first.inner_text()
    expect(tab.locator(".heads .badge")).to_have_text(["passed", "failed"])
    expect(tab.locator(".b .notice")).to_contain_text("sent for refund twice")


@pytest.mark.slow
def test_from_a_coverage_cell_to_its_runs(visit, shop):
    address, store, _ = shop
    tab = visit(address + "/coverage?campaign=new")
    expect(tab.locator("a.hole")).to_have_count(0)
    tab.locator("a.cell", has_text="2-3").click()
    expect(tab.locator("h1")).to_contain_text("4 that hit n_tool_calls:2-3")
    same = cli_json(*shlex.split(tab.inner_text(".command"))[1:], "--store", store.path)
    assert listed(tab) == [row["run_id"][:10] for row in reversed(same)]


@pytest.mark.slow
def test_through_a_query_by_keyboard(visit, shop):
    address, _, failing = shop
    tab = visit(address)
    with tab.expect_navigation():
        tab.keyboard.press("5")
    tab.keyboard.press("/")
    tab.keyboard.insert_text("SELECT run_id, invariant FROM violations")
    with tab.expect_navigation():
        tab.keyboard.press("Control+Enter")
    assert tab.locator(".result td").all_inner_texts() == [failing, "refunds_once"]
    tab.keyboard.press("Escape")
    tab.keyboard.press("j")
    with tab.expect_navigation():
        tab.keyboard.press("Enter")
    tab.keyboard.press("n")
    expect(tab.locator("#e5")).to_be_focused()
    light = tab.evaluate("getComputedStyle(document.body).backgroundColor")
    tab.keyboard.press("t")
    tab.reload()
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") != light


@pytest.mark.slow
def test_filters_agree_with_their_command(visit, shop):
    address, store, failing = shop
    tab = visit(address + "/runs")
    assert len(listed(tab)) == 8
    tab.get_by_label("Search", exact=True).fill("did not answer")
    with tab.expect_navigation():
        tab.get_by_role("button", name="Filter").click()
    assert listed(tab) == [failing[:10]]
    assert tab.inner_text(".command") == "tracestore search 'did not answer' --metadata"
    tab.locator("tbody a.id").click()
    expect(tab.locator("#e4:target mark")).to_have_text("did not answer")
    assert listed(visit(address + url("runs", outcome="failed", where="trial = 1"))) == [failing[:10]]
    assert listed(visit(address + url("runs", invariant="refunds_once"))) == [failing[:10]]
    assert "sent for refund twice" in tab.inner_text(".gist")
    same = cli_json(*shlex.split(tab.inner_text(".command"))[1:], "--store", store.path)
    assert [one["run_id"] for one in same] == [failing]
    for words in (["--containing", "did not answer"], ["--outcome", "failed", "--spec", SPEC]):
        assert [row["run_id"] for row in cli_json("runs", *words, "--store", store.path)] == [failing]


@pytest.mark.slow
def test_a_comparison_leads_to_its_diff_and_no_page_is_wider_than_a_phone(visit, shop):
    address, _, failing = shop
    tab = visit(address + "/compare?base=old&candidate=new")
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.locator("tr", has_text="worse").get_by_role("link", name="Diff").click()
    expect(tab.locator(".heads")).to_contain_text(failing[:10])
    for path in ("/", "/campaign", "/runs", "/run", "/run?view=timeline", "/diff", "/coverage", "/compare", "/sql"):
        assert visit(address + path).evaluate("document.documentElement.scrollWidth") == 360, path


@pytest.mark.slow
def test_each_pages_command_judges_by_the_chosen_invariants(visit, store):
    passing = record_refund(store, "old", 1, 0)
    failing = record_refund(store, "new", 1, 0, looks_up=False)

    def answer(path, status=0):
        first = visit(address + path).inner_text(".command").splitlines()[0]
        return cli_json(*shlex.split(first)[1:], status=status)

    with serving(store, names=(RULE,)) as address:
        assert answer("/campaign")["failures"] == 1
        assert [row["run_id"] for row in answer("/runs?outcome=failed")] == [failing]
        assert answer(url("sql", query="SELECT invariant FROM violations")) == [{"invariant": RULE}]
        assert answer("/compare?base=old&candidate=new", status=3)["scenarios"][0]["change"] == "worse"
        assert answer("/coverage")["runs"] == 2
        (finding,) = answer("/triage", status=1)["groups"][0]["findings"]
        expect(visit(address + "/triage").locator("main")).to_contain_text(finding["cause"]["evidence"])
        commented = visit(address + url("sql", query="-- one\nSELECT 1 AS n")).inner_text(".command")
        assert cli_json(*shlex.split(commented)[1:]) == [{"n": 1}]
    suggested = cli("check", "--invariant", RULE, status=1).stdout.splitlines()[-1]
    assert cli_json(*shlex.split(suggested)[2:], status=1)["a"] == passing
    cli("export", "found.csv", "--view", "violations", "--invariant", RULE)
    assert failing in Path("found.csv").read_text()


@pytest.mark.slow
def test_a_live_run_is_followed(visit, store):
    with serving(store) as address, store.run("live") as run:
        tab = visit(address + url("run", id=run.id))
        run.message("user", "a late remark")
        expect(tab.locator(".conversation")).to_contain_text("a late remark")


@pytest.mark.slow
def test_paging_loses_nothing_and_a_link_finds_its_page(store):
    for _ in range(51):
        with store.run() as run:
            pass
    with store.run() as run:
        for number in range(120):
            get_order(number)
    with serving(store) as address:
        pages = [get(address, url("run", id=run.id, page=page))[1] for page in (1, 2, 3)]
        assert re.findall(r'id="e(\d+)"', "".join(pages)) == list(map(str, range(1, 242)))
        assert 'id="e205"' in get(address, url("run", id=run.id, seq=205))[1]
        lists = "".join(get(address, url("runs", page=page))[1] for page in (1, 2))
        assert re.findall(r"run\?id=(\w+)", lists) == store.select()[::-1]


def test_the_timeline_puts_each_parallel_call_under_its_own_parent(store):
    @tracestore.tool
    async def research(topic):
        await asyncio.sleep(0)
        get_order(topic)

    async def both():
        with store.run():
            await asyncio.gather(research(1), research(2))

    with ThreadPoolExecutor() as pool:  # The browser's driver has this thread's event loop.
        pool.submit(asyncio.run, both()).result()
    nested = [(call.tool, *call.args.values(), depth) for call, depth in nested_calls(store.trace("last"))]
    assert nested == [("research", 1, 0), ("get_order", 1, 1), ("research", 2, 0), ("get_order", 2, 1)]


def test_spans_have_their_own_tab_and_are_not_in_the_conversation(store):
    store.import_files([FIXTURES / "formats/otlp/shop.jsonl"])
    with serving(store) as address:
        assert "invoke_agent" not in get(address, "/run")[1]
        assert "invoke_agent clerk" in get(address, "/run?view=spans")[1]


@pytest.mark.slow
def test_a_protocol_shows_its_counterexample(visit, store):
    record_refund(store, "c", 1, 0)
    rash = record_refund(store, "c", 2, 0, looks_up=False)
    with serving(store, names=(RULE,)) as address:
        tab = visit(address + "/campaign?campaign=c")
        tab.locator(".actions").get_by_role("link", name=RULE).click()
        expect(tab.locator(".machine .failed text")).to_have_text(["1. refund", "refused"])
        expect(tab.locator(".notice.failed")).to_contain_text(rash[:10])
        assert get(address, url("protocol", name=SPEC))[0] == 400


@pytest.mark.slow
def test_a_bundles_replay(visit, store):
    bundle = rpn_bundle("bundle", {1000: "1 2 +", 6000: "1 0 /"})
    measured = engine.replay_bundle(store, bundle, coverage_build("rpn"), workers=1, flake_check=False)
    with serving(store) as address:
        tab = visit(address + "/runs")
        tab.locator("tbody a.id").click()
        expect(tab.locator(".chart > svg")).to_be_visible()
        assert tab.locator("tbody tr").last.locator("td").all_inner_texts() == ["10", "2", str(measured.branch_covered)]
    assert cli_json("report", measured.run_id)["branch_covered"] == measured.branch_covered
    assert f"{measured.branch_covered} of" in cli("report", measured.run_id, "--format", "markdown").stdout


@pytest.fixture
def hostile(store):
    name = MARKUP + ESCAPES
    tool = tracestore.tool(lambda text: [MARKUP, *NUMBERS, float("nan"), "\ud800", FORMULA, LONG], name=name)
    for campaign, text in (("plain", "plain"), (MARKUP, name)):
        with store.run(name, campaign=campaign, scenario_id=name, task=FORMULA, tags={name: LONG + " of a tag"}) as run:
            run.message("user", text)
            tool(text)
            run.score("success", 1 if text == "plain" else 0.123456789012)
    store.close()
    return store.select()


def assert_inert(text, whole=True):
    assert not set(text) & set("\x1b\x07\u202e")
    assert [one for one in SHOWN[: None if whole else 1] if one.lower() not in text.lower()] == []


def assert_inert_page(tab, whole=True):
    assert tab.locator("body script, img").count() == 0 and tab.title().endswith("tracestore")
    assert_inert(tab.text_content("main"), whole)


@pytest.mark.slow
def test_recorded_text_is_inert_and_whole_in_the_viewer(visit, store, hostile):
    a, b = hostile
    with serving(store) as address:
        query = f"FROM tool_calls -- {MARKUP}"
        for path in (url("run", id=b), url("diff", a=a, b=b), url("event", id=b, seq=3), url("sql", query=query)):
            assert_inert_page(visit(address + path))
        comparison = url("compare", base="plain", candidate=MARKUP)
        for path in ("/", url("runs", text=MARKUP), "/run?view=timeline", "/coverage", comparison):
            assert_inert_page(visit(address + path), whole=False)
        for page in ("campaign", "cases", "tools"):
            assert_inert_page(visit(address + url(page, campaign=MARKUP)), whole=False)
        assert "success = 0.123456789012" in visit(address + "/run").inner_text("main")
        assert_inert_page(visit(address + url("run", id=b, text="<script>")))
        command = re.search('class="command">(.*?)<', get(address, url("runs", agent=MARKUP + ESCAPES))[1])[1]
    words = html.unescape(command).removeprefix("tracestore runs --agent ")
    read_back = subprocess.check_output([program("bash"), "-c", f"printf %s {words}"], env={"LC_ALL": "C"})
    assert read_back.decode() == MARKUP + ESCAPES


@pytest.mark.slow
def test_recorded_text_is_inert_and_whole_in_reports_the_terminal_and_csv(visit, hostile):
    cli("report", "last", "--out", "run.html")
    tab = visit(Path("run.html").absolute().as_uri())
    assert_inert_page(tab)
    assert "the very end of a tag" in tab.inner_text(".facts")
    assert tab.locator("script, [href]:not([href^='#'], [href^='data:'])").count() == 0
    assert tab.evaluate("getComputedStyle(document.body).margin") == "0px"  # The policy let the style sheet in.
    cli("report", "--campaign", MARKUP, "--out", "campaign.html")
    assert_inert_page(visit(Path("campaign.html").absolute().as_uri()), whole=False)

    for words in (["last"], ["--campaign", MARKUP], ["--campaign", MARKUP, "--base", "plain"]):
        markdown = cli("report", *words, "--format", "markdown").stdout
        assert_inert(markdown, whole=words == ["last"])
        assert "owned" not in re.sub(r"(?s)(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", "", markdown)
    assert_inert(printed := cli("report", "last", "--json").stdout)
    assert json.loads(printed)["events"][3]["result"][1:5] == NUMBERS
    assert_inert(cli("show", "last", "--full").stdout)
    table = cli("sql", "SELECT task, result FROM runs JOIN tool_calls USING (run_id)", "--csv").stdout
    assert_inert(table)
    assert list(csv.reader(io.StringIO(table)))[1][0] == "'" + FORMULA


def test_nothing_is_shown_without_the_token(shop):
    address, _, failing = shop
    bare, token = address.rsplit("/", 1)
    for path in ("/", "/runs", f"/run?id={failing}", "/sql?query=FROM+runs", "/version", f"/{token[:-1]}/runs", "//"):
        status, text = get(bare, path)
        assert (status, token in text, failing in text) == (403, False, False), path
    assert token not in get(address, "/runs")[1]


@pytest.mark.slow
def test_a_ticket_opens_one_page_once_and_links_outlive_a_restart(visit, store, tmp_path):
    run_id = record_refund(store, "c", 1, 0)
    with serve(Site(store), access := Access(store)) as address:
        ticket = access.ticket(relative_url("run", id=run_id))
        assert access.root[1:] not in ticket
        tab = visit(address + ticket)
        tab.get_by_role("link", name="Runs", exact=True).click()
        assert listed(tab) == [run_id[:10]] and tab.context.cookies() == []
        assert tab.evaluate("document.referrer") == ""
        assert get(address, ticket)[0] == 403
    with serve(Site(store), Access(store)):
        assert get(tab.url, "")[0] == 200
    assert Access(tracestore.open(tmp_path / "other")).root != access.root


def test_only_its_own_pages_are_answered(shop):
    address = shop[0]
    assert get(address, "/", origin=origin_of(address))[0] == 200
    assert get(address, "/", sec_fetch_site="cross-site", sec_fetch_dest="document")[0] == 200
    refused = [{"host": "example.invalid"}, {"origin": "http://example.invalid"}, {"origin": "http://localhost:1"}]
    for headers in [*refused, {"origin": "null"}, {"sec_fetch_site": "cross-site", "sec_fetch_dest": "image"}]:
        assert get(address, "/", **headers)[0] == 403, headers
    assert get(address, "/sql", "POST")[0] == 405
    missing, bad = (
        ["/../site.py", "/run?id=zz"],
        ["/runs?page=x", "/runs?bin=x", "/runs?invariant=x", "/runs?outcome=x", "/event?seq=-1"],
    )
    assert [get(address, path)[0] for path in missing + bad] == [404] * 2 + [400] * 5
    assert "No runs were selected" in get(address, "/campaign?campaign=none")[1]


@pytest.mark.slow
def test_sql_touches_no_file_and_is_stopped(shop, tmp_path):
    address, store, _ = shop
    (secret := tmp_path / "secret.txt").write_text("hidden words")
    page = get(address, url("sql", query=f"FROM read_text('{secret}')"))[1]
    assert "Permission Error" in page and "hidden words" not in page
    assert "read-only in SQL" in get(address, url("sql", query=f"COPY runs TO '{secret}'"))[1]
    assert secret.read_text() == "hidden words"
    endless = "(SELECT sum(hash(range)) FROM range(10000000000000)) > 0"
    with serving(store, time_limit_s=0.6) as hasty:
        for path in (url("sql", query=f"SELECT {endless}"), url("runs", where=endless)):
            assert "stopped after 0.6 s" in get(hasty, path)[1]
    assert all(engine.sql(store, query).columns for query in EXAMPLES.values())


@pytest.mark.slow
def test_the_command_serves_an_archive_until_it_is_interrupted(shop):
    _, store, failing = shop
    cli("archive", "runs.zip", "--store", store.path)
    command = [COMMAND, "view", "last", "--no-browser", "--store", "runs.zip"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            assert re.fullmatch(rf"http://127\.0\.0\.1:\d+/[0-9a-f]{{32}}/run\?id={failing}", address)
            address = address.rpartition("/")[0]
            assert f"show {failing} --full --store runs.zip" in get(address, url("run", id=failing))[1]
            assert failing in get(address, url("sql", query="SELECT run_id FROM runs"))[1]
            server.send_signal(signal.SIGINT)
            assert server.wait(30) == 0
        finally:
            server.kill()


@pytest.mark.slow
def test_reports_agree_with_the_commands(shop):
    chosen = ["--spec", SPEC, "--store", shop[1].path]
    report = cli_json("report", "--campaign", "new", *chosen)
    assert report["summary"] == cli_json("summary", "--campaign", "new", *chosen)
    assert [one["run_id"] for one in report["violations"]] == [shop[2]]
    assert cli_json("report", "--campaign", "new", "--base", "old", *chosen)["scenarios"][0]["change"] == "worse"
    cli("report", "--campaign", "none", "--out", "none.html", *chosen, status=3)
    assert not Path("none.html").exists()
    cli("report", "--base", "old", status=2)


@pytest.mark.slow
def test_run_writes_a_report():
    found = cli_json("run", RESEARCH, "--scenarios", 6, "--html", "out/report.html", status=1)
    page = Path("out/report.html").read_text()
    assert f"<dt>Violations</dt><dd>{len(found['violations'])}</dd>" in page
    assert f"of {found['coverage']['total']} bins" in page and "Passes are by the " in page
    links, anchors = re.findall(r'href="#(\w+)"', page), re.findall(r' id="(\w+)"', page)
    assert links and set(links) <= set(anchors) and len(anchors) == len(set(anchors))
    cli("run", "starter", "--runtime", "stub", "--name", "no_day_was_given", "--html", "scored.html", status=1)
    assert '<p class="notice failed">must_call: ask_user was never called' in Path("scored.html").read_text()


def test_a_runs_report_names_the_score_that_decided_it(store):
    with store.run() as run:
        run.score("reward", 0)
    report = cli_json("report", "last")
    assert list(report) == [
        "run_id",
        "passed",
        "basis",
        "verdict",
        "reason",
        "findings",
        "violated",
        "violations",
        "unknown",
        "events",
    ]
    assert (report["passed"], report["basis"]) == (False, "score reward")
    assert "failed, by its `score reward`" in cli("report", "last", "--format", "markdown").stdout


@pytest.mark.slow
def test_a_report_leaves_out_no_run_or_reason_that_could_not_be_judged(store):
    Path("doubting.py").write_text(
        "import tracestore\n"
        "def never_sure(trace):\n"
        "    raise tracestore.Unknown(f'doubt {trace.trial}!')\n"
        "INVARIANTS = [never_sure]\n"
    )
    run_ids = [record_refund(store, "new", 1, trial % 12) for trial in range(13)]
    markdown, page = (cli("report", "--spec", "doubting.py", "--format", form).stdout for form in ("markdown", "html"))
    assert all(f"doubt {trial}!" in text for trial in range(12) for text in (markdown, page))
    assert all(f"| `{run_id[:10]}` | `never_sure` |" in markdown for run_id in run_ids)
    assert "which --json lists" not in markdown + page


@pytest.mark.slow
def test_a_comparisons_page_has_its_conclusion_and_then_each_paired_mean(shop):
    page = cli("report", "--campaign", "new", "--base", "old", "--spec", SPEC, "--store", shop[1].path).stdout
    cards = ["<dt>Baseline, paired mean</dt><dd>100.0%</dd>", "<dt>Candidate, paired mean</dt><dd>75.0%</dd>"]
    places = [page.index(part) for part in ('<p class="notice bold', *cards, "<h2>Scenarios")]
    assert places == sorted(places)
