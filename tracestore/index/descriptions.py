"""What each SQL view and each of its columns holds. `sql --views`, the viewer and the manual all say this."""

from typing import NamedTuple


class Described(NamedTuple):
    """A view, and its columns by name. Backquotes mark code."""

    about: str
    columns: dict[str, str]


COMMON = {"run_id": "The run's id", "seq": "The event's position in its run, counted from 0"}
"""The columns that mean the same in every view which does not describe them."""

_SERVED_FROM = "`live`, or the source that answered instead, such as `recorded` in a replay"
_END_SEQ = "The event that answered the call. NULL if none did."
_PARENT_SEQ = "The `seq` of the tool call inside which this call was made"
_LATENCY = "Milliseconds from the call to its answer"
_GIVEN_BY, _NOTE = "Who gave it", "Why it was given"
_PROPOSAL_ID, _CASE_ID = "The proposal's id, which is unique in its run", "The case's id in its bundle"
_BRANCH = "The branch's name, which starts with its file and line"

DESCRIPTIONS = {
    "runs": Described(
        "One row for each run, including replays and forks",
        {
            "campaign": "The name of the campaign that the run belongs to",
            "agent": "The agent's name",
            "origin": "`recorded`, `imported`, `campaign`, `replay`, `fork`, `shrink`, `bundle` or `judge`",
            "parent_run_id": "The run that this run was replayed or forked from, or else its outer run",
            "source": "The name of the file that the run was imported from",
            "ordinal": "The run's position in that file, or in its campaign",
            "scenario_id": "The scenario or benchmark task that the run is a trial of",
            "seed": "The seed that the run was given",
            "trial": "Which trial of its scenario the run is",
            "started_at": "When the run started",
            "terminal_reason": "`completed`, `budget_steps`, `budget_cost`, `timeout`, `error`, `aborted`, or "
            "`incomplete` when no end was logged",
            "n_tool_calls": "The number of tool calls",
            "n_model_calls": "The number of model calls",
            "input_tokens": "All tokens that its models read, including cached ones",
            "output_tokens": "All tokens that its models wrote, including reasoning",
            "cost": "Only the dollars that the log states. Most queries want `cost_usd`.",
            "tags": "The run's tags",
            "duration_ms": "How long the run took, in milliseconds",
            "n_events": "The number of events",
            "lost_events": "The number of events that are missing from the log",
            "format": "The format of the file that the run was imported from",
            "source_id": "A hash of that file's path",
            "task": "The run's task, or a coding agent's first prompt",
            "task_digest": "A hash of the task",
            "logged_at": "When the run was started or imported",
            "outer_run_id": "The run inside which this run was opened, as a sub-agent is",
            "exit_status": "A recorded command's exit status",
            "private": "True for a run that archives leave out by default, such as a sanitiser pass",
            "stated_reason": "The kind of failure that the run's source gave",
            "cost_calls": "A count of calls, which Manifold and a campaign with no `PRICES` use as their cost. It is "
            "never added to dollars.",
            "cost_usd": "The dollars that the run's source states, or else the sum of its calls. Sub-agents are not "
            "included, so a sum over `runs` counts nothing twice.",
            "unpriced_calls": "How many calls `cost_usd` leaves out, because they have no price",
            "project": "The folder that a command, a campaign or a coding agent's session ran in",
        },
    ),
    "events": Described(
        "One row for each event in the log",
        {
            "ts": "When the event happened",
            "type": "Its type, such as `tool_call`",
            "payload": "Its other fields. This column is slow to read.",
        },
    ),
    "tool_calls": Described(
        "One row for each tool call, with its result",
        {
            "tool": "The tool's name",
            "args": "The arguments that the tool got, after any change by a reviewer or a source",
            "ok": "Whether the call succeeded. NULL if it has no answer, or if a transcript does not say.",
            "result": "What the tool returned",
            "error": "The error, if the call failed",
            "fault": "The kind of fault that was injected. With `lost_reply`, the call failed and yet took effect.",
            "latency_ms": _LATENCY,
            "witnessed": "True if the call itself was recorded. False if only a transcript or model traffic shows it.",
            "end_seq": _END_SEQ,
            "parent_seq": _PARENT_SEQ,
            "served_from": _SERVED_FROM,
            "asked": "The arguments that the agent gave",
        },
    ),
    "model_calls": Described(
        "One row for each request to a model, with its response",
        {
            "model": "The model's name",
            "attempt": "Which attempt at the request this is. Each HTTP attempt is a call.",
            "input_tokens": "All tokens that the model read, including `cached_tokens` and `cache_write_tokens`",
            "output_tokens": "All tokens that the model wrote, including `reasoning_tokens`",
            "cached_tokens": "Tokens read from a cache",
            "latency_ms": _LATENCY,
            "request": "The whole request. This column is slow to read.",
            "response": "The model's response",
            "served_from": _SERVED_FROM,
            "cost": "Only the dollars that the log states. Most queries want `cost_usd`.",
            "reconstructed": "True if the request was rebuilt from a transcript, and not recorded",
            "end_seq": _END_SEQ,
            "parent_seq": _PARENT_SEQ,
            "status": "A captured call's HTTP status",
            "unfinished": "Why a stream has no end: the server `cut` it, or the agent `left` it part-way or `unread`",
            "error": "The error, if the call failed",
            "cache_write_tokens": "Tokens written to a cache",
            "reasoning_tokens": "Tokens that the model spent on reasoning",
            "operation": "NULL for a turn of the conversation. Otherwise what was asked for, such as `embedding`.",
            "ts": "When the call was made. A transcript may say only when it was answered.",
            "provider": "Who served the model, going by the call's URL or else the model's name",
            "cache_write_1h_tokens": "Those of `cache_write_tokens` that are kept for an hour",
            "cost_usd": "The dollars that the log states, or else the price of its tokens. NULL if it has no price.",
        },
    ),
    "run_costs": Described(
        "Each run's cost together with that of the runs inside it",
        {
            "cost_usd": "Dollars for the run, its sub-agents and other runs opened inside it, at any depth",
            "unpriced_calls": "How many calls that sum leaves out, because they have no price",
            "inner_runs": "The number of runs inside it",
        },
    ),
    "duplicate_calls": Described(
        "Each model call of an imported run that counts in another run",
        {
            "run_id": "The imported run",
            "seq": "The call's event in the imported run",
            "other_run_id": "The run that it counts in",
            "other_seq": "The call's event in that run",
        },
    ),
    "messages": Described(
        "Each thing that was said in a run, once",
        {
            "seq": "The first event that holds the text. For a reply or a result, that is its call's `end_seq`.",
            "role": "`system`, `user`, `assistant`, `reasoning` or `tool`",
            "text": "What was said",
            "tool": "For the role `tool`, the tool whose result it is",
            "place": "The message's position among its run's messages",
        },
    ),
    "faults": Described(
        "One row for each fault that was injected",
        {"target": "The tool or model that it was injected into", "kind": "The kind of fault, such as `timeout`"},
    ),
    "gaps": Described(
        "One row for each thing that was not seen, could not be read, or was lost",
        {
            "kind": "The kind of gap",
            "hides": "A list of what the gap may hide. Test it with `list_contains(hides, 'tool_calls')`.",
            "detail": "What happened, in words",
        },
    ),
    "file_changes": Described(
        "One row for each change to a file",
        {
            "path": "The file's path, from the recorded folder",
            "change": "`added`, `modified` or `deleted`",
            "patch": "The change as a unified diff. This column is slow to read.",
            "call_seq": "The `seq` of the tool call during which the change happened",
            "ignored": "True if git ignores the file",
        },
    ),
    "scores": Described(
        "Each run's latest score of each name",
        {
            "name": "The score's name. A label is the score named `label`.",
            "value": "Its value. A label is 1 for a pass and 0 for a fail.",
            "given_by": _GIVEN_BY,
            "note": _NOTE,
        },
    ),
    "findings": Described(
        "What each scan answered about each run",
        {
            "scan": "The scan's name",
            "value": "The answer, as text",
            "seq": "The event that the answer cites",
            "quote": "The words that it cites",
            "explanation": "Why the scan answered so",
            "model": "The model that answered",
            "number": "The answer as a number, if it is a number, true or false",
            "question": "What the scan asked",
        },
    ),
    "scan_labels": Described(
        "The right answers that scans are measured against",
        {"scan": "The scan's name", "value": "The answer that it should give", "given_by": _GIVEN_BY, "note": _NOTE},
    ),
    "proposals": Described(
        "One row for each call that was proposed for review, with its last decision",
        {
            "proposal_id": _PROPOSAL_ID,
            "action": "The tool, or the source's own name for what was intended",
            "args": "The proposed arguments",
            "actor": "Who proposed it",
            "effect": "The action's class under the policy, such as `read` or `destructive`",
            "confidence": "How sure the actor said that it was",
            "verdict": "The last decision's verdict",
            "held": "True if the call waited for a reviewer",
            "decided_by": "The reviewer who made the last decision",
            "timed_out": "True if nobody answered in time",
            "latency_ms": "How long the review took, in milliseconds",
            "made_good": "True if it was not approved, but a later proposal with equal arguments was. After a `retry` "
            "or a `question`, any arguments will do.",
            "call_seq": "The `seq` of the tool call. NULL for a framework's pause.",
            "end_seq": "The event of the last decision",
        },
    ),
    "decisions": Described(
        "One row for each step of a review",
        {
            "proposal_id": _PROPOSAL_ID,
            "verdict": "`pending`, `delegated`, `approved`, `rejected`, `aborted`, `retry`, `question` or `answered`",
            "authority": "The policy or rule that was in charge",
            "method": "How the authority verified the proposal",
            "decided_by": "The reviewer. NULL if the authority decided by itself.",
            "by_agent": "True if the reviewer was not a person",
            "delegated_to": "Who was asked to decide instead",
            "timed_out": "True if nobody answered in time",
            "note": "The reason, or the question that was asked",
            "args": "The arguments that the reviewer substituted",
            "latency_ms": "How long the review took, in milliseconds",
            "served_from": "`recorded` if a replay took the decision from the log",
        },
    ),
    "verdicts": Described(
        "Each run's verdict, which is computed when a query names this view",
        {
            "verdict": "`passed`, `failed` or `unknown`",
            "basis": "The kind of rule that decided: `label`, `expectations`, `invariants` or `score`",
            "reason": "Why the run failed or could not be judged",
            "rule": "The rule that the reason is about",
            "seq": "The event that the reason is about",
        },
    ),
    "violations": Described(
        "What `check` finds, which is computed when a query names this view",
        {"invariant": "The invariant that was broken", "seq": "The event that broke it", "detail": "How it was broken"},
    ),
    "cases": Described(
        "One row for each case of a test bundle that was run",
        {
            "case_id": _CASE_ID,
            "t_ms": "When the generator made the case, in milliseconds since it started",
            "status": "How the case ended",
            "ordinal": "The case's position in its bundle",
            "exit_status": "The program's exit status, which is negative for a signal",
            "duration_ms": "How long the case took, in milliseconds",
            "covered": "The number of branches that it covered. NULL if it wrote no counters.",
        },
    ),
    "case_branches": Described("The branches that each case covered", {"case_id": _CASE_ID, "branch": _BRANCH}),
    "branches": Described(
        "Every branch of the build that a test bundle ran on",
        {"branch": _BRANCH, "file": "Its source file", "line": "Its line in that file"},
    ),
    "snapshots": Described(
        "A test bundle's coverage over time",
        {
            "t_s": "Seconds since the generator started",
            "cases": "The number of cases up to that time",
            "covered": "The number of branches that those cases covered",
        },
    ),
}


def describe(view: str, column: str | None = None) -> str:
    """What a view or one of its columns holds. It is empty for a view that another package installed."""
    if (described := DESCRIPTIONS.get(view)) is None:
        return ""
    return described.about if column is None else described.columns.get(column) or COMMON[column]
