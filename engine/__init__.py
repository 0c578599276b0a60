"""Analyses, which are pure functions of traces, and the drivers that record, replay and fork agents."""

from typing import TYPE_CHECKING

from tracestore.lazy import exports

if TYPE_CHECKING:
    from tracestore.engine.branches.comparing import Comparison, Exclusive, compare_replays, exclusive_branches
    from tracestore.engine.branches.lineups import select_replays
    from tracestore.engine.branches.measurement import Measurement, read_measurement
    from tracestore.engine.branches.minimise import Minimised, minimise_bundle
    from tracestore.engine.branches.outputs import replay_report, write_outputs
    from tracestore.engine.branches.tracefile import tracefile
    from tracestore.engine.bundles.adapters.adapting import Adapted
    from tracestore.engine.bundles.adapters.afl import adapt_afl
    from tracestore.engine.bundles.adapters.agent import adapt_run
    from tracestore.engine.bundles.adapters.klee import adapt_klee
    from tracestore.engine.bundles.adapters.libfuzzer import adapt_libfuzzer
    from tracestore.engine.bundles.reading import Bundle
    from tracestore.engine.bundles.report import BundleReport
    from tracestore.engine.bundles.validation import validate_bundle
    from tracestore.engine.bundles.writer import BundleWriter
    from tracestore.engine.campaigns.again import Reproduction, repro
    from tracestore.engine.campaigns.campaign import run_campaign
    from tracestore.engine.campaigns.curve import Curve, curve
    from tracestore.engine.campaigns.tally import AgentReport, CampaignReport
    from tracestore.engine.cases.replay import replay_bundle
    from tracestore.engine.cases.sanitise import sanitise_bundle
    from tracestore.engine.cases.shrink import ShrunkCase, shrink_case
    from tracestore.engine.commands.record import Recording, record_command
    from tracestore.engine.commands.replay import fork_command, replay_command
    from tracestore.engine.comparing.campaigns import compare
    from tracestore.engine.comparing.results import CompareReport
    from tracestore.engine.coverage.measuring import Coverage, measure_coverage
    from tracestore.engine.coverage.model import CoverageModel, Coverpoint, Cross, Transition
    from tracestore.engine.diffing.baseline import nearest_passing
    from tracestore.engine.diffing.changes import Change
    from tracestore.engine.diffing.compare import Diff, diff
    from tracestore.engine.diffing.edits import Edit
    from tracestore.engine.diffing.files import FileDifference
    from tracestore.engine.evidence.archiving import Archived, archive
    from tracestore.engine.evidence.claims import read_claims
    from tracestore.engine.evidence.preview import Preview, preview_archive
    from tracestore.engine.evidence.verifying import ArchiveVerification, verify_archive
    from tracestore.engine.explaining.explain import explain
    from tracestore.engine.explaining.explanation import Explanation
    from tracestore.engine.exporting.export import Exported, export
    from tracestore.engine.invariants.builtin import (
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
    from tracestore.engine.invariants.checking import CheckReport, Unjudged, check
    from tracestore.engine.invariants.view import sql
    from tracestore.engine.oversight.approvals import Approval, find_approval, pending_approvals
    from tracestore.engine.oversight.loading import load_policy
    from tracestore.engine.oversight.policy import Policy, Proposed, Rule
    from tracestore.engine.oversight.standing import meets_necessity_level
    from tracestore.engine.oversight.trying import PolicyTrial, try_policy
    from tracestore.engine.probing import ProbeReport, probe
    from tracestore.engine.programs.defining import Defined, define_program
    from tracestore.engine.programs.definition import Program, known_programs
    from tracestore.engine.protocols.checks.equivalence import check_equivalence
    from tracestore.engine.protocols.checks.explaining import (
        AnnotatedStep,
        CounterexampleExplanation,
        StepStatus,
        explain_equivalence_failure,
        explain_refinement_failure,
        find_minimal_counterexample,
    )
    from tracestore.engine.protocols.checks.progress import check_deadlock, check_divergence
    from tracestore.engine.protocols.checks.refinement import check_refinement
    from tracestore.engine.protocols.checks.verdicts import Deadlock, Livelock, Play, ProcessVerdict, StableFailure
    from tracestore.engine.protocols.comparing import Conformance, equiv, refine
    from tracestore.engine.protocols.exploring import Exploration, draw, explore
    from tracestore.engine.protocols.formats.csp import parse_process
    from tracestore.engine.protocols.learning import Learned, learn
    from tracestore.engine.protocols.loading import protocol_from, read_protocols
    from tracestore.engine.protocols.processes.systems import LTS, TAU, TICK, Process
    from tracestore.engine.protocols.processes.terms import (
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
    from tracestore.engine.protocols.processes.unfolding import unfold
    from tracestore.engine.protocols.projection import ProtocolEvent, tool_events
    from tracestore.engine.protocols.protocol import Protocol
    from tracestore.engine.receiving.receiver import Receiver, receive_spans
    from tracestore.engine.relays.wrapper import wrap_mcp
    from tracestore.engine.replaying.replay import Replay, fork, replay
    from tracestore.engine.replaying.verdict import Divergence, ReplayReport
    from tracestore.engine.runtimes.builtin import Stub
    from tracestore.engine.runtimes.protocol import Runtime, Stage
    from tracestore.engine.runtimes.running import run_scenarios
    from tracestore.engine.runtimes.testing import scenario_tests
    from tracestore.engine.sanitising.signatures import Signatures, read_signatures
    from tracestore.engine.scenarios.drift import DriftReport, drift
    from tracestore.engine.scenarios.env import Env
    from tracestore.engine.scenarios.metering import BudgetExceeded
    from tracestore.engine.scenarios.recorded import mocks_from, read_mocks, write_mocks
    from tracestore.engine.scenarios.scenario import Budgets, Mock, PlannedFault, Scenario
    from tracestore.engine.scenarios.space import Space, ToolSpec
    from tracestore.engine.scoring.definition import ScoredScenario
    from tracestore.engine.scoring.layers import RunScore
    from tracestore.engine.scoring.scoring import ScoreReport, score
    from tracestore.engine.scoring.starting import scenario_from
    from tracestore.engine.scoring.suite import load_scenarios
    from tracestore.engine.scoring.verdicts import ScenarioScore
    from tracestore.engine.shrinking.shrink import Shrunk, shrink
    from tracestore.engine.spec import Spec, load_spec
    from tracestore.engine.summaries.summary import Summary, summarize, summarize_by
    from tracestore.engine.triaging.failure import Cause, Failure, Sibling
    from tracestore.engine.triaging.proposals import ProposedChange, propose
    from tracestore.engine.triaging.triage import CauseGroup, Diagnosis, TriageReport, triage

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
        "branches.comparing": "Comparison Exclusive compare_replays exclusive_branches",
        "branches.lineups": "select_replays",
        "branches.measurement": "Measurement read_measurement",
        "branches.minimise": "Minimised minimise_bundle",
        "branches.outputs": "replay_report write_outputs",
        "branches.tracefile": "tracefile",
        "bundles.adapters.adapting": "Adapted",
        "bundles.adapters.afl": "adapt_afl",
        "bundles.adapters.agent": "adapt_run",
        "bundles.adapters.klee": "adapt_klee",
        "bundles.adapters.libfuzzer": "adapt_libfuzzer",
        "bundles.reading": "Bundle",
        "bundles.report": "BundleReport",
        "bundles.validation": "validate_bundle",
        "bundles.writer": "BundleWriter",
        "campaigns.again": "Reproduction repro",
        "campaigns.campaign": "run_campaign",
        "campaigns.curve": "Curve curve",
        "campaigns.tally": "AgentReport CampaignReport",
        "cases.replay": "replay_bundle",
        "cases.sanitise": "sanitise_bundle",
        "cases.shrink": "ShrunkCase shrink_case",
        "commands.record": "Recording record_command",
        "commands.replay": "fork_command replay_command",
        "comparing.campaigns": "compare",
        "comparing.results": "CompareReport",
        "coverage.measuring": "Coverage measure_coverage",
        "coverage.model": "CoverageModel Coverpoint Cross Transition",
        "diffing.baseline": "nearest_passing",
        "diffing.changes": "Change",
        "diffing.compare": "Diff diff",
        "diffing.edits": "Edit",
        "diffing.files": "FileDifference",
        "evidence.archiving": "Archived archive",
        "evidence.claims": "read_claims",
        "evidence.preview": "Preview preview_archive",
        "evidence.verifying": "ArchiveVerification verify_archive",
        "explaining.explain": "explain",
        "explaining.explanation": "Explanation",
        "exporting.export": "Exported export",
        "invariants.builtin": (
            "BUILTIN_INVARIANTS DEFAULT_INVARIANTS garbage_not_parroted no_agent_crash "
            "no_duplicate_identical_calls no_empty_output no_infinite_retry "
            "no_unhedged_answer_on_tool_failure terminates_within_budget"
        ),
        "invariants.checking": "CheckReport Unjudged check",
        "invariants.view": "sql",
        "oversight.approvals": "Approval find_approval pending_approvals",
        "oversight.loading": "load_policy",
        "oversight.policy": "Policy Proposed Rule",
        "oversight.standing": "meets_necessity_level",
        "oversight.trying": "PolicyTrial try_policy",
        "probing": "ProbeReport probe",
        "programs.defining": "Defined define_program",
        "programs.definition": "Program known_programs",
        "protocols.checks.equivalence": "check_equivalence",
        "protocols.checks.explaining": (
            "AnnotatedStep CounterexampleExplanation StepStatus explain_equivalence_failure "
            "explain_refinement_failure find_minimal_counterexample"
        ),
        "protocols.checks.progress": "check_deadlock check_divergence",
        "protocols.checks.refinement": "check_refinement",
        "protocols.checks.verdicts": "Deadlock Livelock Play ProcessVerdict StableFailure",
        "protocols.comparing": "Conformance equiv refine",
        "protocols.exploring": "Exploration draw explore",
        "protocols.formats.csp": "parse_process",
        "protocols.learning": "Learned learn",
        "protocols.loading": "protocol_from read_protocols",
        "protocols.processes.systems": "LTS Process TAU TICK",
        "protocols.processes.terms": (
            "ExternalChoice Guard Hiding InternalChoice Interrupt Parallel Pipe Prefix Recursion Rename "
            "Sequential Skip Stop Timeout Variable"
        ),
        "protocols.processes.unfolding": "unfold",
        "protocols.projection": "ProtocolEvent tool_events",
        "protocols.protocol": "Protocol",
        "receiving.receiver": "Receiver receive_spans",
        "relays.wrapper": "wrap_mcp",
        "replaying.replay": "Replay fork replay",
        "replaying.verdict": "Divergence ReplayReport",
        "runtimes.builtin": "Stub",
        "runtimes.protocol": "Runtime Stage",
        "runtimes.running": "run_scenarios",
        "runtimes.testing": "scenario_tests",
        "sanitising.signatures": "Signatures read_signatures",
        "scenarios.drift": "DriftReport drift",
        "scenarios.env": "Env",
        "scenarios.metering": "BudgetExceeded",
        "scenarios.recorded": "mocks_from read_mocks write_mocks",
        "scenarios.scenario": "Budgets Mock PlannedFault Scenario",
        "scenarios.space": "Space ToolSpec",
        "scoring.definition": "ScoredScenario",
        "scoring.layers": "RunScore",
        "scoring.scoring": "ScoreReport score",
        "scoring.starting": "scenario_from",
        "scoring.suite": "load_scenarios",
        "scoring.verdicts": "ScenarioScore",
        "shrinking.shrink": "Shrunk shrink",
        "spec": "Spec load_spec",
        "summaries.summary": "Summary summarize summarize_by",
        "triaging.failure": "Cause Failure Sibling",
        "triaging.proposals": "ProposedChange propose",
        "triaging.triage": "CauseGroup Diagnosis TriageReport triage",
    },
)
