"""Aldebaran `.aut` files, as CADP and mCRL2 write them."""

import io
import re
from collections.abc import Iterator

from tracestore.engine.verdicts.protocols.processes.bounds import collector_paused
from tracestore.engine.verdicts.protocols.processes.systems import LTS, TAU
from tracestore.errors import InputError

_SILENT = ("tau", "i", TAU)
_NUMBER = r"\s*([0-9]{1,18})\s*"
_HEADER = re.compile(rf"\s*des\s*\({_NUMBER},{_NUMBER},{_NUMBER}\)\s*")
_TRANSITION = re.compile(rf"\s*\({_NUMBER},(.*),{_NUMBER}\)\s*")


def is_aut(text: str) -> bool:
    return bool(re.match(r"\s*des\s*\(", text))


def parse_aut(text: str) -> LTS:
    lines = ((number, line) for number, line in enumerate(io.StringIO(text, None), 1) if not line.isspace())
    header_at, line = next(lines, (1, ""))
    if not (header := _HEADER.fullmatch(line)):
        raise InputError(f"expected des (INITIAL, TRANSITIONS, STATES), and found {_shown(line)}", line=header_at)
    initial, promised, states = map(int, header.groups())
    if initial >= states:
        raise InputError(_no_such_state(initial, states), line=header_at)

    def transitions() -> Iterator[tuple[int, str, int]]:
        count, events = 0, dict[str, str]()
        for number, line in lines:
            if not (match := _TRANSITION.fullmatch(line)):
                raise InputError(f'expected (FROM, "LABEL", TO), and found {_shown(line)}', line=number)
            source, label, target = int(match[1]), match[2], int(match[3])
            if source >= states or target >= states:
                raise InputError(_no_such_state(max(source, target), states), line=number)
            count += 1
            yield source, events.get(label) or events.setdefault(label, _event(label, number)), target
        if count != promised:
            raise InputError(f"the header says {promised:,} transitions, and the file has {count:,}", line=header_at)

    with collector_paused():
        return LTS(transitions(), initial)


def _event(written: str, line: int) -> str:
    label = written.strip()
    if len(label) > 1 and label[0] == label[-1] == '"':
        label = label[1:-1]
    elif '"' in label:
        raise InputError(f"the quotes of the label {_shown(label)} do not match", line=line)
    if not label:
        raise InputError("the label is empty", line=line)
    if re.search(r",\s*[0-9]+\s*\)\s*\(\s*[0-9]+\s*,\s*\"", label):
        raise InputError("each transition needs a line of its own", line=line)
    return TAU if label in _SILENT else label


def _no_such_state(state: int, states: int) -> str:
    return f"there is no state {state}: the header says {states:,} states, which are numbered from 0"


def _shown(line: str) -> str:
    return repr(line.strip()[:60]) if line else "nothing"


def to_aut(system: LTS) -> str:
    """A system's reachable part as an `.aut` file, with its states numbered from 0."""
    if wrong := sorted(event for event in system.alphabet if event in _SILENT or re.search("[\r\n]", event)):
        raise InputError(f"an .aut file cannot hold a visible event named {wrong[0]!r}. Write .csp instead")
    numbers = {state: number for number, state in enumerate(system.states)}
    lines = [
        f'({numbers[source]}, "{"tau" if event == TAU else event}", {numbers[target]})\n'
        for source, event, target in system.transitions
    ]
    return f"des (0, {len(lines)}, {len(numbers)})\n{''.join(lines)}"
