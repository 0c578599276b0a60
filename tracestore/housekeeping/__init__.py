"""What is done to a store as a whole. A `Store` reaches it all through `housekeeper`.

`merge` copies in what another store has, and `recovery` does so from a damaged one. `rewrite` is the only code that
replaces segments: it compacts them, and erases what `prune` has given a tombstone. `text_search` finds the runs that
hold a text, and `redaction` redacts a stored run on its way out.
"""
