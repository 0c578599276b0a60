"""What the captured calls around some code mean for it, also when they were made in a parent process."""

from tracestore.recording import scope
from tracestore.recording.scope import Scope


def is_served(here: Scope) -> bool:
    """Whether this is inside a call that a replay answers from the log, and so does not run again."""
    return any(is_replayed for _, is_replayed in here.within) or _is_inherited(here, "served")


def may_connect(here: Scope) -> bool:
    """Whether this is inside a call of a tool that the run's `Reach` lets connect anywhere."""
    surroundings = here.run.surroundings
    if surroundings is None or (reach := surroundings.reach) is None:
        return False
    return any("*" in reach.tools or tool in reach.tools for tool, _ in here.within) or _is_inherited(here, "connects")


def pass_on(here: Scope) -> None:
    """Leave both answers for a process that is being started, which is told only the id of the call."""
    if here.parent is not None and here.run.surroundings is not None:
        if is_served(here):
            here.run.claim(f"served {here.parent}")
        if may_connect(here):
            here.run.claim(f"connects {here.parent}")


def _is_inherited(here: Scope, answer: str) -> bool:
    ambient = scope.ambient
    return ambient is not None and ambient.parent is not None and here.run.has(f"{answer} {ambient.parent}")
