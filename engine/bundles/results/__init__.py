"""What can be said of a replayed bundle, from the log alone.

`logged.LoggedCases` takes a run's events one at a time, since a million cases do not fit a `Trace`. Its two kinds are a
`measurement` of coverage and a sanitiser pass's `signatures`. A measurement gives the `outputs`, a `tracefile` and a
`minimal_bundle`, and several are sorted into `groups` for a `comparison`.
"""
