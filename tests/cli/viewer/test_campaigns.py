"""The pages about many runs, and a campaign's report."""

import html
import re
import shlex
import subprocess
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
from playwright.sync_api import expect
from viewing import get, serving, url

import tracestore
from run_making import call, gap, lines_of
from support import FIXTURES, ROOT, cli, cli_json, program
from tracestore import Trace, engine, events
from tracestore.cli.reports.cost_charts import cost_chart
from tracestore.cli.viewer import annex
from tracestore.engine.analysis.summary.dollars import DayCost

PROTOCOL = str(ROOT / "examples/protocols/refunds.csp")
LONG = "refund_of_an_order_that_was_split_between_two_warehouses_and_paid_with_a_gift_card"
BASE, NEW = "nightly-2026-03-01-support-agent-with-the-old-prompt", "nightly-2026-03-03-support-agent-with-a-new-one"
TRIALS = {BASE: {LONG: "PP", "plain": "PP"}, NEW: {LONG: "PFF?", "plain": "P", "only new": "PPPF"}}


def trial(campaign, scenario, number, outcome):
    """A failure refunds without a look, or twice. Each run asks two models."""
    day = datetime(2026, 3, 1 if campaign == BASE else 3, tzinfo=UTC)
    look, refund = call("get_order", order_id=1), call("refund", order_id=1)
    slips = [refund] if scenario == LONG else [look, refund, call("refund", order_id=1)]
    deeds = slips if outcome == "F" else [look, refund]
    asked = [
        event
        for model, cost in (("priced", 0.25), ("homemade", None))
        for event in (
            events.ModelCalled(call_id=model, model=model, request={"messages": []}),
            events.ModelReturned(call_id=model, response={}, input_tokens=10, output_tokens=1, cost=cost),
        )
    ]
    said = events.Message(role="assistant", content="I am sorry for the wait." if outcome == "F" else "Done.")
    marks = [gap("tool_calls")] if outcome == "?" else [events.Score(name="politeness", value=0.5)]
    names = {"campaign": campaign, "scenario_id": scenario, "trial": number, "task": f"Refund {scenario}"}
    answer = events.Output(value=f"Answer {outcome}")
    return lines_of(*asked, *deeds, said, answer, *marks, ts=int(day.timestamp() * 1e6), watched=False, **names)


def fill(store, folder):
    """The campaign `NEW` has unequal trials, a scenario of its own, and runs of two origins."""
    runs = [
        (campaign, outcome, trial(campaign, scenario, number, outcome))
        for campaign, scenarios in TRIALS.items()
        for scenario, outcomes in scenarios.items()
        for number, outcome in enumerate(outcomes)
    ]
    (path := folder / "runs.jsonl").write_bytes(b"".join(lines for *_, lines in runs))
    store.import_files(path)
    store.import_files(FIXTURES / "imports/tau_bench.json", campaign=NEW)
    engine.scan(store, engine.Scan(name="apology", pattern="sorry for the wait"), store.select(campaign=NEW))
    return [Trace.from_lines(lines).id for _, outcome, lines in runs if outcome == "F"]


@pytest.fixture(scope="module")
def nightly(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nightly")
    with tracestore.open(folder / "store") as store:
        breaking = fill(store, folder)
        store.close()
        with serving(store, PROTOCOL) as address:
            yield address, store, breaking


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page[page.index("<main") :])).split())


def figures(page):
    return dict(re.findall(r"<dt>([^<]+)</dt><dd>([^<]+)</dd>", page))


@pytest.mark.slow
def test_one_name_is_one_figure(nightly):
    address, store, breaking = nightly
    chosen = ["--spec", PROTOCOL, "--store", store.path]
    summary = cli_json("summary", "--campaign", NEW, *chosen, status=3)
    rate, cost = f"{summary['success_rate']:.1%}", f"${summary['cost_usd']:.2f}"
    overview = get(address, url("campaign", campaign=NEW))[1]
    shown = figures(overview)
    assert (shown["Pass rate"], shown["Cost"], shown["Runs"]) == (rate, cost, str(summary["runs"]))
    assert (shown["Failed"], shown["Tokens in"]) == (str(summary["failures"]), str(summary["input_tokens"]))
    assert f"{summary['unpriced_calls']} unpriced model calls left out" in overview
    assert figures(get(address, url("cost", campaign=NEW))[1])["Cost"] == cost
    for k, value in summary["pass_hat_k"].items():
        assert f"pass^{k} {value:.1%}" in overview and f" {k} {value:.3f} " in text_of(overview)
    # The unknown trial is in no count.
    assert re.search(rf"{LONG} (coder )?1/3 ", text_of(overview))
    assert re.search(rf"{LONG} (coder )?1/3 ", text_of(get(address, url("flaky", campaign=NEW))[1]))

    listed = text_of(get(address, "/")[1])
    assert listed.count(f"{NEW} {rate} 1 unknown {summary['failures']} {summary['runs']} ≥ {cost}") == 1
    assert f"{NEW}: {rate} (" in listed and f"{NEW}: {cost}," in listed
    grouped = cli("summary", "--by", "campaign", *chosen, status=3).stdout
    assert "pass rate" in grouped and rate in grouped

    sides = [BASE, NEW, "--agent", "coder", *chosen]
    paired = f"{cli_json('compare', *sides, status=3)['candidate']['pass_rate']:.1%}"
    page = get(address, url("compare", base=BASE, candidate=NEW, agent="coder"))[1]
    assert figures(page)["Candidate, paired mean"] == paired != rate
    assert "Why it fails: a connection" not in page  # That is why another run is unknown.
    for text in (text_of(page), cli("compare", *sides, status=3).stdout):
        assert "pass rate" not in text.lower() and paired in text

    protocol = text_of(get(address, url("protocol", campaign=NEW, agent="coder"))[1])
    assert f"broken in {len(breaking)} of 9 runs" in protocol
    assert f"Refunds invariant 5 {len(breaking)} 1" in text_of(
        get(address, url("campaign", campaign=NEW, agent="coder"))[1]
    )


@pytest.mark.slow
def test_from_the_trend_through_a_campaigns_tabs_on_a_phone(visit, nightly):
    address, _, breaking = nightly
    tab = visit(address + "/")
    tab.set_viewport_size({"width": 360, "height": 700})

    def turn_to(name):
        with tab.expect_navigation():
            tab.locator(".parts").get_by_role("link", name=name).click()
        assert_fits()

    def assert_fits():
        widths = "[document.documentElement, ...document.querySelectorAll('.snug .scroll')].map(one => one.scrollWidth)"
        assert max(tab.evaluate(widths)) == 360

    expect(tab.locator(".chart figcaption")).to_contain_text(["Pass rate", "Cost"])
    tab.locator(".chart circle").last.click()
    expect(tab.locator("h1")).to_have_text(NEW)
    expect(tab.locator(".reliability circle")).to_have_count(4)
    expect(tab.locator("tr", has_text="reward").first).to_contain_text("score")
    assert_fits()
    turn_to("Flaky")
    expect(tab.locator("tr", has_text=LONG)).to_contain_text("1/3")
    expect(tab.locator(".diffed").first).to_contain_text("failed")
    turn_to("Cases")
    tab.locator(".chips").get_by_role("link", name="Failed").click()
    expect(tab.locator("tr", has_text=breaking[0][:10]).locator("td")).to_contain_text(
        [f"Refund {LONG}", "Answer F", "politeness 0.5"]
    )
    turn_to("Cost")
    expect(tab.locator(".notice").first).to_contain_text("with no price, of homemade")
    expect(tab.locator(".chart rect")).to_have_count(1)
    assert "2026-03-03, priced: $2.25" in tab.text_content(".chart")
    tab.locator(".cost").get_by_role("link", name="homemade").click()
    expect(tab.locator("tbody a.id")).to_have_count(9)
    assert_fits()
    tab.get_by_role("link", name="Overview of the campaign").click()
    turn_to("Causes")
    expect(tab.locator("header [aria-current]")).to_have_text("Campaigns")
    assert {run_id[:10] for run_id in breaking} <= set(tab.locator(".diagnosis a.id").all_text_contents())
    turn_to("Tools")
    tab.get_by_role("link", name="get_order", exact=True).click()
    expect(tab.locator("tbody a.id")).to_have_count(7)  # Two of the nine refund without a look.
    tab.go_back()
    turn_to("Gaps")
    tab.get_by_role("link", name="connection").click()
    tab.locator("tbody a.id").click()
    expect(tab.locator("main")).to_contain_text("a connection was not captured")
    visit(address + url("findings", campaign=NEW))
    assert_fits()
    tab.locator(".scan").get_by_role("link", name="yes").click()
    expect(tab.locator("a.quote")).to_have_count(len(breaking))
    tab.locator("a.quote").first.click()
    expect(tab.locator(":target mark").first).to_contain_text("sorry for the wait")
    visit(address + url("compare", base=BASE, candidate=NEW, agent="coder"))
    expect(tab.locator("tr", has_text=LONG).get_by_role("link", name="Diff")).to_be_visible()
    assert_fits()
    visit(address + url("protocol", campaign=NEW, agent="coder"))
    assert tab.locator(".machine .bold").all_text_contents() == ["Refunds", "Known", "Refunded", "InDoubt"]
    tab.locator(".notice.failed a").first.click()
    expect(tab.locator("tbody a.id")).to_have_count(len(breaking))


@pytest.mark.slow
def test_the_commands_under_gaps_and_findings_count_the_same_runs(nightly):
    address, store, _ = nightly

    def answer(page, campaign):
        command = re.search('class="command">(.*?)<', get(address, url(page, campaign=campaign))[1])[1]
        return cli_json(*shlex.split(html.unescape(command))[1:], "--store", store.path)

    assert answer("gaps", NEW) == [{"kind": "connection", "gaps": 1, "runs": 1, "hides": ["tool_calls"]}]
    assert answer("findings", BASE) == []


@pytest.mark.slow
def test_every_failed_run_of_a_report_opens(visit, nightly, monkeypatch):
    _, store, breaking = nightly
    monkeypatch.setattr(annex, "_WHOLE_RUNS_MAX", 1)
    chosen = ["--campaign", NEW, "--spec", PROTOCOL, "--store", store.path]
    cli("report", *chosen, "--out", "report.html")
    tab = visit(Path("report.html").absolute().as_uri())
    squares = tab.locator("a.trial.failed")
    assert squares.count() == tab.locator(".held").count() > len(breaking)
    assert tab.locator("span.trial.failed, a.trial.passed, .held:visible").count() == 0
    opened = {}
    for square in squares.all():
        run = square.get_attribute("title").split()[0]
        square.click()
        opened[run] = tab.inner_text(".held:visible")
        assert run in tab.inner_text(".held:visible h1") and tab.locator(".grid").is_hidden()
        tab.go_back()
    assert sum("In brief" not in text for text in opened.values()) == 1
    assert all("allowed there: get_order" in opened[run_id[:10]] for run_id in breaking)
    assert tab.locator("h1.part").all_inner_texts()[1:-1] == [
        "Flaky scenarios",
        "Cases",
        "Cost",
        "Tools",
        "Gaps",
        "Findings",
    ]
    squares.first.click()
    tab.get_by_role("navigation", name="Contents").get_by_role("link", name="Tools").click()
    assert tab.inner_text(":target + h1:visible") == "Tools"


@pytest.mark.slow
def test_an_archives_page_says_what_verify_says(visit, nightly):
    subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", "key"], check=True)
    chosen = ["--campaign", BASE, "--claim", "size=SELECT count(*) AS runs FROM runs", "--store", nightly[1].path]
    digest = cli_json("archive", path := Path("runs.zip"), *chosen, "--sign", "key")["digest"]
    said = cli("verify", path).stdout
    with tracestore.open(path) as store, serving(store) as address:
        tab = visit(address + "/")
        tab.get_by_role("link", name="Claims and signature").click()
        expect(tab.locator(".claim")).to_contain_text("size: holds")
        shown = " ".join(tab.locator(".claim, .integrity").all_text_contents())
        with serving(store, signers="key.pub") as trusting:
            trusted = get(trusting, "/archive")[1]
        path.write_bytes(b"another file")
        assert "changed since it was opened" in get(address, "/archive")[1]
    assert "Signed by" in trusted and "--signers key.pub" in trusted
    assert digest in shown and "Anyone can make a key" in shown and "Signed by" not in shown
    assert sorted("".join(shown.split())) == sorted("".join(said.split()))


def test_a_chart_of_costs_loses_no_dollar_and_skips_no_day():
    costs = [DayCost(date(2026, 1, 1 + number % 2 * 3), f"model {number}", None, number + 1) for number in range(9)]
    chart = cost_chart(costs, "model")
    assert list(chart.x.ticks.values()) == [f"2026-01-0{day}" for day in (1, 2, 3, 4)]
    assert sum(point.y for series in chart.series for point in series.points) == 45
    assert (chart.series[0].name, chart.series[-1].name, chart.y.high) == ("model 8", "All others", 25)
    wrong_clock = cost_chart([*costs, DayCost(date(1970, 1, 1), None, None, 1)], "project")
    assert list(wrong_clock.x.ticks.values()) == ["1970-01", "2026-01"]
