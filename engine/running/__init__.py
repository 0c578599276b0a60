"""Run an agent: to record it, govern it, give it a scenario, replay it or fork it.

Start at `modes`, which lists the sources that each of those passes a call through. The sources are in `oversight/`
(policies), `sources/` (a scenario's world) and `replay/` (a recording, under a `plan`).

A function in `drivers/` makes a `top_run` in a `session`, the private folder where the run's processes meet. For a
command, `subprocess/` supervises the program, `workspace/` watches its files, `sandbox/` walls it in, and `proxies/`
catch the calls of programs in other languages. Each Python comes in by `joining/`, opens its run with `session_runs`,
writes through `session_log`, and reaches the supervisor through `surroundings`, over a `channel`.

Every recorded process imports this package, so it holds no code.
"""
