"""Events in a sentence. Long lists are cut, since the fields beside the sentence hold them whole."""

from collections.abc import Iterable, Sequence

_SHOWN_MAX = 8


def after(trace: Sequence[str]) -> str:
    if not trace:
        return "at the start"
    earlier = f"{len(trace):,} events that end in " if len(trace) > _SHOWN_MAX else ""
    return f"after {earlier}⟨{', '.join(trace[-_SHOWN_MAX:])}⟩"


def one_of(events: Iterable[str], joint: str = "or") -> str:
    names = sorted(events)
    if len(names) > _SHOWN_MAX + 1:
        names[_SHOWN_MAX:] = [f"{len(names) - _SHOWN_MAX:,} more"]
    return f" {joint} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]])) or "nothing"


def only(events: Iterable[str]) -> str:
    return f"only {one_of(listed)}" if (listed := list(events)) else "nothing more"


def sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."
