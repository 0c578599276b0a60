"""The toolsets of the anthropic SDK's runner, such as a browser or a computer, and their `confirm`."""

import contextlib
import inspect
from collections.abc import Iterator
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from typing import Any

from tracestore.capture.executions import ToolExecution
from tracestore.capture.frameworks.anthropic import crossing
from tracestore.capture.seams import Args, Replacement, capturing_since, seam, seam_subclasses
from tracestore.recording import pauses

_due: ContextVar[list[Args]] = ContextVar("tracestore.confirmations")
"""What `confirm` was shown, in a call that the log has answered. It may be async, so it is asked after the call."""


def _redo(**facts: Any) -> Args:
    _step.log(**facts)
    _due.get([]).append(facts)
    return facts


_step = pauses.FrameworkStep("confirm", _redo)


def adapt(base: Any) -> None:
    declined = import_module("anthropic.lib.tools._toolsets._errors").ConfirmDeclinedError
    failure = import_module("anthropic.lib.tools._beta_functions").ToolError
    pauses.signal(declined)  # The call got as far as asking, and no further.

    @contextlib.contextmanager
    def telling_declined() -> Iterator[None]:
        """A toolset words each of its errors anew, as a plain `ToolError`. Give this one its type back."""
        try:
            yield
        except failure as error:
            if not isinstance(cause := error.__cause__, declined):
                raise
            cause.content = error.content
            raise cause from None

    def plan(original: Any, toolset: Any, context: Any, name: str, input: Any) -> Replacement:
        def body(args: Args) -> Any:
            with telling_declined():
                return original(toolset, context, name, args)

        async def body_async(args: Args) -> Any:
            with telling_declined():
                return await original(toolset, context, name, args)

        def call() -> Any:
            _due.set(due := list[Args]())
            try:
                return crossed()
            finally:
                for facts in due:
                    with contextlib.suppress(failure):
                        toolset._toolset_confirm(**facts)

        async def call_async() -> Any:
            _due.set(due := list[Args]())
            try:
                return await crossed()
            finally:
                for facts in due:
                    with contextlib.suppress(failure):
                        await toolset._toolset_confirm(**facts)

        is_async = inspect.iscoroutinefunction(original)
        execution = ToolExecution(name, original, getattr(context.tool_use, "id", None))
        crossed: Any = crossing(failure, original, execution, input, body_async if is_async else body)
        return crossed and (call_async if is_async else call)

    def plan_confirm(original: Any, toolset: Any, name: str, shown: Any) -> Replacement:
        if toolset._toolset_options.confirm is None or (use := shown.tool_use) is None:
            return None
        question = pauses.Question("anthropic", use.id, name, use.input, provider_id=use.id)

        @contextlib.contextmanager
        def asking() -> Iterator[None]:
            _step.log(name=name, shown=shown)
            question.ask()
            try:
                yield
            except declined:
                question.answer("rejected")
                raise
            question.answer("approved")

        async def confirm_async() -> None:
            with asking():
                await original(toolset, name, shown)

        is_async = inspect.iscoroutinefunction(original)
        return confirm_async if is_async else partial(asking()(original), toolset, name, shown)

    for kind in (base.BetaRunnableToolset, base.BetaAsyncRunnableToolset):
        seam_subclasses(kind, "call", when=capturing_since(2))(plan)
    for kind in (base.BaseSyncToolset, base.BaseAsyncToolset):
        seam(kind, "_toolset_confirm", when=capturing_since(2))(plan_confirm)
