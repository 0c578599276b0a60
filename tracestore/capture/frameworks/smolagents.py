"""smolagents' tools, whether a model calls them or its code does. Any exception is a tool error here."""

import copy
from typing import Any

from tracestore.capture.executions import ToolExecution
from tracestore.capture.seams import Args, Replacement, seam


def adapt(tools: Any) -> None:
    @seam(tools.Tool, "__call__")
    def _(original: Any, tool: Any, /, *args: Any, **kwargs: Any) -> Replacement:
        if tool.name == "final_answer":
            return None  # It is how the loop ends, and reaches nothing outside.
        execution, names = ToolExecution(tool.name, tool.forward), list(tool.inputs)

        def forward(*positional: Any, **given: Any) -> Any:
            made = dict(zip(names, positional, strict=False)) | given

            def body(sent: Args) -> Any:
                if not tool.is_initialized:
                    tool.setup()  # This may load a model, which a replay can do without.
                return tool.forward(*positional, **given) if sent is made else tool.forward(**sent)

            return execution.call(made, body)

        stand_in = copy.copy(tool)
        stand_in.forward, stand_in.is_initialized = forward, True
        return lambda: original(stand_in, *args, **kwargs)
