"""Policies that decide on calls, and the people that they ask. An agent's process loads this, so it stays light.

`policy` is a policy and how it rules, and `policy_files` loads one. `authority` is the source that enforces it. A call
that it holds waits in `held_call` for a decision to come to its `mailbox`. `approvals` is a reviewer's side of that,
`reviewers` are those inside the agent's process, and `reviewer_prompt` briefs one that is a model. `dry_run` tries a
policy on stored runs. Both rule through `spelling`, so that a misspelt name lets nothing through.
"""
