"""Files that belong to the user.

`reading` gives a file's text however it was saved, and `parsing` refuses what would cost too much to parse.
`writing` makes a file or a folder appear whole or not at all, from a draft in a `scratch` folder.
The store's own files are not written here: `tracestore.log` has stricter rules for them. Both use `syncing` and
`locks`, and the store uses `access`.
"""
