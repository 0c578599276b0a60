"""What a replay profile and a clock make of a case."""

import math
import resource
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from tracestore.engine.bundles.results.schedule import CANONICAL, PROFILES, STANDARD
from tracestore.engine.bundles.runner.executor.messages import Entry, Job
from tracestore.errors import InputError
from tracestore.limits import MIB

if TYPE_CHECKING:
    from tracestore.engine.bundles.format.models import Case

CLOCKS = ("wall", "cpu")

_CANONICAL_TIMEOUT_MS = 30_000
_CPU_SLACK_S = 5
_WALL_PER_CPU = 4


class Rules(NamedTuple):
    profile: str = STANDARD
    clock: str = "wall"

    def checked(self) -> "Rules":
        for name, value, choices in (("profile", self.profile, PROFILES), ("clock", self.clock, CLOCKS)):
            if value not in choices:
                raise InputError(f"there is no {name} {value!r}: choose {' or '.join(choices)}")
        return self

    @property
    def is_canonical(self) -> bool:
        return self.profile == CANONICAL

    def limits(self, *, sanitised: bool) -> dict[int, int]:
        file_bytes = (64 if sanitised else 256) * MIB
        limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: file_bytes, resource.RLIMIT_NOFILE: 1024}
        return {} if self.is_canonical else limits

    def timeout_ms(self, case: "Case") -> int:
        return _CANONICAL_TIMEOUT_MS if self.is_canonical else case.timeout_ms

    def job(self, case: "Case", blobs: Mapping[str, bytes]) -> Job:
        limit_s, is_cpu = self.timeout_ms(case) / 1000, self.clock == "cpu"
        entries: list[Entry] = [
            (e.path, e.kind, blobs[e.blob] if e.blob else e.target or b"", e.mode or 0, (e.atime, e.mtime))
            for e in case.files
        ]
        return Job(
            arguments=list(case.argv),
            variables=self._locale(case) | {name.encode(): value for name, value in case.env.items()},
            cwd=case.cwd,
            entries=entries,
            stdin=blobs[case.stdin] if case.stdin else None,
            stdin_kind="tty" if case.stdin_tty else "pipe" if case.stdin_pipe else "file",
            stdin_times=(case.stdin_atime, case.stdin_mtime),
            wall_s=limit_s * _WALL_PER_CPU if is_cpu else limit_s,
            cpu_s=math.ceil(limit_s) if is_cpu else None if self.is_canonical else math.ceil(limit_s) + _CPU_SLACK_S,
            cpu_is_clock=is_cpu,
        )

    def _locale(self, case: "Case") -> dict[bytes, bytes]:
        if not self.is_canonical:
            return {b"LANG": b"C", b"TZ": b"UTC"}
        if any(name in ("LANG", "LANGUAGE") or (name.startswith("LC_") and name != "LC_ALL") for name in case.env):
            return {}
        return {b"LC_ALL": b"C", b"TZ": b"UTC"}
