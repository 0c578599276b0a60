"""The four outputs of a replay. The same log always gives the same bytes."""

import json
from pathlib import Path
from typing import Any

from tracestore.arguments import StrPath
from tracestore.engine.bundles.fields.members import schema_id
from tracestore.engine.bundles.format.profiles import snapshot_times_ms
from tracestore.engine.bundles.results.measurement import Measurement
from tracestore.files.writing import new_folder, writing


def write_json(path: Path, value: Any) -> None:
    path.write_bytes(json.dumps(value, indent=2).encode() + b"\n")


def write_outputs(measured: Measurement, out: StrPath, interval_s: int | None = None) -> None:
    """Write a replay's outputs in a new or empty folder, at the replay's own interval unless another is given."""
    report = replay_report(measured, interval_s)
    with new_folder(Path(out)) as folder, writing(Path(out)):
        write_json(folder / "replay.json", report)
        write_json(folder / "coverage-branches.json", _branch_set(measured, None))
        (folder / "snapshots").mkdir()
        for point in report["snapshots"]:
            snapshot = _branch_set(measured, point["t_s"]) | {"t_s": point["t_s"], "cases": point["cases"]}
            write_json(folder / "snapshots" / f"{point['t_s']}.json", snapshot)
        rows = [f"{point['t_s']},{point['covered']}\n" for point in report["snapshots"]]
        (folder / "timeline.csv").write_bytes("".join(["t_s,covered\n", *rows]).encode())


def _branch_set(measured: Measurement, t_s: int | None) -> dict[str, Any]:
    covered = measured.covered(t_s)
    return {
        "schema": schema_id("branch-set"),
        "program": measured.program,
        "branch_key_format": "file:line:block_id:branch_id",
        "branch_total": measured.branch_total,
        "branch_covered": len(covered),
        "covered_branch_keys": covered,
    }


def replay_report(measured: Measurement, interval_s: int | None = None) -> dict[str, Any]:
    """What replay.json holds."""
    given, interval_s = measured.given, measured.interval_s if interval_s is None else interval_s
    snapshot_times_ms(measured.budget_s, interval_s, for_outputs=True)
    timeouts, (first, second) = measured.status_counts["timeout"], measured.passes
    report = {
        "schema": schema_id("replay"),
        "profile": measured.profile,
        **{name: given.tool[name] for name in ("program", "tool", "track", "repeat")},
        "bundle": {name: given.digests[name] for name in ("tool_json_sha256", "cases_jsonl_sha256")},
        "build": {name: given.digests[name] for name in ("program_json_sha256", "binary_sha256", "gcno_set_sha256")},
        "budget_s": measured.budget_s,
        "interval_s": interval_s,
        "branch_total": measured.branch_total,
        "branch_covered": measured.branch_covered,
        "cases": {"total": given.cases, "replayed": measured.replayed, "skipped_beyond_budget": given.skipped},
        "status_counts": dict(measured.status_counts),
        "snapshots": [point._asdict() for point in measured.timeline(interval_s)],
        "flake": _flake(measured),
        "runner": given.runner,
        "timeouts": {
            "clock": given.setting["clock"],
            "count": timeouts,
            "cpu_measured": timeouts,
            "under_load": measured.under_load.count,
            "under_load_case_ids": [case.case_id for case in measured.under_load.first],
        },
        "local_zone": given.zone,
        "stray_killed": measured.strays,
        "warnings": measured.warnings,
        "timing": {"replay_s": first.duration_s, "flake_s": second.duration_s},
    }
    if measured.setup_errors.count:
        case = measured.setup_errors.first[0]
        report["setup_error_example"] = f"{case.case_id}: {case.error}"
    return report


def _flake(measured: Measurement) -> dict[str, Any]:
    if (flaky := measured.flaky) is None:
        return {"checked": False}
    first, second = map(len, flaky)
    return {"checked": True, "branches_differing": first + second, "only_in_first": first, "only_in_second": second}
