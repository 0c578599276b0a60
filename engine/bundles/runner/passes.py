"""What a coverage replay and a sanitiser pass share: a valid bundle, and passes over its cases into the log."""

import contextlib
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Generic

from tracestore.arguments import StrPath
from tracestore.engine.bundles.format.disk_set import DiskSet
from tracestore.engine.bundles.format.reader import Bundle
from tracestore.engine.bundles.format.validation import validate_bundle
from tracestore.engine.bundles.programs.definition import find_definition
from tracestore.engine.bundles.results.logged import SPECIFICATION
from tracestore.engine.bundles.runner.config import BundleOptions, OnProgress, ShardConfig
from tracestore.engine.bundles.runner.run_log import L, RunLog, open_run_log
from tracestore.engine.bundles.runner.shard import CaseResult, UnsoundReplay
from tracestore.engine.bundles.runner.shards import LoadedCase, Shards, open_shards, run_all
from tracestore.engine.bundles.sanitisers import crash_of, is_worth_logging
from tracestore.errors import InputError
from tracestore.events import BundleGiven, CaseRan, Event, RunStarted
from tracestore.events.branch_sets import RecentSets
from tracestore.store import Store
from tracestore.traces.stream import BUNDLE
from tracestore.values import encode, printable
from tracestore.version import __version__

_BREACHES_SHOWN_MAX = 10
_WARNINGS_KEPT_MAX = 20


class ValidBundle:
    """A bundle that has passed validation, with its program's definition. A later change to it spoils the run."""

    def __init__(self, folder: StrPath, options: BundleOptions) -> None:
        report = validate_bundle(folder, program=options.program, build=options.build, strict=options.strict)
        if not report.ok:
            shown = [f"\n  {breach}" for breach in report.errors[:_BREACHES_SHOWN_MAX]]
            more = report.error_count - len(shown)
            rest = f"\n`tracestore bundle validate` lists {more:,} more." if more else ""
            raise InputError(f"the bundle is not valid:{''.join(shown)}{rest}", str(folder))
        self.bundle, self.report = Bundle(folder), report
        self.definition = find_definition(self.bundle.tool.program.id, options.program, options.build)
        self.digests = {
            "tool_json_sha256": str(report.tool_json_sha256),
            "cases_jsonl_sha256": str(report.cases_jsonl_sha256),
        }
        self.due = report.cases - (0 if options.rules.is_canonical else report.beyond_budget)
        """How many cases are to run. They are the first, since times never fall."""

    def warnings(self) -> list[str]:
        kept = list(map(str, self.report.warnings[:_WARNINGS_KEPT_MAX]))
        if more := self.report.warning_count - len(kept):
            kept.append(f"the bundle has {more:,} more warnings")
        return kept

    def loaded(self, done: bytearray) -> Iterator[LoadedCase]:
        """The cases that are due and not `done`, with their inputs."""
        try:
            for ordinal, case in enumerate(islice(self.bundle.cases(), self.due)):
                if not done[ordinal]:
                    yield LoadedCase(ordinal, case, {ref: self.bundle.blob(ref) for ref in case.refs()})
        except InputError as error:
            raise UnsoundReplay(f"the bundle changed during the replay: {error}") from None

    def require_unchanged(self) -> None:
        if self.bundle.digests() != self.digests:
            raise UnsoundReplay("tool.json or cases.jsonl changed during the replay", str(self.bundle.folder))


class Passes(Generic[L]):
    """An open run with its shards. `log.logged` is the result so far."""

    def __init__(
        self, valid: ValidBundle, config: ShardConfig, shards: Shards, log: RunLog[L], progress: OnProgress | None
    ) -> None:
        self.log = log
        self._valid, self._config, self._shards = valid, config, shards
        self._progress = progress or (lambda label, done, total: None)
        self._sets = RecentSets()

    def run(self, label: str, *, rerun: bool = False, inputs: bool = False) -> None:
        """Run the cases that the log lacks. A case's inputs are logged with `inputs`, and if it gets a report."""
        logged, due = self.log.logged, self._valid.due
        this_pass = logged.passes[rerun]
        self._progress(label, this_pass.count, due)
        with DiskSet() as stored:
            for batch in run_all(self._shards, self._config, self._valid.loaded(this_pass.done)):
                for loaded, result in batch:
                    self._log(loaded, result, rerun, inputs, stored)
                self.log.flush()
                self._progress(label, this_pass.count, due)
        self._valid.require_unchanged()
        if this_pass.count != due:
            raise UnsoundReplay("cases.jsonl changed during the replay", str(self._valid.bundle.folder))
        if due and logged.setup_errors.count == due:
            raise UnsoundReplay(f"no case could be started: {logged.setup_errors.first[0].error}")

    def _log(self, loaded: LoadedCase, result: CaseResult, rerun: bool, inputs: bool, stored: DiskSet) -> None:
        (ordinal, case, blobs), (ran, covered, negative, stack) = loaded, result
        base = flips = members = None
        if covered:
            new_set, base, flips = self._sets.pack(covered)
            if new_set:
                self.log.write(new_set)
        stderr = printed if is_worth_logging(printed := result.stderr) else None
        if inputs or stderr or (self.log.logged.is_private and crash_of(ran)):
            members = encode({name: value for name, value in case.to_json().items() if name not in ("id", "t_ms")})
            for ref, content in blobs.items():
                if stored.add(ref):
                    self.log.write_blob(ref, content)
        self.log.write(
            CaseRan(
                ordinal=ordinal,
                case_id=case.id,
                t_ms=case.t_ms,
                status=ran.status,
                rerun=rerun,
                exit_status=ran.exit_status,
                duration_ms=ran.duration_ms,
                cpu_ms=ran.cpu_ms,
                under_load=ran.status == "timeout" and (ran.cpu_ms or 0) < self._config.rules.timeout_ms(case) / 2,
                strays=ran.strays,
                capped=ran.capped,
                error=ran.error and printable(ran.error),
                covered=None if covered is None else covered.bit_count(),
                base=base,
                flips=flips,
                negative=negative,
                stderr=stderr,
                stack=stack,
                input=members,
            )
        )


@contextlib.contextmanager
def open_passes(
    store: Store,
    kind: type[L],
    valid: ValidBundle,
    config: ShardConfig,
    options: BundleOptions,
    *events: Event,
    setting: dict[str, Any] | None = None,
    warnings: Sequence[str] = (),
    **facts: Any,
) -> Iterator[Passes[L]]:
    """Start the shards, and begin or resume the run whose result is a `kind`. The run ends with the block.

    `setting`, `warnings` and `facts` go into the run's `BundleGiven`, and `events` follow that.
    """
    shards, shard_mode = open_shards(config, valid.due, options)
    with contextlib.closing(shards):
        runner = {"name": "tracestore", "version": __version__, "format": SPECIFICATION, "workers": shards.width}
        given = BundleGiven(
            tool=encode(valid.bundle.tool_json),
            program=encode(valid.definition.program.to_json()),
            cases=valid.report.cases,
            skipped=valid.report.cases - valid.due,
            digests={**valid.digests, "program_json_sha256": valid.definition.sha256, **config.digests},
            setting={**config.rules._asdict(), **config.isolation._asdict(), **(setting or {})},
            runner={**runner, "shard_mode": shard_mode, **(config.reader.versions if config.reader else {})},
            warnings=list(map(printable, [*valid.warnings(), *warnings])),
            **facts,
        )
        start = _start(valid.bundle, options, private=kind.is_private)
        with open_run_log(store, kind, start, given, *events, resume=options.resume) as log:
            yield Passes(valid, config, shards, log, options.progress)


def _start(bundle: Bundle, options: BundleOptions, *, private: bool) -> RunStarted:
    tool = bundle.tool
    return RunStarted(
        origin=BUNDLE,
        agent=printable(tool.tool.name),
        campaign=options.campaign and printable(options.campaign),
        scenario_id=tool.program.id,
        trial=tool.repeat,
        tags={"track": tool.track, "profile": options.rules.profile, "pass": "sanitiser" if private else "coverage"},
        source=printable(bundle.folder.resolve().name),
        private=private,
        unrecorded=["tool_call", "model_call"],
    )
