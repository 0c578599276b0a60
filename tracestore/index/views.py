"""The SQL views. Braces name a table's files, which a selection narrows, but for `every_run`.

A few columns call `logged`, which reads the log. Each has an inner name, by which a plan shows that a query needs it.
"""

from collections.abc import Mapping

_SPENT_BY_A_CALL = (
    "input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "cache_write_1h_tokens", "reasoning_tokens",
    "cost",
)  # fmt: skip
_COUNTS_OF_A_RUN = ("input_tokens", "output_tokens", "unpriced_calls")

SESSION_FORMATS = ("claude-code", "codex", "gemini-cli")

KEPT = "ANTI JOIN cache.pruned USING (run_id)"

VIEWS = {
    "runs": """
        SELECT run_id, campaign, agent, origin, parent_run_id, source, ordinal, scenario_id, seed::HUGEINT AS seed,
            trial, started_at, terminal_reason, n_tool_calls, n_model_calls, input_tokens, output_tokens, cost, tags,
            duration_ms, n_events, lost_events, format, source_id, task, task_digest, logged_at, outer_run_id,
            exit_status, private, stated_reason, cost_calls, cost_usd, unpriced_calls, project
        FROM {runs}""",
    "events": """
        SELECT run_id, seq, ts, type, logged_payload AS payload
        FROM (SELECT *, logged(run_id, seq, 'payload')::JSON AS logged_payload FROM {events})""",
    "tool_calls": """
        SELECT run_id, seq, tool, args, ok, result, error, fault, latency_ms, witnessed, end_seq, parent_seq,
            served_from, coalesce(asked, args) AS asked
        FROM {tool_calls}""",
    "model_calls": """
        SELECT run_id, seq, model, attempt, input_tokens, output_tokens, cached_tokens, latency_ms,
            logged_request AS request, response, served_from, cost, reconstructed, end_seq, parent_seq, status,
            unfinished, error, cache_write_tokens, reasoning_tokens, operation, ts, provider, cache_write_1h_tokens,
            cost_usd
        FROM (SELECT *, logged(run_id, seq, 'request')::JSON AS logged_request FROM {model_calls})""",
    "run_costs": """
        WITH RECURSIVE shown AS (SELECT run_id, outer_run_id, cost_usd, unpriced_calls FROM {every_run}),
        family(run_id, member) AS (
            SELECT run_id, run_id FROM {runs}
            UNION SELECT family.run_id, shown.run_id FROM family JOIN shown ON outer_run_id = member
        )
        SELECT family.run_id, sum(try_cast(cost_usd AS DECIMAL(30, 12)))::DOUBLE AS cost_usd,
            sum(unpriced_calls)::BIGINT AS unpriced_calls, count(*) - 1 AS inner_runs
        FROM family JOIN shown ON shown.run_id = member GROUP BY 1""",
    "duplicate_calls": "SELECT run_id, seq, other_run_id, other_seq FROM {duplicate_calls}",
    "messages": "SELECT run_id, seq, role, text, tool, place FROM {messages}",
    "faults": "SELECT run_id, seq, target, kind FROM {faults}",
    "gaps": "SELECT run_id, seq, kind, hides, detail FROM {gaps}",
    "file_changes": """
        SELECT run_id, seq, path, change, logged_patch AS patch, call_seq, ignored
        FROM (SELECT *, logged(run_id, seq, 'patch') AS logged_patch FROM {file_changes})""",
    "scores": "SELECT run_id, name, value, seq, given_by, note FROM {scores}",
    "findings": "SELECT run_id, scan, value, seq, quote, explanation, model, number, question FROM {findings}",
    "scan_labels": "SELECT run_id, scan, value, given_by, note FROM {scan_labels}",
    "proposals": """
        SELECT run_id, seq, proposal_id, action, args, actor, effect, confidence, verdict, held, decided_by, timed_out,
            latency_ms, made_good, call_seq, end_seq
        FROM {proposals}""",
    "decisions": """
        SELECT run_id, seq, proposal_id, verdict, authority, method, decided_by, by_agent, delegated_to, timed_out,
            note, args, latency_ms, served_from
        FROM {decisions}""",
    "cases": "SELECT run_id, case_id, t_ms, status, seq, ordinal, exit_status, duration_ms, covered FROM {cases}",
    "case_branches": """
        SELECT run_id, case_id, branch FROM (
            SELECT run_id, case_id, unnest(logged_members) AS place FROM (
                SELECT *, set_members(bits, flips) AS logged_members
                FROM {cases} JOIN (SELECT DISTINCT run_id, set_id AS base, bits FROM {branch_sets}) USING (run_id, base)
            )
        ) JOIN {branches} USING (run_id, place)""",
    "branches": r"""
        SELECT run_id, branch, regexp_replace(branch, '(:\d+){{3}}$', '') AS file,
            split_part(branch, ':', -3)::BIGINT AS line
        FROM {branches}""",
    "snapshots": "SELECT run_id, t_s, cases, covered FROM {snapshots}",
}

OWN_VIEWS = {
    "cache.runs": "SELECT *, false AS is_hidden FROM {runs} UNION ALL SELECT *, true FROM {hidden_runs}",
    "cache.scores": "FROM {scores} WHERE seq IS NOT NULL UNION ALL FROM {hidden_scores}",
    # It has no column from the log, so a query on it is not planned twice to find out whether it needs one.
    "cache.calls": "FROM {model_calls}",
    "cache.revisions": "FROM {revisions}",
    "cache.pruned": "FROM {pruned}",
    "cache.tombstones": "FROM {tombstones}",
}
"""For our own queries, which also see older revisions, earlier attempts and what is left of pruned runs."""

# Benchmarks number their tasks from 0, so an imported run's task is part of its scenario's name. A trial that crashed
# before it had a task takes that of the others in its file.
#
# Files that name no agent may be parts of one experiment, or one experiment each. They are taken for parts only if
# no trial number comes twice. Otherwise each file has its own `copy` of the scenario.
TRIALS = """
    SELECT *, (campaign, agent, copy, coalesce(scenario, run_id)) AS series FROM (
        SELECT *,
            CASE WHEN agent IS NULL AND count(DISTINCT trial) OVER same_scenario < count(*) OVER same_scenario
                THEN source_id END AS copy
        FROM (
            SELECT run_id, campaign, agent, origin, scenario_id, trial, ordinal, source_id, logged_at,
                CASE WHEN scenario_id IS NULL THEN task_digest
                    WHEN origin IS DISTINCT FROM 'imported' AND (origin IS DISTINCT FROM 'replay' OR source_id IS NULL)
                        THEN concat(scenario_id, ' ')
                    ELSE concat(scenario_id, ' ', coalesce(task_digest, max(task_digest) OVER same_file))
                END AS scenario
            FROM cache.runs WHERE NOT is_hidden WINDOW same_file AS (PARTITION BY source_id, scenario_id)
        ) WINDOW same_scenario AS (PARTITION BY campaign, agent, scenario)
    )"""
"""The one definition of a scenario's trials: the runs with the same `series`.

`scenario` is the same in every campaign, and NULL for a run that names neither a scenario nor a task.
"""


def counted_once(tables: Mapping[str, str], whole: Mapping[str, str]) -> dict[str, str]:
    """`tables`, with no tokens or dollars for a call that another of their runs counts. `whole` is not narrowed."""

    def counted_elsewhere(pairs: str) -> str:
        """One row for each call. Of three sources, it names the one whose call is no copy in its turn."""
        return f"""(
            WITH selected AS (FROM {pairs} WHERE other_run_id IN (SELECT run_id FROM {tables["runs"]}))
            SELECT DISTINCT ON (run_id, seq) * FROM selected
            ORDER BY (other_run_id, other_seq) IN (SELECT (run_id, seq) FROM selected), other_run_id)"""

    duplicates = counted_elsewhere(whole["duplicate_calls"])
    zeros = ", ".join(f"if(is_duplicate, {name} * 0, {name}) AS {name}" for name in _SPENT_BY_A_CALL)
    calls = f"""(
        SELECT call.* REPLACE ({zeros}, if(is_duplicate, 0, cost_usd) AS cost_usd)
        FROM {tables["model_calls"]} AS call
        LEFT JOIN (SELECT run_id, seq, true AS is_duplicate FROM {duplicates}) USING (run_id, seq))"""
    sums = ", ".join(f"sum({name}) AS less_{name}" for name in ("input_tokens", "output_tokens", "cost", "cost_usd"))
    less = f"""(
        SELECT run_id, count(*) - count(cost_usd) AS less_unpriced_calls, {sums}
        FROM {duplicates} GROUP BY 1)"""
    rest = [f"({name} - coalesce(less_{name}, 0))::BIGINT AS {name}" for name in _COUNTS_OF_A_RUN]
    # Floats that are summed in another order leave a remainder.
    rest += [f"coalesce(abs(round({name} - less_{name}, 12)), {name}) AS {name}" for name in ("cost", "cost_usd")]
    runs = {
        name: f"(SELECT run.* REPLACE ({', '.join(rest)}) FROM {tables[name]} AS run LEFT JOIN {less} USING (run_id))"
        for name in ("runs", "every_run")
    }
    return {**tables, **runs, "model_calls": calls, "duplicate_calls": counted_elsewhere(tables["duplicate_calls"])}


def used_runs(runs: str, scores: str) -> str:
    """SQL for the runs that were labelled, replayed or forked. A sub-agent needs no one revision of its parent."""
    return f"""
        SELECT run_id FROM {scores} WHERE name = 'label' AND seq IS NOT NULL
        UNION SELECT parent_run_id FROM {runs} WHERE origin IS DISTINCT FROM 'judge' AND outer_identity IS NULL"""
