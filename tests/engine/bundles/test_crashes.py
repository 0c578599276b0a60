"""A crash is a finding with or without a sanitiser's report, and neither minimising nor shrinking loses it."""

import json
from pathlib import Path

import jsonschema
import pytest
from builds import SANITISED, brittle_bundle, compile_in, coverage_build

from support import ROOT, cli, cli_json
from tracestore import engine

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def sanitised(tmp_path_factory):
    return compile_in(tmp_path_factory.mktemp("sanitised") / "build", "brittle", SANITISED)


def sanitise(store, bundle, build):
    return engine.sanitise_bundle(store, bundle, build, program=coverage_build("brittle"), workers=1)


def faults(found):
    return {(one["kind"], one["frame"]): one["example_cases"] for one in found.private()["signatures"]}


def test_a_fatal_signal_is_a_finding_and_the_files_keep_to_the_specification(store, sanitised):
    found = sanitise(store, brittle_bundle("b", "h", "a-long-input", "i", "a", "t", "n"), sanitised)
    assert faults(found) == {
        ("SIGABRT", "brittle.c:give_up"): ["a-long-input", "a"],
        ("SIGABRT", "brittle.c:insist"): ["i"],
        ("SIGTERM", "?"): ["t"],
        ("null-pointer-use", "brittle.c:main"): ["n"],
    }
    assert not found.unknown and "no frame" not in str(found.warnings)
    printed = cli("bundle", "signatures", "--run", "last", "--out", "public", status=1).stdout
    assert "4 signatures, from 5 cases" in printed and "the output has 1 signature" in printed
    assert "give_up" not in printed + cli("show", found.run_id).stdout
    counts = json.loads(Path("public/signatures-counts.json").read_text())
    assert (counts["signatures"], counts["cases"]["with_reports"]) == (1, 1)
    jsonschema.validate(counts, json.loads((ROOT / "engine/bundles/format/schemas/signature-counts.json").read_text()))
    assert engine.shrink_case(store, found.run_id, "a-long-input", "small", sanitised).bytes_after == 1


def test_a_killed_case_is_neither_a_finding_nor_clean(store, sanitised):
    found = sanitise(store, brittle_bundle("b", "k"), sanitised)
    assert not faults(found) and "got killed" in found.unknown[0]


def test_a_minimised_bundle_keeps_a_case_for_each_crash(store, sanitised):
    brittle_bundle("b", "z", "h", "a", "a2", "i", "n", "p", "h2")
    printed = cli("bundle", "replay", "b", "--build", coverage_build("brittle"), "--workers", "1").stdout
    assert "4 cases crashed (3 with SIGABRT, 1 with SIGSEGV)" in printed
    sanitise(store, brittle_bundle("other", "a"), sanitised)
    blind = cli_json("bundle", "minimise", "--out", "blind")
    assert (blind["case_ids"], blind["crashes"]) == (["z", "h", "a", "a2", "i", "n"], ["a", "a2", "i", "n"])

    whole = sanitise(store, "b", sanitised)
    told = cli_json("bundle", "minimise", "--out", "told")
    assert (told["case_ids"], told["sanitiser_run_id"]) == (["h", "a", "i", "n", "p"], whole.run_id)
    assert faults(sanitise(store, "told", sanitised)).keys() == faults(whole).keys()
