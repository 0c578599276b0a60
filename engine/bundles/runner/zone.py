"""The time zone that a case gets when it has no TZ, as `canonical-2026` allows."""

import hashlib
import io
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

_SEASONS = (datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 7, 1, tzinfo=UTC))


def zone_record(localtime: Path = Path("/etc/localtime")) -> dict[str, Any]:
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
