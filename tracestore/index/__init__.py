"""`index.duckdb`: a cache of headers, small columns and pointers into the log, and the SQL views over it.

Writing: `rows` defines the tables, `projection` turns a run into rows, `build` adds them to a file, and `refresh` puts
a new copy of the file in place.

Reading: a `Catalog` keeps a `Snapshot` that is up to date. A snapshot offers the `views`, whose payload columns come
from the log through `payloads`, refuses writes with `guard`, and answers with a `Result`. `stored` gives runs as the
lines that the log holds, and `kin` finds the runs that belong with others.

Recording never imports this package.
"""
