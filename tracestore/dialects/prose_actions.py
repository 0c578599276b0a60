"""The ways in which agents have a model call tools in prose, where the wire format shows no call.

The patterns are text, so that a recorded process compiles none until a reply needs it.
"""

import re
from typing import NamedTuple


class ProseLoop(NamedTuple):
    """One such way. A user's turn is a result only if it and the model's turn both have this form."""

    tool: str | None
    """The tool that it calls, or None if the action names it."""
    opening: str
    """How an action begins. This is loose, since an agent may act on one that `action` cannot read."""
    action: str
    result: str


PROSE_LOOPS = (
    ProseLoop(  # smolagents' CodeAgent. It joins a person's next task to the last result.
        tool="python_interpreter",
        opening=r"<code>|```py",
        action=r"(?s)(?:<code>|```(?:py|python)\n|\"code\": ?\")(?P<command>.*?)(?:</code>|```|\"\s*\}|\Z)",
        result=r"(?s)(?:Observation:\nExecution logs:\n|Call id: \S+\nError:\n).*?(?=\nNew task:\n|\Z)",
    ),
    ProseLoop(  # mini-swe-agent without tool calls.
        tool="bash",
        opening=r"```(?:bash|mswea)|<mswea_bash_command>",
        action=r"(?s)(?:```(?:mswea_bash_command|bash)\s|<mswea_bash_command>)(?P<command>.*?)(?:```|</mswea)",
        result=r"(?s)(?:<exception>.*?</exception>\s*)?<returncode>-?\d+</returncode>.*</output(?:_tail)?>",
    ),
    ProseLoop(  # ReAct.
        tool=None,
        opening=r"(?m)^Action\b",
        action=(
            r"(?sm)^Action(?: \d+)?: *(?P<tool>[\w.-]+)(?:\s*\nAction Input:|:|(?=[\[(]))"
            r"(?P<command>(?:(?!\n(?:Final )?Answer:).)*+)\Z"
        ),
        result=r"(?s)Observation(?: \d+)?:.*",
    ),
)


def may_hold_action(text: str) -> bool:
    return any(re.search(loop.opening, text) for loop in PROSE_LOOPS)
