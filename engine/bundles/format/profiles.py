"""The specification's replay profiles: a case's limits, locale and zone, from when it counts, and when snapshots fall.

Shards and the command's options import this, so it loads neither pydantic nor numpy.
"""

import hashlib
import io
import math
import os
import resource
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tracestore.errors import InputError
from tracestore.limits import MIB

if TYPE_CHECKING:
    from tracestore.engine.bundles.format.models import Case

STANDARD, CANONICAL = PROFILES = ("standard", "canonical-2026")
CLOCKS = ("wall", "cpu")

INTERVAL_S = 900
"""The interval between snapshots, for publication."""

_OUTPUT_INTERVALS_MAX = 1000
_INTERVALS_MAX = 1_000_000
_CANONICAL_TIMEOUT_MS = 30_000
_CPU_SLACK_S = 5
_WALL_PER_CPU = 4

_SEASONS = (datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 7, 1, tzinfo=UTC))


class ReplayRules(NamedTuple):
    """A profile, and the clock that timeouts are on. Together they decide how each case is run."""

    profile: str = STANDARD
    clock: str = "wall"

    def checked(self) -> "ReplayRules":
        for name, value, choices in (("profile", self.profile, PROFILES), ("clock", self.clock, CLOCKS)):
            if value not in choices:
                raise InputError(f"there is no {name} {value!r}: choose {' or '.join(choices)}")
        return self

    @property
    def is_canonical(self) -> bool:
        return self.profile == CANONICAL

    def limits(self, *, sanitised: bool) -> dict[int, int]:
        """The resource limits that every case inherits."""
        if self.is_canonical:
            return {}
        file_bytes = (64 if sanitised else 256) * MIB
        return {resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: file_bytes, resource.RLIMIT_NOFILE: 1024}

    def timeout_ms(self, case: "Case") -> int:
        return _CANONICAL_TIMEOUT_MS if self.is_canonical else case.timeout_ms

    def deadlines_s(self, case: "Case") -> tuple[float, int | None]:
        """The seconds on the wall clock after which a case is stopped, and the CPU seconds, if those are limited."""
        timeout_s = self.timeout_ms(case) / 1000
        if self.clock == "cpu":
            return timeout_s * _WALL_PER_CPU, math.ceil(timeout_s)
        if self.is_canonical:
            return timeout_s, None
        return timeout_s, math.ceil(timeout_s) + _CPU_SLACK_S

    def locale(self, case: "Case") -> dict[bytes, bytes]:
        """The variables for language and time zone, which a case's own override."""
        if not self.is_canonical:
            return {b"LANG": b"C", b"TZ": b"UTC"}
        if any(name in ("LANG", "LANGUAGE") or (name.startswith("LC_") and name != "LC_ALL") for name in case.env):
            return {}
        return {b"LC_ALL": b"C", b"TZ": b"UTC"}


def counts_from_ms(t_ms: int, budget_s: int, profile: str) -> int | None:
    """The time from which a case counts, or None if it is skipped for being past the budget."""
    if profile == CANONICAL:
        return 1000 * min(t_ms // 1000, budget_s)
    return t_ms if t_ms <= 1000 * budget_s else None


def snapshot_times_ms(budget_s: int, interval_s: float, *, for_outputs: bool = False) -> list[int]:
    """The times of the snapshots: 0, each interval below the budget, and then the budget."""
    if for_outputs and (type(interval_s) is not int or interval_s < 1):
        raise InputError(f"the interval of the output files is a whole number of seconds, and not {interval_s}")
    if not 0.001 <= interval_s < math.inf:
        raise InputError(f"an interval is a millisecond at least, and not {interval_s} s")
    if budget_s > interval_s * (most := _OUTPUT_INTERVALS_MAX if for_outputs else _INTERVALS_MAX):
        shortest = math.ceil(budget_s / most) if for_outputs else math.ceil(1000 * budget_s / most) / 1000
        raise InputError(
            f"a budget of {budget_s:,} s has over {most:,} intervals of {interval_s:g} s: take {shortest:g} s or more"
        )
    return [*range(0, 1000 * budget_s, round(1000 * interval_s)), 1000 * budget_s]


def zone_record(localtime: Path = Path("/etc/localtime")) -> dict[str, Any]:
    """The time zone that a case gets when it has no TZ, as `canonical-2026` allows."""
    from zoneinfo import ZoneInfo

    link = str(localtime.readlink()) if localtime.is_symlink() else None
    record = {"offset_s": 0, "abbreviation": "UTC", "utc": True, "localtime_link": link, "tz_env": os.environ.get("TZ")}
    try:
        content = localtime.read_bytes()
        zone = ZoneInfo.from_file(io.BytesIO(content))
    except FileNotFoundError:  # The C library then takes UTC.
        return record
    except Exception as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not a zone file"
        return record | {"offset_s": None, "abbreviation": None, "utc": None, "error": cause}
    now, *seasons = (moment.astimezone(zone) for moment in (datetime.now(UTC), *_SEASONS))
    offset = now.utcoffset()
    return record | {
        "offset_s": int(offset.total_seconds()) if offset else 0,
        "abbreviation": now.tzname(),
        "utc": now.tzname() == "UTC" and not any(moment.utcoffset() for moment in (now, *seasons)),
        "localtime_sha256": hashlib.sha256(content).hexdigest(),
    }
