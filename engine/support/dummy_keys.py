"""Stand-in API keys for a replay. SDKs refuse to start without one, even when no request will leave the process."""

import os
import threading

from tracestore.engine.support.providers import KEY_VARIABLES

DUMMY = "replayed"

_lock = threading.Lock()
_holders: set["DummyKeys"] = set()


class DummyKeys:
    """Fills the variables that are not set, until the last of the replays that overlap has ended."""

    def __init__(self, *, needed: bool = True) -> None:
        if needed:
            with _lock:
                _holders.add(self)
                os.environ.update({name: DUMMY for name in KEY_VARIABLES if not os.environ.get(name)})

    def remove(self) -> None:
        with _lock:
            _holders.discard(self)
            if _holders:
                return
            for name in KEY_VARIABLES:
                if os.environ.get(name) == DUMMY:
                    del os.environ[name]
