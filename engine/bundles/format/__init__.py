"""A bundle's folder, and what else the specification lays down.

`models` are the shapes of `tool.json` and of a case, and `rules` what ties their members together. `reader` and
`writer` go between those and the disk, and `validation` reports every breach. `profiles` says how a replay treats a
case, and `json_schemas` publishes the shapes.
"""
