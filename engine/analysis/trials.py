"""Which runs are trials of one scenario."""

# Benchmarks number their tasks from 0, so an imported run's task is part of its scenario's name. A trial that crashed
# before it had a task takes that of the others in its file.
#
# Files that name no agent may be parts of one experiment, or one experiment each. They are taken for parts only if
# no trial number comes twice.
RUNS_WITH_SCENARIO = """(
    SELECT *,
        CASE WHEN agent IS NULL AND count(DISTINCT trial) OVER trials < count(*) OVER trials THEN source_id END AS copy
    FROM (
        SELECT run_id, campaign, agent, scenario_id, trial, source_id, logged_at,
            CASE WHEN scenario_id IS NULL THEN task_digest
                WHEN origin IS DISTINCT FROM 'imported' THEN concat(scenario_id, ' ')
                ELSE concat(scenario_id, ' ', coalesce(task_digest, max(task_digest) OVER same_file))
            END AS scenario
        FROM runs WINDOW same_file AS (PARTITION BY source_id, scenario_id)
    ) WINDOW trials AS (PARTITION BY campaign, agent, scenario)
)"""
"""SQL for runs with a `scenario`, NULL for one that names neither a scenario nor a task, and the `copy` of it."""
