"""Branch coverage from the files that gcc writes, keyed as lcov keys it.

`reader.open_reader` gives the `CoverageReader` of a build. For gcc 11 and 12 that is `direct`: it parses the compiler's
`notes` once, and finds which arcs are the branches of which `lines`. For each case it reads the `counters`, and solves
the `flow` for every arc's count. Any other compiler goes through `lcov`. Both take files' names and exclusions from
`sources`.
"""
