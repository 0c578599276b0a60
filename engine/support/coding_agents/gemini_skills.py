"""List Gemini CLI's skills in the recorded order.

It lists them as their folders happened to be read: in its system prompt, and twice in the tool that activates one.
Only their order is changed, so a skill that was added, removed or edited still shows.
"""

import re
from copy import deepcopy

from tracestore.dialects.neutral import Body, dig, objects
from tracestore.values import to_text

_SKILL = re.compile(r"<skill>\n    <name>(.*?)</name>.*?</skill>", re.DOTALL)


def in_recorded_order(request: Body, recorded: Body) -> Body:
    """The request with its skills in the order that a recorded request has. It is left alone if they differ."""
    own, due = _names(request), _names(recorded)
    if own == due or sorted(own) != sorted(due):
        return request
    request = deepcopy(request)
    for part in _prompt_parts(request):
        part["text"] = _reordered(part["text"], due)
    for tool in objects(request.get("tools")):
        for declared in objects(tool.get("functionDeclarations")):
            parameter = dig(declared, "parametersJsonSchema", "properties", "name")
            if dig(parameter, "enum") == own:
                parameter["enum"] = due
                declared["description"] = to_text(declared.get("description")).replace(_quoted(own), _quoted(due))
    return request


def _prompt_parts(request: Body) -> list[Body]:
    return [part for part in objects(dig(request, "systemInstruction", "parts")) if isinstance(part.get("text"), str)]


def _names(request: Body) -> list[str]:
    return [name for part in _prompt_parts(request) for name in _SKILL.findall(part["text"])]


def _reordered(prompt: str, names: list[str]) -> str:
    skills = iter(sorted(_SKILL.finditer(prompt), key=lambda skill: names.index(skill[1])))
    return _SKILL.sub(lambda _: next(skills)[0], prompt)


def _quoted(names: list[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)
