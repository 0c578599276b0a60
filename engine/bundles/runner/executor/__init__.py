"""What runs inside the sandbox. It sees none of tracestore, so it imports only itself and the standard library.

`main` reads `messages` from its shard. For each case it lays out a `folder`, starts the `case` with its `feeds`, ends
its `process_tree`, and takes its `counter_files`. Every case pays for all that is done here.
"""
