"""Runs and query results, written for other tools.

`export` chooses the runs and writes the file, in a format from `formats`. `atif`, `chat` and `otlp` each write runs in
one foreign format, and count in `losses` what it cannot hold. `tables` writes a query's rows, with the JSON and CSV of
`rows`, which the commands print too.
"""
