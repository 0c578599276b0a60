"""The automatic function calls of google-genai. Its MCP tools reach the `mcp` adapter."""

import inspect
from collections.abc import Iterator
from functools import partial
from typing import Any

from tracestore.capture.executions import ToolExecution, asked_as
from tracestore.capture.seams import Args, Replacement, capturing_since, seam


def adapt(utils: Any) -> None:
    types = utils.types

    def one_by_one(response: Any, functions: Args) -> Iterator[tuple[Any, Args]]:
        """For each call, under its id, a reply that asks for it alone and the functions to answer it with."""
        content = response.candidates[0].content
        for part in content.parts:
            if not (call := part.function_call):
                continue
            captured = {}
            if callable(function := functions.get(call.name)):
                asked = utils.convert_number_values_for_dict_function_call_args(call.args or {})
                parse = partial(utils.convert_argument_from_function, function=function)
                captured[call.name] = ToolExecution(call.name, function).wrap_parsed(function, asked, parse)
            alone = types.Candidate(content=content.model_copy(update={"parts": [part]}))
            with asked_as(call.id):
                yield types.GenerateContentResponse(candidates=[alone]), functions | captured

    def plan(original: Any, response: Any, function_map: Args) -> Replacement:
        def call() -> Any:
            return [part for one in one_by_one(response, function_map) for part in original(*one)]

        async def call_async() -> Any:
            return [part for one in one_by_one(response, function_map) for part in await original(*one)]

        if not (response.candidates and response.candidates[0].content and response.candidates[0].content.parts):
            return None
        return call_async if inspect.iscoroutinefunction(original) else call

    seam(utils, "get_function_response_parts", capturing_since(2))(plan)
    seam(utils, "get_function_response_parts_async", capturing_since(2))(plan)
