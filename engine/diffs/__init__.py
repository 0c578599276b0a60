"""Where two runs part, and how they differ after that. `compare.diff` is the way in.

Each run becomes `steps`. `concurrency` puts parallel steps in one order, `alignment` pairs the steps, and `edit_finder`
makes `edits` of the pairs that differ. `requests` compares what the models were sent, `files` what the runs changed on
disk, and `changes` the fields inside one edit. Runs of test bundles have no steps, and `cases` compares them.

What is no difference is taken out first, here and for replays. `volatile` hides what the user names. `varying_output`
hides what always varies in a command's output, with the help of `clocks` and `file_readers`, and `uncaptured` finds
that output in requests when no tool call holds it.
"""
