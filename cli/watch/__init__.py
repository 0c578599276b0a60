"""The live view of `watch`.

`views` says which updates are shown, `updates` words each one, and `screen` prints them above a prompt. In the
interactive view, `review` offers held calls and `keys` reads the answers.
"""
