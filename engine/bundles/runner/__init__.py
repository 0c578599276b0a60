"""Run the cases of a bundle in shards, and log what each did."""
