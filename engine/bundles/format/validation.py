"""Hold a bundle to every rule of the format, and report all that it breaks. Memory does not grow with its size."""

import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Iterator, Set
from pathlib import Path
from typing import Any, Self

import msgspec

from tracestore.arguments import StrPath
from tracestore.dialects.neutral import dig
from tracestore.engine.bundles.fields import limits
from tracestore.engine.bundles.fields.flaws import Flaw, Refused, shown
from tracestore.engine.bundles.fields.members import REF_PREFIX
from tracestore.engine.bundles.fields.strict_json import UNREADABLE
from tracestore.engine.bundles.format.disk_set import DiskSet
from tracestore.engine.bundles.format.files import open_blobs, open_file, read_blob
from tracestore.engine.bundles.format.models import BLOBS_FOLDER, CASES_FILE, TOOL_FILE, Case, check_case
from tracestore.engine.bundles.format.reader import bundle_folder, case_lines, parse_tool, tool_bytes
from tracestore.engine.bundles.format.rules import fixed_track_flaws, size_flaws
from tracestore.engine.bundles.programs.definition import FixedTrack, Program, UnknownProgram, find_definition
from tracestore.values import printable

BREACHES_KEPT_MAX = 1000

_DIGEST = re.compile("[0-9a-f]{64}")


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


def validate_bundle(
    folder: StrPath, *, program: StrPath | None = None, build: StrPath | None = None, strict: bool = False
) -> BundleReport:
    """Report every rule of the format that a bundle breaks. With `strict`, a case past the budget is an error.

    `program` and `build` say where the program's definition is. It raises only when `folder` is not one, or when the
    definition that was named cannot be read.
    """
    check = _Validation(bundle_folder(folder), strict)
    with check.reading(TOOL_FILE):
        check.tool_file(program, build)
    with _BlobCheck(check.folder) as blobs:
        if blobs.folder_flaw:
            check.error(BLOBS_FOLDER, blobs.folder_flaw)
        with check.reading(CASES_FILE):
            check.cases_file(blobs)
        with check.reading(BLOBS_FOLDER):
            if check.every_ref_read:  # Otherwise a case that could not be read may be what refers to them.
                for name, flaw in blobs.strays():
                    check.warn(f"{BLOBS_FOLDER}/{name}", flaw)
    with check.reading("."), os.scandir(check.folder) as entries:
        for entry in entries:
            if entry.name not in (TOOL_FILE, CASES_FILE, BLOBS_FOLDER):
                check.warn(entry.name, Flaw("it is no part of a bundle", "Move it elsewhere"))
    return check.report


class _BlobCheck(contextlib.ExitStack):
    """Checks a bundle's blobs, each once however many cases use it."""

    def __init__(self, bundle: Path) -> None:
        super().__init__()
        self._bundle = bundle
        self._folder: int | None = None
        self._sound = 0
        self.folder_flaw: Flaw | None = None
        self.size = functools.lru_cache(256)(self._size)

    def __enter__(self) -> Self:
        self._referenced, self._unsound = self.enter_context(DiskSet()), self.enter_context(DiskSet())
        if os.path.lexists(self._bundle / BLOBS_FOLDER):  # Git and some archives drop an empty folder.
            try:
                self._folder = self.enter_context(open_blobs(self._bundle))
            except Refused as refused:
                self.folder_flaw = refused.flaw
        return self

    def _size(self, digest: str) -> int | Flaw:
        if self._folder is None:
            return 0 if self.folder_flaw else Flaw("it is missing", "Add it")
        new = self._referenced.add(digest)
        if not new and digest not in self._unsound:
            with contextlib.suppress(OSError):
                return os.lstat(digest, dir_fd=self._folder).st_size
        try:
            size = len(read_blob(self._folder, digest))
        except Refused as refused:
            self._unsound.add(digest)
            return refused.flaw
        self._sound += new
        return size

    def strays(self) -> Iterator[tuple[str, Flaw]]:
        """The names in the folder that no case has asked for."""
        if self._folder is None or sum(1 for _ in self._names()) == self._sound:
            return
        for name in self._names():
            if not _DIGEST.fullmatch(name):
                yield name, Flaw("its name is not a digest", "Name it by its SHA-256 in lowercase hex, or remove it")
            elif name not in self._referenced:
                yield name, Flaw("no case refers to it", "Remove it")

    def _names(self) -> Iterator[str]:
        with os.scandir(self._folder) as entries:
            yield from (entry.name for entry in entries)


def _member(value: Any, kind: type, *names: str) -> Any:
    """A member of a tool.json that may be wrong elsewhere, so that the cases can still be held to it."""
    return member if type(member := dig(value, *names)) is kind else None


class _Validation:
    def __init__(self, folder: Path, strict: bool) -> None:
        self.folder, self.report, self.every_ref_read = folder, BundleReport(), False
        self._strict = strict
        self._budget_ms: int | None = None
        self._fixed: FixedTrack | None = None
        self._unread_surfaces: list[str] = []
        self._latest_ms = 0
        self._first_late: tuple[int, str | None] | None = None
        self._line: int | None = None
        self._case_id: str | None = None

    def error(self, file: str, flaw: Flaw) -> None:
        line = self._line if file == CASES_FILE else None
        self.report.add_error(FormatBreach(file, line, self._case_id, *flaw))

    def warn(self, file: str, flaw: Flaw) -> None:
        self.report.add_warning(FormatBreach(printable(file), self._line, self._case_id, *flaw))

    @contextlib.contextmanager
    def reading(self, file: str) -> Iterator[None]:
        try:
            yield
        except Refused as refused:
            self.error(file, refused.flaw)
        except OSError as error:
            self.error(file, Flaw(f"it cannot be read ({error.strerror})", "Make it readable"))
        self._line = self._case_id = None

    def tool_file(self, file: StrPath | None, build: StrPath | None) -> None:
        data = tool_bytes(self.folder)
        self.report.tool_json_sha256 = hashlib.sha256(data).hexdigest()
        members, _, flaws = parse_tool(data)
        for flaw in flaws:
            self.error(TOOL_FILE, flaw)
        if (track := _member(members, str, "track")) in ("fixed", "open"):
            self.report.track = track
        if 0 < (budget_s := _member(members, int, "budget", "wall_s") or 0) <= limits.BUDGET_S_MAX:
            self._budget_ms = 1000 * budget_s
            if budget_s != limits.BUDGET_S_STANDARD:
                cause = f"the budget is {budget_s:,} s, not the standard {limits.BUDGET_S_STANDARD:,} s"
                self.warn(TOOL_FILE, Flaw(cause, "Compare it only with campaigns of the same budget"))
        if (program_id := _member(members, str, "program", "id")) is not None:
            self.report.program = printable(program_id)
            try:
                program = find_definition(program_id, file, build).program
            except UnknownProgram as unknown:
                raise Refused(*unknown.flaw) from None
            self._program(program, _member(members, str, "program", "source_sha256"))

    def _program(self, program: Program, pin: str | None) -> None:
        if program.id != self.report.program:
            cause = f"`program.id` is {shown(self.report.program)}, but the definition is of {shown(program.id)}"
            raise Refused(cause, "Give the right definition with --program")
        if pin not in (None, program.source.sha256):
            cause = f"`program.source_sha256` is not that of {program.name} {program.version}"
            self.error(TOOL_FILE, Flaw(cause, f"If the cases were made for that, write {program.source.sha256}"))
        if self.report.track == "fixed":
            self._fixed = program.fixed_track
            if self._fixed is None:
                self.error(TOOL_FILE, Flaw(f"{program.id} has no fixed track", 'Set `track` to "open"'))
        else:
            self._unread_surfaces = [name for name in ("argv", "files", "stdin", "env") if name not in program.inputs]

    def cases_file(self, blobs: _BlobCheck) -> None:
        digest, report, every_ref_read = hashlib.sha256(), self.report, True
        has_crlf = False

        def see(line: bytes) -> None:
            nonlocal has_crlf
            digest.update(line)
            has_crlf |= line.endswith(b"\r\n")

        with open_file(self.folder / CASES_FILE) as file, DiskSet() as ids:
            for self._line, members, flaws in case_lines(file, see):
                self._case_id = None
                if members is UNREADABLE:
                    every_ref_read = False
                else:
                    case, unsound, more = check_case(members)
                    self._case_id = None if "id" in unsound else case.id
                    every_ref_read &= unsound.isdisjoint(("stdin", "files"))
                    flaws += more
                    flaws += self._in_bundle(case, unsound, ids)
                    flaws += size_flaws(case, self._blob_bytes(case, blobs))
                for flaw in flaws:
                    self.error(CASES_FILE, flaw)
        report.cases_jsonl_sha256, self.every_ref_read = digest.hexdigest(), every_ref_read
        if has_crlf:  # To JSON the CR is white space, so such a line does end in LF.
            self._line = self._case_id = None
            self.warn(CASES_FILE, Flaw("it has CRLF line endings", "Write LF alone, as other runners may insist"))
        if self._first_late and not self._strict:
            self._line, self._case_id = self._first_late
            which = "it is" if report.beyond_budget == 1 else f"it and {report.beyond_budget - 1:,} more are"
            fix = "Check `t_ms` and the budget: a standard replay skips such cases"
            self.warn(CASES_FILE, Flaw(f"{which} past the budget", fix))

    def _in_bundle(self, case: Case, unsound: Set[str], ids: DiskSet) -> Iterator[Flaw]:
        self.report.cases += 1
        if self.report.cases == limits.CASES_MAX + 1:
            yield Flaw(f"there are over {limits.CASES_MAX:,} cases", "Keep only those that add something")
        if "id" not in unsound and not ids.add(case.id):
            yield Flaw("an earlier case has the same id", "Give each its own")
        if "t_ms" not in unsound:
            yield from self._time(case.t_ms)
        if self._fixed:
            yield from fixed_track_flaws(case, self._fixed, unsound)
        for surface in [name for name in self._unread_surfaces if getattr(case, name)]:
            self._unread_surfaces.remove(surface)
            cause = f"it is the first to use `{surface}`, which is not among the program's `inputs`"
            self.warn(CASES_FILE, Flaw(cause, "Check that the program reads it"))

    def _time(self, t_ms: int) -> Iterator[Flaw]:
        if t_ms < self._latest_ms:
            yield Flaw(f"`t_ms` falls from {self._latest_ms:,} to {t_ms:,}", "Sort the lines by `t_ms`")
        self._latest_ms = t_ms
        if self._budget_ms is not None and t_ms > self._budget_ms:
            self.report.beyond_budget += 1
            self._first_late = self._first_late or (self._line or 0, self._case_id)
            if self._strict:
                yield Flaw(f"`t_ms` is {t_ms:,}, past the budget of {self._budget_ms:,} ms", "Remove the case")

    def _blob_bytes(self, case: Case, blobs: _BlobCheck) -> int:
        total = 0
        for ref in case.refs():
            size = blobs.size(digest := ref.removeprefix(REF_PREFIX))
            if isinstance(size, int):
                total += size
            else:
                self.error(f"{BLOBS_FOLDER}/{digest}", size)
        return total
