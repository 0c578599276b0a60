"""The rules that a run is checked against, and whether it passed. Nothing here runs an agent.

There are four kinds of rule, and each may use those before it:

- `invariants/`: functions of a trace. `check` applies them, and a gap in the record is never a pass.
- `coverage/`: bins that a set of runs should hit.
- `protocols/`: invariants about the order of events, written as patterns or as CSP.
- `expectations/`: what a scored scenario expects of its runs.

`spec` loads a user's file of rules, and `outcomes` decides whether each run passed. Whatever points at an event is a
`findings.Finding`. `known_tools` has the tools that a run called or was offered, by which misspelt names are found.
"""
