"""How every Python process under a driven run becomes a part of it.

The driver puts an `invitation` in the command's environment. Python runs `startup/sitecustomize.py`, which calls
`join`. From then on `children` passes the invitation on, with the call that each child belongs to. `proxy_variables`
keeps the proxy out of a joined Python's sight, and `unjoined` turns each Python that could not join into a gap.
A run inside a campaign's worker cannot be joined, so `guard` has its other processes refuse their tools, and
`programs` says which of them could act all the same.
In a campaign, `file_reads` notes which files each one reads.
"""
