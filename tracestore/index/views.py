"""The SQL views. A payload column calls `logged`, which reads the log, and DuckDB skips it unless a query names it."""

SHOWN = "ANTI JOIN cache.superseded USING (run_id)"
KEPT = "ANTI JOIN cache.pruned USING (run_id)"

# A person's verdict stays with a run as it grows, until the newest revision has its own. It is at no `seq` there.
_INHERITED_LABELS = """
    SELECT newest, name, value, NULL, given_by, note FROM cache.scores JOIN cache.revisions USING (run_id)
    WHERE name = 'label' AND newest NOT IN (SELECT run_id FROM cache.scores WHERE name = 'label')
    QUALIFY row_number() OVER (PARTITION BY newest ORDER BY logged_at DESC, run_id) = 1"""

_RUN_COSTS = f"""
    WITH RECURSIVE shown AS (SELECT run_id, outer_run_id, cost_usd, unpriced_calls FROM cache.runs {SHOWN}),
    family(run_id, member) AS (
        SELECT run_id, run_id FROM shown
        UNION SELECT family.run_id, shown.run_id FROM family JOIN shown ON outer_run_id = member
    )
    SELECT family.run_id, sum(try_cast(cost_usd AS DECIMAL(30, 12)))::DOUBLE AS cost_usd,
        sum(unpriced_calls)::BIGINT AS unpriced_calls, count(*) - 1 AS inner_runs
    FROM family JOIN shown ON shown.run_id = member GROUP BY 1"""

VIEWS = {
    "runs": f"""
        SELECT run_id, campaign, agent, origin, parent_run_id, source, ordinal, scenario_id, seed, trial,
            make_timestamp(started_at) AS started_at, terminal_reason, n_tool_calls, n_model_calls,
            input_tokens, output_tokens, cost, tags::JSON AS tags, duration_ms, n_events, lost_events,
            format, source_id,
            CASE WHEN task_digest IS NOT NULL THEN coalesce(task, logged(run_id, 0, 'task')) END AS task,
            task_digest, make_timestamp(logged_at) AS logged_at, outer_run_id, exit_status, private, stated_reason,
            cost_calls, cost_usd, unpriced_calls, project
        FROM cache.runs {SHOWN}""",
    "events": f"""
        SELECT run_id, seq, make_timestamp(ts) AS ts, type, logged(run_id, seq, 'payload')::JSON AS payload
        FROM cache.events {SHOWN}""",
    "tool_calls": f"""
        SELECT run_id, seq, tool, coalesce(args, logged(run_id, place, 'args'))::JSON AS args, ok,
            logged(run_id, place, 'result')::JSON AS result,
            CASE WHEN has_error THEN coalesce(error, logged(run_id, place, 'error')) END AS error,
            fault, latency_ms, witnessed, end_seq, parent_seq, served_from,
            coalesce(CASE WHEN NOT is_changed THEN args END, logged(run_id, place, 'asked'))::JSON AS asked
        FROM cache.tool_calls {SHOWN}""",
    "model_calls": f"""
        SELECT run_id, seq, model, attempt, input_tokens, output_tokens, cached_tokens, latency_ms,
            logged(run_id, seq, 'request')::JSON AS request, logged(run_id, seq, 'response')::JSON AS response,
            served_from, cost, reconstructed, end_seq, parent_seq, status, unfinished,
            CASE WHEN has_error THEN logged(run_id, seq, 'model_error') END AS error,
            cache_write_tokens, reasoning_tokens, operation, make_timestamp(ts) AS ts, provider, cache_write_1h_tokens,
            cost_usd
        FROM cache.model_calls {SHOWN}""",
    "run_costs": _RUN_COSTS,
    "messages": f"SELECT run_id, seq, role, text, tool, place FROM cache.messages {SHOWN}",
    "faults": f"SELECT run_id, seq, target, kind FROM cache.faults {SHOWN}",
    "gaps": f"SELECT run_id, seq, kind, hides::JSON::VARCHAR[] AS hides, detail FROM cache.gaps {SHOWN}",
    "file_changes": f"""
        SELECT run_id, seq, path, change, logged(run_id, seq, 'patch') AS patch, call_seq, ignored
        FROM cache.file_changes {SHOWN}""",
    "scores": f"""
        SELECT run_id, name, value, seq, given_by, note FROM cache.scores {SHOWN}
        UNION ALL ({_INHERITED_LABELS})""",
    "proposals": f"""
        SELECT run_id, seq, proposal_id, action,
            CASE WHEN args_seq IS NOT NULL
                THEN coalesce(args::JSON, logged(run_id, args_seq, 'payload')::JSON->'args') END AS args,
            actor, effect, confidence, verdict, held, decided_by, timed_out, latency_ms, made_good, call_seq, end_seq
        FROM cache.proposals {SHOWN}""",
    "decisions": f"""
        SELECT run_id, seq, proposal_id, verdict, authority, method, decided_by, by_agent, delegated_to, timed_out,
            CASE WHEN has_note THEN coalesce(note, logged(run_id, seq, 'payload')::JSON->>'note') END AS note,
            CASE WHEN has_args THEN logged(run_id, seq, 'payload')::JSON->'args' END AS args, latency_ms, served_from
        FROM cache.decisions {SHOWN}""",
    "cases": f"""
        SELECT run_id, case_id, t_ms, status, seq, ordinal, exit_status, duration_ms, covered
        FROM cache.cases {KEPT}""",
    "case_branches": f"""
        SELECT run_id, case_id, branch FROM (
            SELECT run_id, case_id, unnest(set_members(bits, flips)) AS place
            FROM cache.cases JOIN (SELECT DISTINCT run_id, set_id AS base, bits FROM cache.branch_sets)
            USING (run_id, base)
        ) JOIN cache.branches USING (run_id, place) {KEPT}""",
    "branches": rf"""
        SELECT run_id, branch, regexp_replace(branch, '(:\d+){{3}}$', '') AS file,
            split_part(branch, ':', -3)::BIGINT AS line
        FROM cache.branches {KEPT}""",
    "snapshots": f"SELECT run_id, t_s, cases, covered FROM cache.snapshots {KEPT}",
}

# Benchmarks number their tasks from 0, so an imported run's task is part of its scenario's name. A trial that crashed
# before it had a task takes that of the others in its file.
#
# Files that name no agent may be parts of one experiment, or one experiment each. They are taken for parts only if
# no trial number comes twice. Otherwise each file has its own `copy` of the scenario.
TRIALS = f"""
    SELECT *, (campaign, agent, copy, coalesce(scenario, run_id)) AS series FROM (
        SELECT *,
            CASE WHEN agent IS NULL AND count(DISTINCT trial) OVER same_scenario < count(*) OVER same_scenario
                THEN source_id END AS copy
        FROM (
            SELECT run_id, campaign, agent, origin, scenario_id, trial, ordinal, source_id,
                make_timestamp(logged_at) AS logged_at,
                CASE WHEN scenario_id IS NULL THEN task_digest
                    WHEN origin IS DISTINCT FROM 'imported' THEN concat(scenario_id, ' ')
                    ELSE concat(scenario_id, ' ', coalesce(task_digest, max(task_digest) OVER same_file))
                END AS scenario
            FROM cache.runs {SHOWN} WINDOW same_file AS (PARTITION BY source_id, scenario_id)
        ) WINDOW same_scenario AS (PARTITION BY campaign, agent, scenario)
    )"""
"""The one definition of a scenario's trials: the runs with the same `series`.

`scenario` is the same in every campaign, and NULL for a run that names neither a scenario nor a task.
"""

SELECTED = "SEMI JOIN selected USING (run_id)"

SELECTED_VIEWS = {
    # The join goes inside each view, so that no payload is read for a run that it would drop.
    **{
        name: query.replace(SHOWN, f"{SHOWN} {SELECTED}").replace(KEPT, f"{KEPT} {SELECTED}")
        for name, query in VIEWS.items()
    },
    "scores": f"FROM ({VIEWS['scores']}) {SELECTED}",
    "run_costs": f"FROM ({_RUN_COSTS}) {SELECTED}",
    "trials": f"FROM ({TRIALS}) {SELECTED}",
}
"""The views as a selection's query sees them, where `selected` has the `run_id` and `place` of each of its runs."""
