"""Archives as evidence: making one with claims about its runs, and checking one that a stranger made.

`archive` makes one from the runs that `contents` chooses, `preview` shows what it would give away, and `verification`
checks one. `claims` reads and compares claims, `clock` refuses those that depend on the date, and `rule_files` carries
their specs and suites. `settling` gives each its result as the archive is made. `answers` works one out in a child
process: `question` loads it, `results` defines its figures, and `first_release` says why a claim of 0.1 has other ones.
The file's own format is in `tracestore.archive`.
"""
