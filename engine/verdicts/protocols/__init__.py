"""Protocols: rules about the order of events, checked on stored runs and on other processes.

A `protocol.Protocol` is an invariant. It holds a process, and a `projection` that turns a run into events.
`naming` finds its misspelt names.

- `processes/` has transition systems, and the CSP terms that unfold into them.
- `checks/` compares processes, and knows nothing of runs.
- `formats/` reads and writes processes as text, and `loader` finds the one that a user names.
- `comparison`, `exploration` and `learner` are `refine` and `equiv`, `explore` and `draw`, and `learn`. `operands`
  resolves their arguments, and `runs` and `sides` make a process of stored runs.
"""
