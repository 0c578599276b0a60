"""What validation finds."""

import msgspec

BREACHES_KEPT_MAX = 1000


class Breach(msgspec.Struct, frozen=True):
    file: str
    """Relative to the bundle."""
    line: int | None
    case_id: str | None
    cause: str
    fix: str

    def __str__(self) -> str:
        place = [self.file, self.line and f"line {self.line}", self.case_id and f"case {self.case_id}"]
        return f"{', '.join(part for part in place if part)}: {self.cause}. {self.fix}."


class BundleReport(msgspec.Struct, kw_only=True):
    ok: bool = True
    errors: list[Breach] = msgspec.field(default_factory=list)
    warnings: list[Breach] = msgspec.field(default_factory=list)
    more_errors: int = 0
    """Those past the first thousand, which are counted but not kept."""
    more_warnings: int = 0
    cases: int = 0
    beyond_budget: int = 0
    program: str | None = None
    track: str | None = None
    tool_json_sha256: str | None = None
    """Of the bytes that were validated. None where the file could not be read."""
    cases_jsonl_sha256: str | None = None

    def add_error(self, breach: Breach) -> None:
        self.ok = False
        if len(self.errors) < BREACHES_KEPT_MAX:
            self.errors.append(breach)
        else:
            self.more_errors += 1

    def add_warning(self, breach: Breach) -> None:
        if len(self.warnings) < BREACHES_KEPT_MAX:
            self.warnings.append(breach)
        else:
            self.more_warnings += 1
