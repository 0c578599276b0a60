"""How a source changed a model request. Storing each changed request whole would take quadratic space."""

from collections.abc import Iterable
from itertools import takewhile
from operator import eq
from typing import Any

from tracestore.values import Plain


def common_length(a: Iterable[Any], b: Iterable[Any]) -> int:
    """How many items the two start with alike."""
    return sum(1 for _ in takewhile(bool, map(eq, a, b)))


def patch(made: dict[str, Plain], sent: dict[str, Plain]) -> Plain:
    """The changes that turn the request that was `made` into the one that was `sent`. None if the two are equal."""
    changes: dict[str, Any] = {"set": {}, "splice": {}, "drop": [key for key in made if key not in sent]}
    for key, new in sent.items():
        if key in made and made[key] == new:
            continue
        if isinstance(new, list) and isinstance(old := made.get(key), list):
            start = common_length(old, new)
            kept = common_length(reversed(old[start:]), reversed(new[start:]))
            changes["splice"][key] = {"start": start, "stop": len(old) - kept, "items": new[start : len(new) - kept]}
        else:
            changes["set"][key] = new
    return {kind: change for kind, change in changes.items() if change} or None


def patched(made: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """The request that was sent, from the one that was made and its `patch`."""
    sent = {key: value for key, value in made.items() if key not in changes.get("drop", ())} | changes.get("set", {})
    for key, splice in changes.get("splice", {}).items():
        sent[key] = [*made[key][: splice["start"]], *splice["items"], *made[key][splice["stop"] :]]
    return dict(sent)


def brought_in(changes: dict[str, Any]) -> dict[str, Any]:
    """What a patch puts into each field, wherever that is."""
    return {**changes.get("set", {}), **{key: splice["items"] for key, splice in changes.get("splice", {}).items()}}
