"""Make one logged case smaller, while it still covers chosen branches or still gives its signatures."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from tracestore.arguments import StrPath
from tracestore.engine.bundles.format.models import Case
from tracestore.engine.bundles.format.writer import write_bundle
from tracestore.engine.bundles.programs.definition import Program
from tracestore.engine.bundles.results.inputs import logged_blobs, logged_cases
from tracestore.engine.bundles.results.measurement import Measurement
from tracestore.engine.bundles.results.signatures import Signatures
from tracestore.engine.bundles.runner.config import MEMORY_MB, PROCESSES, Isolation
from tracestore.engine.bundles.runner.config_builder import coverage_rig, sanitiser_rig, source_tree
from tracestore.engine.bundles.runner.passes import Progress
from tracestore.engine.bundles.runner.rules import Rules
from tracestore.engine.bundles.runner.shard import Outcome, Shard
from tracestore.engine.bundles.runner.shrink_passes import CaseSearch
from tracestore.engine.bundles.sanitisers.reports import Signature, Tree, findings
from tracestore.engine.support.folders import require_free
from tracestore.engine.support.text import did_you_mean
from tracestore.errors import InputError
from tracestore.store import Store

RUNS_MAX = 20_000


class ShrunkCase(NamedTuple):
    case: Case
    bytes_before: int
    bytes_after: int
    evaluations: int
    finished: bool
    """False if it stopped at `max_runs`, so the case may shrink further."""


def shrink_case(
    store: Store,
    run: str,
    case_id: str,
    out: StrPath,
    build: StrPath | None = None,
    *,
    branches: Sequence[str] = (),
    signature: str | None = None,
    compile_root: StrPath | None = None,
    max_runs: int = RUNS_MAX,
    work: StrPath | None = None,
    sandbox: bool = True,
    memory_mb: int = MEMORY_MB,
    processes: int = PROCESSES,
    progress: Progress | None = None,
) -> ShrunkCase:
    """Write it as a bundle of one case. With `branches`, `run` is a replay. Without, it is a sanitiser pass, and the
    case keeps those of its signatures whose `sanitizer:kind:frame` holds the text `signature`, or all of them.
    """
    if branches and signature is not None:
        raise InputError("keep either branches or a signature, since they take different builds")
    require_free(Path(out))
    logged = (Measurement if branches else Signatures).read(store, run)
    if not (cases := logged_cases(store, logged.run_id, {case_id})):
        raise InputError(f"the run {logged.run_id} ran no case {case_id!r}")
    program, setting = Program.model_validate(logged.given.program), logged.given.setting
    rules, isolation = Rules(setting["profile"], setting["clock"]), Isolation(sandbox, memory_mb, processes)
    with logged_blobs(store, logged.run_id, cases) as blob:
        blobs = {ref: blob(ref) for ref in cases[0].refs()}
    if branches:
        rig = coverage_rig(program, build, compile_root, rules, isolation, work)[0]
    else:
        rig = sanitiser_rig(program, build, rules, isolation, work)
    with contextlib.closing(Shard(rig)) as shard:

        def run_one(case: Case, blobs: dict[str, bytes]) -> Outcome:
            return shard.run([(case.id, rules.job(case, blobs))], 0)[0]

        first = run_one(cases[0], blobs)
        if rig.ruler:
            keeps = _keeping_branches(first, branches, rig.ruler.keys)
        else:
            keeps = _keeping_signatures(first, signature or "", Tree(**source_tree(rig, compile_root)))
        search = CaseSearch(cases[0], blobs, lambda *trial: keeps(run_one(*trial)), max_runs, progress)
        before, finished = search.size, search.run(is_fixed=logged.track == "fixed")
    note = f"The case {case_id}, shrunk."
    write_bundle(out, logged.given.tool | {"notes": note}, [search.case], search.blobs.__getitem__)
    return ShrunkCase(search.case, before, search.size, search.evaluations, finished)


def _keeping_branches(first: Outcome, branches: Sequence[str], keys: Sequence[str]) -> Callable[[Outcome], bool]:
    wanted = 0
    for branch in branches:
        if branch not in keys:
            raise InputError(f"this build has no branch {branch!r}{did_you_mean(branch, keys)}")
        if not (first.covered or 0) & (bit := 1 << keys.index(branch)):
            raise InputError(f"the case does not cover {branch}. `tracestore bundle first` names one that does")
        wanted |= bit
    return lambda outcome: (outcome.covered or 0) & wanted == wanted


def _keeping_signatures(first: Outcome, text: str, tree: Tree) -> Callable[[Outcome], bool]:
    def given_by(outcome: Outcome) -> set[Signature]:
        return {signature for signature, _ in findings(outcome.execution.stderr.decode(errors="replace"), tree)}

    if not (wanted := {signature for signature in given_by(first) if text in ":".join(signature)}):
        raise InputError(f"on this build the case gives no signature{f' with {text!r}' if text else ''}")
    return lambda outcome: wanted <= given_by(outcome)
