"""The variables that point at the proxy: hidden from a Python that has joined, and passed on to what it starts."""

from collections.abc import Mapping

import msgspec

from tracestore.engine.running.joining.startup.dormant import POINTED_VARIABLE


class Redirection(msgspec.Struct, frozen=True):
    """Variables that are set together or not at all."""

    own: dict[str, str | None]
    """As the user had them. None is not set."""
    pointed: dict[str, str]


def pointed(environment: Mapping[str, str], changes: list[Redirection]) -> dict[str, str]:
    """`environment` with the changes made, and a note of them for the Pythons that will join."""
    values = {name: value for change in changes for name, value in change.pointed.items()}
    return {**environment, **values, POINTED_VARIABLE: msgspec.json.encode(changes).decode()}


def passed_on(environment: Mapping[str, str]) -> dict[str, str]:
    """`environment`, pointed at the proxy again wherever the agent has left it as the user had it."""
    passed = dict(environment)
    for change in _changes(environment):
        if all(environment.get(name) == own for name, own in change.own.items()):
            passed |= change.pointed
    return passed


def _changes(environment: Mapping[str, str]) -> list[Redirection]:
    return msgspec.json.decode(environment.get(POINTED_VARIABLE) or "[]", type=list[Redirection])
