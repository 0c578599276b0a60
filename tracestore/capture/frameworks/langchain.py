"""LangChain's tools, and so LangGraph's."""

import copy
import functools
from typing import Any

from tracestore.capture.seams import Args, Replacement, ToolExecution, seam
from tracestore.errors import ToolError


def adapt(base: Any) -> None:
    def plan(method: str, original: Any, tool: Any, *args: Any, **kwargs: Any) -> Replacement:
        # `run` calls a method that any subclass may define, so it is wrapped on a copy made for this one call.
        stand_in, body = copy.copy(tool), getattr(tool, method)
        function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
        execution = ToolExecution(tool.name, function, kwargs.get("tool_call_id"))
        names, own_args = list(tool.args), tool._filter_injected_args
        config = {base._get_runnable_config_param(body), base._get_runnable_config_param(tool._run)}

        def split(positional: tuple[Any, ...], given: Args) -> tuple[Args, Any]:
            """What the model gave, and the body as a function of that. The rest is the graph's state and plumbing."""
            keys = [*names, *map(str, range(len(names), len(positional)))][: len(positional)]
            own = {name: value for name, value in own_args(given).items() if name not in config}
            injected = {name: value for name, value in given.items() if name not in own}

            def run(sent: Args) -> Any:
                return body(
                    *(sent[key] for key in keys), **{k: v for k, v in sent.items() if k not in keys}, **injected
                )

            return dict(zip(keys, positional, strict=True)) | own, run

        def handled(error: ToolError) -> Any:
            vars(stand_in)["handle_tool_error"] = tool.handle_tool_error or True
            return base.ToolException(str(error))

        def call(*positional: Any, **given: Any) -> Any:
            try:
                return execution.call(*split(positional, given))
            except ToolError as error:
                raise handled(error) from error

        async def call_async(*positional: Any, **given: Any) -> Any:
            try:
                return await execution.call_async(*split(positional, given))
            except ToolError as error:
                raise handled(error) from error

        vars(stand_in)[method] = functools.wraps(body)(call if method == "_run" else call_async)
        return lambda: original(stand_in, *args, **kwargs)

    seam(base.BaseTool, "run")(functools.partial(plan, "_run"))
    seam(base.BaseTool, "arun")(functools.partial(plan, "_arun"))
