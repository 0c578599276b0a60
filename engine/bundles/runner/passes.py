"""What a coverage replay and a sanitiser pass share: a valid bundle, and passes over its cases into the log."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from tracestore.arguments import StrPath
from tracestore.engine.bundles.format.reader import Bundle
from tracestore.engine.bundles.format.seen import Seen
from tracestore.engine.bundles.format.validation import validate_bundle
from tracestore.engine.bundles.programs.definition import find_definition
from tracestore.engine.bundles.results.logged import SPECIFICATION
from tracestore.engine.bundles.runner.config import Rig
from tracestore.engine.bundles.runner.rules import Rules
from tracestore.engine.bundles.runner.run_log import Logbook
from tracestore.engine.bundles.runner.shard import Outcome, Unsound
from tracestore.engine.bundles.runner.shards import Loaded, Shards, run_all
from tracestore.engine.bundles.sanitisers.reports import is_telling
from tracestore.errors import InputError
from tracestore.events import BundleGiven, CaseRan, RunStarted
from tracestore.events.branch_sets import RecentSets
from tracestore.traces.stream import BUNDLE
from tracestore.values import encode, printable
from tracestore.version import __version__

Progress = Callable[[str, int, int], None]
"""Is told what is being done, and how many of how many are."""

_BREACHES_SHOWN_MAX = 10
_WARNINGS_KEPT_MAX = 20


class ValidBundle:
    def __init__(
        self, folder: StrPath, program: StrPath | None, build: StrPath | None, rules: Rules, strict: bool
    ) -> None:
        report = validate_bundle(folder, program=program, build=build, strict=strict)
        if not report.ok:
            shown = [f"\n  {breach}" for breach in report.errors[:_BREACHES_SHOWN_MAX]]
            more = len(report.errors) + report.more_errors - len(shown)
            rest = f"\n`tracestore bundle validate` lists {more:,} more." if more else ""
            raise InputError(f"the bundle is not valid:{''.join(shown)}{rest}", str(folder))
        self.bundle, self._report, self._rules = Bundle(folder), report, rules
        self.definition = find_definition(self.bundle.tool.program.id, program, build)
        self.digests = {
            "tool_json_sha256": str(report.tool_json_sha256),
            "cases_jsonl_sha256": str(report.cases_jsonl_sha256),
        }
        self.due = report.cases - (0 if rules.is_canonical else report.beyond_budget)
        """How many cases are to run. They are the first, since times never fall."""

    def start(self, campaign: str | None, *, private: bool = False) -> RunStarted:
        tool = self.bundle.tool
        return RunStarted(
            origin=BUNDLE,
            agent=printable(tool.tool.name),
            campaign=campaign and printable(campaign),
            scenario_id=tool.program.id,
            trial=tool.repeat,
            tags={"track": tool.track, "profile": self._rules.profile, "pass": "sanitiser" if private else "coverage"},
            source=printable(self.bundle.folder.resolve().name),
            private=private,
            unrecorded=["tool_call", "model_call"],
        )

    def given(
        self, rig: Rig, shards: Shards, digests: dict[str, str], setting: dict[str, Any], warnings: list[str]
    ) -> BundleGiven:
        report = self._report
        found = list(map(str, report.warnings[:_WARNINGS_KEPT_MAX]))
        if more := len(report.warnings) + report.more_warnings - len(found):
            found.append(f"the bundle has {more:,} more warnings")
        runner = {"name": "tracestore", "version": __version__, "format": SPECIFICATION, "workers": shards.width}
        return BundleGiven(
            tool=encode(self.bundle.tool_json),
            program=encode(self.definition.program.to_json()),
            cases=report.cases,
            skipped=report.cases - self.due,
            digests={**self.digests, "program_json_sha256": self.definition.sha256, **digests},
            setting={**rig.rules._asdict(), **rig.isolation._asdict(), **setting},
            runner={**runner, "shard_mode": shards.mode, **(rig.ruler.versions if rig.ruler else {})},
            warnings=list(map(printable, found + warnings)),
        )

    def loaded(self, done: bytearray) -> Iterator[Loaded]:
        try:
            for ordinal, case in enumerate(islice(self.bundle.cases(), self.due)):
                if not done[ordinal]:
                    yield Loaded(ordinal, case, {ref: self.bundle.blob(ref) for ref in case.refs()})
        except InputError as error:
            raise Unsound(f"the bundle changed during the replay: {error}") from None

    def require_unchanged(self) -> None:
        if self.bundle.digests() != self.digests:
            raise Unsound("tool.json or cases.jsonl changed during the replay", str(self.bundle.folder))


class Passes:
    def __init__(
        self, valid: ValidBundle, rig: Rig, shards: Shards, logbook: Logbook[Any], progress: Progress | None
    ) -> None:
        self._valid, self._rig, self._shards, self._logbook = valid, rig, shards, logbook
        self._progress = progress or (lambda label, done, total: None)
        self._sets = RecentSets()

    def run(self, label: str, *, rerun: bool = False, inputs: bool = False) -> None:
        """Run the cases that the log lacks. A case's inputs are logged with `inputs`, and if it gets a report."""
        logged, due = self._logbook.logged, self._valid.due
        this_pass = logged.passes[rerun]
        self._progress(label, this_pass.count, due)
        with Seen() as stored:
            for batch in run_all(self._shards, self._rig.rules, self._valid.loaded(this_pass.done)):
                for loaded, outcome in batch:
                    self._log(loaded, outcome, rerun, inputs, stored)
                self._logbook.flush()
                self._progress(label, this_pass.count, due)
        self._valid.require_unchanged()
        if this_pass.count != due:
            raise Unsound("cases.jsonl changed during the replay", str(self._valid.bundle.folder))
        if due and logged.setup_errors.count == due:
            raise Unsound(f"no case could be started: {logged.setup_errors.first[0].error}")

    def _log(self, loaded: Loaded, outcome: Outcome, rerun: bool, inputs: bool, stored: Seen) -> None:
        (ordinal, case, blobs), (ran, covered, negative) = loaded, outcome
        base = flips = members = None
        if covered:
            new_set, base, flips = self._sets.pack(covered)
            if new_set:
                self._logbook.write(new_set)
        stderr = text if is_telling(text := ran.stderr.decode(errors="replace")) else None
        if inputs or stderr:
            members = encode({name: value for name, value in case.to_json().items() if name not in ("id", "t_ms")})
            for ref, content in blobs.items():
                if stored.add(ref):
                    self._logbook.write_blob(ref, content)
        self._logbook.write(
            CaseRan(
                ordinal=ordinal,
                case_id=case.id,
                t_ms=case.t_ms,
                status=ran.status,
                rerun=rerun,
                exit_status=ran.exit_status,
                duration_ms=ran.duration_ms,
                cpu_ms=ran.cpu_ms,
                under_load=ran.status == "timeout" and (ran.cpu_ms or 0) < self._rig.rules.timeout_ms(case) / 2,
                strays=ran.strays,
                capped=ran.capped,
                error=ran.error and printable(ran.error),
                covered=None if covered is None else covered.bit_count(),
                base=base,
                flips=flips,
                negative=negative,
                stderr=stderr,
                input=members,
            )
        )
