"""Run a target's agents on many scenarios, in worker processes, and tally what they did.

A `target` is the user's file of agents and scenarios. `preparation` turns it into an `Assignment` for each agent, and
`campaign` lists the `jobs`: a scenario and a trial each. A `sweep` hands out those that the log lacks to `workers`,
whose processes (`worker_main`) run the `trials` and send back an `assessment` of each. The `tally` of those is the
report.

`resuming` decides which of the log's runs may be reused, given its `source_files` and `input_files`.
`search/` chooses scenarios that aim at coverage holes, and `runtimes/` plays a suite's scored scenarios. `rules` finds
the rules for running a run again, and `agent_main` runs its agent for a replay.
"""
