"""Options and steps that several commands share.

`common` has the store, the spec and the output format. `selection` has RUN... and the filters, for every command that
takes runs. The other modules each serve one family of commands.
"""
