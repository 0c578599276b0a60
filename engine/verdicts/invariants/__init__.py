"""Invariants: functions that say how a trace breaks a rule, or return None.

`check` applies them. It hands each a `strict_trace`, which raises `Unknown` for what the source did not record,
through an `inquiry`, which notes whether the invariant read something that a gap hides. `builtin` has those that come
with tracestore, of which `necessity` and `levels` are one. `failure_key` tells when two violations are the same
failure.
"""
