"""DSPy's cache, which answers in place of a model.

What an earlier run left there is a reading. So a replay gets what its recording got, whatever the cache holds by then.
"""

from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from tracestore.capture.seams import Replacement, capturing, capturing_since, seam
from tracestore.events import Gap
from tracestore.recording import readings
from tracestore.recording.run import Run

_ADVICE = "DSPy's cache answered in place of a model. To record such calls, give dspy.LM cache=False"

_put_by: WeakKeyDictionary[Run, dict[str, Any]] = WeakKeyDictionary()
"""By key, the answers that each run has put in the cache. The calls that gave them are in its log."""


def adapt(module: Any) -> None:
    @seam(module.Cache, "get", capturing_since(2))
    def _(original: Any, cache: Any, request: Any, *args: Any, **options: Any) -> Replacement:
        if (here := capturing()) is None or (key := _key(cache, request, *args, **options)) is None:
            return None
        run = here.run
        if key in (own := _put_by.get(run, {})):
            return partial(cache._prepare_cached_response, own[key]) if run.is_replay else None

        def look() -> Any:
            found = None if run.is_replay else original(cache, request, *args, **options)
            if found is not None and run.claim(f"{run.id} dspy cache"):
                here.log(Gap(kind="cached", detail=_ADVICE, hides=["model_calls"]))
            return found

        return partial(readings.read, here, "dspy.cache", {"key": key}, look)

    @seam(module.Cache, "put", capturing_since(2))
    def _(original: Any, cache: Any, request: Any, value: Any, *args: Any, **options: Any) -> Replacement:
        if (here := capturing()) is None or (key := _key(cache, request, *args, **options)) is None:
            return None
        is_replay = here.run.is_replay
        _put_by.setdefault(here.run, {})[key] = value if is_replay else None
        return (lambda: None) if is_replay else None  # A fork's answers must not be there for later runs.


def _key(cache: Any, request: Any, ignored_args_for_cache_key: Any = None, *more: Any, **options: Any) -> str | None:
    if not (cache.enable_memory_cache or cache.enable_disk_cache):
        return None
    try:
        return str(cache.cache_key(request, ignored_args_for_cache_key))
    except Exception:  # DSPy then caches nothing.
        return None
