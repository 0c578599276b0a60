"""Files that belong to the user.

`reading` gives a file's text however it was saved. `writing` makes a file or a folder appear whole or not at all.
The store's own files are not written here: `tracestore.log` has stricter rules for them. Both use `syncing`.
"""
