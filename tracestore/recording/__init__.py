"""Recording: runs, tools, and the one boundary that every outside call passes.

A `run` writes its events through a `journal`, and `scope` knows which run the running code belongs to. A call, such as
one of a `tool`, crosses the `boundary`, which logs it and passes it through the run's `sources`. `tool_calls`,
`model_calls` and `readings` are the three kinds of crossing, and `pauses` is for a call that stops to ask.
`surroundings` is a driver's hold on all else that a run does,
and `hooks` is what recording needs from the layers above.
"""
