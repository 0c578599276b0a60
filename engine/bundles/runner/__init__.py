"""Run a bundle's cases, and log what each did.

`replay`, `sanitiser_pass` and `shrink` gather what the user asked into `config.BundleOptions`, and `builds` makes a
`ShardConfig` of that. `passes` shares the cases out among `shards`, and writes their results to the `run_log`. Each
`shard` keeps one `executor` alive inside the sandbox that `isolation` lays out, and reads the counter files that it
hands back.
"""
