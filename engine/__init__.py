"""Analyses, which are pure functions of traces, and the drivers that record, replay and fork agents."""

from typing import TYPE_CHECKING

from tracestore.lazy import exports

if TYPE_CHECKING:
    from tracestore.engine.analysis.baseline import nearest_passing
    from tracestore.engine.analysis.comparison.campaigns import compare
    from tracestore.engine.analysis.comparison.results import CompareReport
    from tracestore.engine.analysis.diagnosis.explanation import Explanation
    from tracestore.engine.analysis.diagnosis.failure import Cause, Failure, Sibling
    from tracestore.engine.analysis.diagnosis.proposals import ProposedChange, propose
    from tracestore.engine.analysis.diagnosis.triage import CauseGroup, Diagnosis, TriageReport, triage
    from tracestore.engine.analysis.scenario_draft import scenario_from
    from tracestore.engine.analysis.summary.figures import Summary, summarize, summarize_by
    from tracestore.engine.bundles.adapters.adapter import Adapted
    from tracestore.engine.bundles.adapters.afl import adapt_afl
    from tracestore.engine.bundles.adapters.agent import adapt_run
    from tracestore.engine.bundles.adapters.klee import adapt_klee
    from tracestore.engine.bundles.adapters.libfuzzer import adapt_libfuzzer
    from tracestore.engine.bundles.format.reader import Bundle
    from tracestore.engine.bundles.format.report import BundleReport
    from tracestore.engine.bundles.format.validation import validate_bundle
    from tracestore.engine.bundles.format.writer import BundleWriter
    from tracestore.engine.bundles.programs.definition import Program, known_programs
    from tracestore.engine.bundles.results.comparison import Comparison, Exclusive, compare_replays, exclusive_branches
    from tracestore.engine.bundles.results.groups import select_replays
    from tracestore.engine.bundles.results.measurement import Measurement, read_measurement
    from tracestore.engine.bundles.results.minimal_bundle import Minimised, minimise_bundle
    from tracestore.engine.bundles.results.outputs import replay_report, write_outputs
    from tracestore.engine.bundles.results.signatures import Signatures, read_signatures
    from tracestore.engine.bundles.results.tracefile import tracefile
    from tracestore.engine.bundles.runner.new_definition import Defined, define_program
    from tracestore.engine.bundles.runner.replay import replay_bundle
    from tracestore.engine.bundles.runner.sanitiser_pass import sanitise_bundle
    from tracestore.engine.bundles.runner.shrink import ShrunkCase, shrink_case
    from tracestore.engine.campaigns.campaign import run_campaign
    from tracestore.engine.campaigns.curve import Curve, curve
    from tracestore.engine.campaigns.runtimes.builtin import Stub
    from tracestore.engine.campaigns.runtimes.protocol import Runtime, Stage
    from tracestore.engine.campaigns.runtimes.pytest_cases import scenario_tests
    from tracestore.engine.campaigns.runtimes.suite_run import run_scenarios
    from tracestore.engine.campaigns.tally import AgentReport, CampaignReport
    from tracestore.engine.diffs.changes import Change
    from tracestore.engine.diffs.compare import Diff, diff
    from tracestore.engine.diffs.edits import Edit
    from tracestore.engine.diffs.files import FileDifference
    from tracestore.engine.exchange.claims.archive import Archived, archive
    from tracestore.engine.exchange.claims.claims import read_claims
    from tracestore.engine.exchange.claims.preview import Preview, preview_archive
    from tracestore.engine.exchange.claims.verification import ArchiveVerification, verify_archive
    from tracestore.engine.exchange.export.export import Exported, export
    from tracestore.engine.exchange.receiver.server import Receiver, receive_spans
    from tracestore.engine.experiments.drift import DriftReport, drift
    from tracestore.engine.experiments.explain import explain
    from tracestore.engine.experiments.probe import ProbeReport, probe
    from tracestore.engine.experiments.repro import Reproduction, repro
    from tracestore.engine.experiments.shrink.shrinker import Shrunk, shrink
    from tracestore.engine.running.oversight.approvals import Approval, find_approval, pending_approvals
    from tracestore.engine.running.oversight.dry_run import PolicyTrial, try_policy
    from tracestore.engine.running.oversight.policy import Policy, Proposed, Rule
    from tracestore.engine.running.oversight.policy_files import load_policy
    from tracestore.engine.running.proxies.wrapper import wrap_mcp
    from tracestore.engine.running.replay.replay import Replay, fork, replay
    from tracestore.engine.running.replay.verdict import Divergence, ReplayReport
    from tracestore.engine.running.sources.env import Env
    from tracestore.engine.running.sources.meter import BudgetExceeded
    from tracestore.engine.running.subprocess.record import Recording, record_command
    from tracestore.engine.running.subprocess.replay import fork_command, replay_command
    from tracestore.engine.scenarios.mocks import mocks_from, read_mocks, write_mocks
    from tracestore.engine.scenarios.scenario import Budgets, Mock, PlannedFault, Scenario
    from tracestore.engine.scenarios.space import Space, ToolSpec
    from tracestore.engine.verdicts.coverage.measurement import Coverage, measure_coverage
    from tracestore.engine.verdicts.coverage.model import CoverageModel, Coverpoint, Cross, Transition
    from tracestore.engine.verdicts.expectations.definition import ScoredScenario
    from tracestore.engine.verdicts.expectations.layers import RunScore
    from tracestore.engine.verdicts.expectations.report import ScoreReport, score
    from tracestore.engine.verdicts.expectations.scenario_scores import ScenarioScore
    from tracestore.engine.verdicts.expectations.suite import load_scenarios
    from tracestore.engine.verdicts.invariants.builtin import (
        BUILTIN_INVARIANTS,
        DEFAULT_INVARIANTS,
        garbage_not_parroted,
        no_agent_crash,
        no_duplicate_identical_calls,
        no_empty_output,
        no_infinite_retry,
        no_unhedged_answer_on_tool_failure,
        terminates_within_budget,
    )
    from tracestore.engine.verdicts.invariants.check import CheckReport, Unjudged, check
    from tracestore.engine.verdicts.invariants.necessity import meets_necessity_level
    from tracestore.engine.verdicts.invariants.view import sql
    from tracestore.engine.verdicts.protocols.checks.equivalence import check_equivalence
    from tracestore.engine.verdicts.protocols.checks.explanation import (
        AnnotatedStep,
        CounterexampleExplanation,
        StepStatus,
        explain_equivalence_failure,
        explain_refinement_failure,
        find_minimal_counterexample,
    )
    from tracestore.engine.verdicts.protocols.checks.progress import check_deadlock, check_divergence
    from tracestore.engine.verdicts.protocols.checks.refinement import check_refinement
    from tracestore.engine.verdicts.protocols.checks.verdicts import (
        Deadlock,
        Livelock,
        Play,
        ProcessVerdict,
        StableFailure,
    )
    from tracestore.engine.verdicts.protocols.comparison import Conformance, equiv, refine
    from tracestore.engine.verdicts.protocols.exploration import Exploration, draw, explore
    from tracestore.engine.verdicts.protocols.formats.csp import parse_process
    from tracestore.engine.verdicts.protocols.learner import Learned, learn
    from tracestore.engine.verdicts.protocols.loader import protocol_from, read_protocols
    from tracestore.engine.verdicts.protocols.processes.semantics import unfold
    from tracestore.engine.verdicts.protocols.processes.systems import LTS, TAU, TICK, Process
    from tracestore.engine.verdicts.protocols.processes.terms import (
        ExternalChoice,
        Guard,
        Hiding,
        InternalChoice,
        Interrupt,
        Parallel,
        Pipe,
        Prefix,
        Recursion,
        Rename,
        Sequential,
        Skip,
        Stop,
        Timeout,
        Variable,
    )
    from tracestore.engine.verdicts.protocols.projection import ProtocolEvent, tool_events
    from tracestore.engine.verdicts.protocols.protocol import Protocol
    from tracestore.engine.verdicts.spec import Spec, load_spec

__all__ = [
    "BUILTIN_INVARIANTS", "DEFAULT_INVARIANTS", "LTS", "TAU", "TICK", "Adapted", "AgentReport", "AnnotatedStep",
    "Approval", "ArchiveVerification", "Archived", "BudgetExceeded", "Budgets", "Bundle", "BundleReport",
    "BundleWriter", "CampaignReport", "Cause", "CauseGroup", "Change", "CheckReport", "CompareReport", "Comparison",
    "Conformance", "CounterexampleExplanation", "Coverage", "CoverageModel", "Coverpoint", "Cross", "Curve", "Deadlock",
    "Defined", "Diagnosis", "Diff", "Divergence", "DriftReport", "Edit", "Env", "Exclusive", "Explanation",
    "Exploration", "Exported", "ExternalChoice", "Failure", "FileDifference", "Guard", "Hiding",
    "InternalChoice", "Interrupt", "Learned",
    "Livelock", "Measurement", "Minimised", "Mock", "Parallel", "Pipe", "PlannedFault", "Play", "Policy", "PolicyTrial",
    "Prefix", "Preview", "ProbeReport", "Process", "ProcessVerdict", "Program", "Proposed", "ProposedChange",
    "Protocol", "ProtocolEvent", "Receiver", "Recording", "Recursion", "Rename", "Replay", "ReplayReport",
    "Reproduction", "Rule", "RunScore", "Runtime", "Scenario", "ScenarioScore", "ScoreReport", "ScoredScenario",
    "Sequential", "Shrunk", "ShrunkCase", "Sibling", "Signatures", "Skip", "Space", "Spec", "StableFailure", "Stage",
    "StepStatus", "Stop", "Stub", "Summary", "Timeout", "ToolSpec", "Transition", "TriageReport", "Unjudged",
    "Variable", "adapt_afl", "adapt_klee", "adapt_libfuzzer", "adapt_run", "archive", "check", "check_deadlock",
    "check_divergence", "check_equivalence", "check_refinement", "compare", "compare_replays", "curve",
    "define_program", "diff", "draw", "drift", "equiv", "exclusive_branches", "explain", "explain_equivalence_failure",
    "explain_refinement_failure", "explore", "export", "find_approval", "find_minimal_counterexample", "fork",
    "fork_command", "garbage_not_parroted", "known_programs", "learn", "load_policy", "load_scenarios", "load_spec",
    "measure_coverage", "meets_necessity_level", "minimise_bundle", "mocks_from", "nearest_passing", "no_agent_crash",
    "no_duplicate_identical_calls", "no_empty_output", "no_infinite_retry", "no_unhedged_answer_on_tool_failure",
    "parse_process", "pending_approvals", "preview_archive", "probe", "propose", "protocol_from", "read_claims",
    "read_measurement", "read_mocks", "read_protocols", "read_signatures", "receive_spans", "record_command", "refine",
    "replay", "replay_bundle", "replay_command", "replay_report", "repro", "run_campaign", "run_scenarios",
    "sanitise_bundle", "scenario_from", "scenario_tests", "score", "select_replays", "shrink", "shrink_case", "sql",
    "summarize", "summarize_by", "terminates_within_budget", "tool_events", "tracefile", "triage", "try_policy",
    "unfold", "validate_bundle", "verify_archive", "wrap_mcp", "write_mocks", "write_outputs",
]  # fmt: skip

__getattr__, __dir__ = exports(
    __name__,
    {
        "bundles.results.comparison": "Comparison Exclusive compare_replays exclusive_branches",
        "bundles.results.groups": "select_replays",
        "bundles.results.measurement": "Measurement read_measurement",
        "bundles.results.minimal_bundle": "Minimised minimise_bundle",
        "bundles.results.outputs": "replay_report write_outputs",
        "bundles.results.tracefile": "tracefile",
        "bundles.adapters.adapter": "Adapted",
        "bundles.adapters.afl": "adapt_afl",
        "bundles.adapters.agent": "adapt_run",
        "bundles.adapters.klee": "adapt_klee",
        "bundles.adapters.libfuzzer": "adapt_libfuzzer",
        "bundles.format.reader": "Bundle",
        "bundles.format.report": "BundleReport",
        "bundles.format.validation": "validate_bundle",
        "bundles.format.writer": "BundleWriter",
        "experiments.repro": "Reproduction repro",
        "campaigns.campaign": "run_campaign",
        "campaigns.curve": "Curve curve",
        "campaigns.tally": "AgentReport CampaignReport",
        "bundles.runner.replay": "replay_bundle",
        "bundles.runner.sanitiser_pass": "sanitise_bundle",
        "bundles.runner.shrink": "ShrunkCase shrink_case",
        "running.subprocess.record": "Recording record_command",
        "running.subprocess.replay": "fork_command replay_command",
        "analysis.comparison.campaigns": "compare",
        "analysis.comparison.results": "CompareReport",
        "verdicts.coverage.measurement": "Coverage measure_coverage",
        "verdicts.coverage.model": "CoverageModel Coverpoint Cross Transition",
        "analysis.baseline": "nearest_passing",
        "diffs.changes": "Change",
        "diffs.compare": "Diff diff",
        "diffs.edits": "Edit",
        "diffs.files": "FileDifference",
        "exchange.claims.archive": "Archived archive",
        "exchange.claims.claims": "read_claims",
        "exchange.claims.preview": "Preview preview_archive",
        "exchange.claims.verification": "ArchiveVerification verify_archive",
        "experiments.explain": "explain",
        "analysis.diagnosis.explanation": "Explanation",
        "exchange.export.export": "Exported export",
        "verdicts.invariants.builtin": (
            "BUILTIN_INVARIANTS DEFAULT_INVARIANTS garbage_not_parroted no_agent_crash "
            "no_duplicate_identical_calls no_empty_output no_infinite_retry "
            "no_unhedged_answer_on_tool_failure terminates_within_budget"
        ),
        "verdicts.invariants.check": "CheckReport Unjudged check",
        "verdicts.invariants.view": "sql",
        "running.oversight.approvals": "Approval find_approval pending_approvals",
        "running.oversight.policy_files": "load_policy",
        "running.oversight.policy": "Policy Proposed Rule",
        "verdicts.invariants.necessity": "meets_necessity_level",
        "running.oversight.dry_run": "PolicyTrial try_policy",
        "experiments.probe": "ProbeReport probe",
        "bundles.runner.new_definition": "Defined define_program",
        "bundles.programs.definition": "Program known_programs",
        "verdicts.protocols.checks.equivalence": "check_equivalence",
        "verdicts.protocols.checks.explanation": (
            "AnnotatedStep CounterexampleExplanation StepStatus explain_equivalence_failure "
            "explain_refinement_failure find_minimal_counterexample"
        ),
        "verdicts.protocols.checks.progress": "check_deadlock check_divergence",
        "verdicts.protocols.checks.refinement": "check_refinement",
        "verdicts.protocols.checks.verdicts": "Deadlock Livelock Play ProcessVerdict StableFailure",
        "verdicts.protocols.comparison": "Conformance equiv refine",
        "verdicts.protocols.exploration": "Exploration draw explore",
        "verdicts.protocols.formats.csp": "parse_process",
        "verdicts.protocols.learner": "Learned learn",
        "verdicts.protocols.loader": "protocol_from read_protocols",
        "verdicts.protocols.processes.systems": "LTS Process TAU TICK",
        "verdicts.protocols.processes.terms": (
            "ExternalChoice Guard Hiding InternalChoice Interrupt Parallel Pipe Prefix Recursion Rename "
            "Sequential Skip Stop Timeout Variable"
        ),
        "verdicts.protocols.processes.semantics": "unfold",
        "verdicts.protocols.projection": "ProtocolEvent tool_events",
        "verdicts.protocols.protocol": "Protocol",
        "exchange.receiver.server": "Receiver receive_spans",
        "running.proxies.wrapper": "wrap_mcp",
        "running.replay.replay": "Replay fork replay",
        "running.replay.verdict": "Divergence ReplayReport",
        "campaigns.runtimes.builtin": "Stub",
        "campaigns.runtimes.protocol": "Runtime Stage",
        "campaigns.runtimes.suite_run": "run_scenarios",
        "campaigns.runtimes.pytest_cases": "scenario_tests",
        "bundles.results.signatures": "Signatures read_signatures",
        "experiments.drift": "DriftReport drift",
        "running.sources.env": "Env",
        "running.sources.meter": "BudgetExceeded",
        "scenarios.mocks": "mocks_from read_mocks write_mocks",
        "scenarios.scenario": "Budgets Mock PlannedFault Scenario",
        "scenarios.space": "Space ToolSpec",
        "verdicts.expectations.definition": "ScoredScenario",
        "verdicts.expectations.layers": "RunScore",
        "verdicts.expectations.report": "ScoreReport score",
        "analysis.scenario_draft": "scenario_from",
        "verdicts.expectations.suite": "load_scenarios",
        "verdicts.expectations.scenario_scores": "ScenarioScore",
        "experiments.shrink.shrinker": "Shrunk shrink",
        "verdicts.spec": "Spec load_spec",
        "analysis.summary.figures": "Summary summarize summarize_by",
        "analysis.diagnosis.failure": "Cause Failure Sibling",
        "analysis.diagnosis.proposals": "ProposedChange propose",
        "analysis.diagnosis.triage": "CauseGroup Diagnosis TriageReport triage",
    },
)
