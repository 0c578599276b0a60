"""The sources that answer from a recorded run, and the report on what came of that.

`recorded` matches a call to one of the recording's `entries` by its `keys`, takes that from the `pool`, and gives its
`answers` in the recorded `order` and at its `pace`. `lookups` answers the readings of a provider.
 `fork_changes` changes answers. `live` is the last check of what
goes out, with `live_calls`, `model_hosts`, `remote_tools` and `conversations`. `recording_map` gives each run these
three sources. `reuse` is a looser one, for shrinking.

`plan_builder` makes a plan from `interventions` and `permissions`. `report` compares the new runs with the recorded
ones, with `results`, `written_files` and `blind_spots`.
"""
