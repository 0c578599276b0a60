"""LangChain's tools, and so LangGraph's."""

import contextlib
import copy
import functools
from collections.abc import Iterator
from typing import Any

from tracestore.capture.executions import ToolExecution
from tracestore.capture.frameworks.langgraph_commands import Commands, raised_as
from tracestore.capture.seams import Args, Replacement, seam
from tracestore.errors import ToolError


def adapt(base: Any) -> None:
    def plan(method: str, original: Any, tool: Any, *args: Any, **kwargs: Any) -> Replacement:
        # `run` calls a method that any subclass may define, so it is wrapped on a copy made for this one call.
        stand_in, body = copy.copy(tool), getattr(tool, method)
        function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
        execution = ToolExecution(tool.name, function, kwargs.get("tool_call_id"))
        names, own_args = list(tool.args), tool._filter_injected_args
        config = {base._get_runnable_config_param(body), base._get_runnable_config_param(tool._run)}

        def split(positional: tuple[Any, ...], given: Args) -> tuple[Args, Any, Commands]:
            """What the model gave, and the body as a function of that. The rest is the graph's state and plumbing."""
            keys = [*names, *map(str, range(len(names), len(positional)))][: len(positional)]
            own = {name: value for name, value in own_args(given).items() if name not in config}
            injected = {name: value for name, value in given.items() if name not in own}

            def run(sent: Args) -> Any:
                return body(
                    *(sent[key] for key in keys), **{k: v for k, v in sent.items() if k not in keys}, **injected
                )

            return dict(zip(keys, positional, strict=True)) | own, run, Commands(injected, kwargs.get("tool_call_id"))

        @contextlib.contextmanager
        def handling() -> Iterator[None]:
            try:
                yield
            except ToolError as error:
                vars(stand_in)["handle_tool_error"] = tool.handle_tool_error or True
                raise base.ToolException(str(error)) from error

        def call(*positional: Any, **given: Any) -> Any:
            made, run, commands = split(positional, given)

            def logged(sent: Args) -> Any:
                with raised_as(commands.logged):
                    return commands.logged(run(sent))

            with handling(), raised_as(commands.given):
                return commands.given(execution.call(made, logged))

        async def call_async(*positional: Any, **given: Any) -> Any:
            made, run, commands = split(positional, given)

            async def logged(sent: Args) -> Any:
                with raised_as(commands.logged):
                    return commands.logged(await run(sent))

            with handling(), raised_as(commands.given):
                return commands.given(await execution.call_async(made, logged))

        vars(stand_in)[method] = functools.wraps(body)(call if method == "_run" else call_async)
        return lambda: original(stand_in, *args, **kwargs)

    seam(base.BaseTool, "run")(functools.partial(plan, "_run"))
    seam(base.BaseTool, "arun")(functools.partial(plan, "_arun"))
