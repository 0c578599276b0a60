"""The limits that the format sets. Sizes are of decoded bytes."""

from tracestore.limits import MIB

CASES_MAX = 1_000_000
LINE_BYTES_MAX = 8 * MIB
NUMBER_CHARS_MAX = 40

ENTRIES_MAX = 64
PATH_BYTES_MAX = 1024
COMPONENTS_MAX = 64
COMPONENT_BYTES_MAX = 255

BLOB_BYTES_MAX = 32 * MIB
CASE_BYTES_MAX = 64 * MIB

ARGUMENTS_MAX = 256
ARGV_BYTES_MAX = 131_072
VARIABLES_MAX = 64
# One argument, or one NAME=value. With its NUL, it is the most that Linux passes to a program.
STRING_BYTES_MAX = 131_071
EXEC_BYTES_MAX = MIB

TIMEOUT_MS_MAX = 30_000
BUDGET_S_MAX = 604_800
BUDGET_S_STANDARD = 21_600
