"""How every Python process under a driven run becomes a part of it.

The driver puts an `invitation` in the command's environment. Python runs `startup/sitecustomize.py`, which calls
`join` once `startup/dormant.py` says that the process is about to act. From then on `children` passes the invitation
on, with the call that each child belongs to, and `proxy_variables` points them at the proxy, which a joined Python does
not see. `unjoined` turns what a Python that could not join may have done into gaps.
A run inside a campaign's worker cannot be joined, so `guard` has its other processes refuse their tools.
In a campaign, `file_reads` notes which files each one reads.
"""
