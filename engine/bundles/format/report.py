"""What validation finds."""

import msgspec

BREACHES_KEPT_MAX = 1000


class FormatBreach(msgspec.Struct, frozen=True):
    """A broken rule of the format, with its place and its fix."""

    file: str
    """Its path, relative to the bundle."""
    line: int | None
    case_id: str | None
    cause: str
    fix: str

    def __str__(self) -> str:
        place = [self.file, self.line and f"line {self.line}", self.case_id and f"case {self.case_id}"]
        return f"{', '.join(part for part in place if part)}: {self.cause}. {self.fix}."


class BundleReport(msgspec.Struct, kw_only=True):
    """The errors and warnings of a bundle, and what it holds."""

    ok: bool = True
    errors: list[FormatBreach] = msgspec.field(default_factory=list)
    warnings: list[FormatBreach] = msgspec.field(default_factory=list)
    more_errors: int = 0
    """How many there are past the first thousand, which are counted but not kept."""
    more_warnings: int = 0
    cases: int = 0
    beyond_budget: int = 0
    program: str | None = None
    track: str | None = None
    tool_json_sha256: str | None = None
    """The digest of the bytes that were validated, or None where the file could not be read."""
    cases_jsonl_sha256: str | None = None

    @property
    def error_count(self) -> int:
        return len(self.errors) + self.more_errors

    @property
    def warning_count(self) -> int:
        return len(self.warnings) + self.more_warnings

    def add_error(self, breach: FormatBreach) -> None:
        self.ok = False
        if len(self.errors) < BREACHES_KEPT_MAX:
            self.errors.append(breach)
        else:
            self.more_errors += 1

    def add_warning(self, breach: FormatBreach) -> None:
        if len(self.warnings) < BREACHES_KEPT_MAX:
            self.warnings.append(breach)
        else:
            self.more_warnings += 1
