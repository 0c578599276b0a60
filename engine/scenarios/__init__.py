"""What an agent is given in a campaign. These are definitions: running them is the job of `running` and `campaigns`.

A `scenario` is a task, with mocks for tools, planned `faults` and budgets. A `space` draws scenarios from a seed, and
`validation` checks either as a person wrote it. `mocks` makes a space's tools from recorded runs, and `likeness`
says whether a call's arguments are those that a mock names. `setting` is how a campaign was run, and
`description` puts a scenario into words. `starter/` holds the scored scenarios that come with tracestore.
"""
