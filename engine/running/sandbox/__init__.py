"""Run a program again where it can do no harm.

`choice` says which sandbox a run gets, in the terms of `settings`. `mounts` lays out its files, and `bubblewrap`
knows what this machine can make of them.

`sandbox` is the supervisor's side of a running one, and `keeper` its first process. `connections`
sees where programs inside try to connect, and lets named hosts through.
"""
