"""A finaliser may run while a context variable is being set. If it sets one too, Python 3.11 crashes."""

import asyncio
import contextvars

import pytest

import tracestore
from support import python
from tracestore.capture.seams import Clearance
from tracestore.recording.scope import current


@pytest.mark.slow
def test_a_client_may_start_a_task_as_it_is_collected():
    program = """
        import asyncio, contextvars, gc, tracestore

        class Client:  # As google-genai's is.
            def __init__(self):
                self.cycle = self

            def __del__(self):
                asyncio.get_running_loop().create_task(asyncio.sleep(0))

        async def main():
            variables = [contextvars.ContextVar(str(number)) for number in range(40)]
            for number in range(3000):
                gc.set_threshold(1 + number % 7)
                Client()
                variables[number % 40].set([number])
            gc.collect()
            assert [variable.get() for variable in variables] == [[number] for number in range(2960, 3000)]

        with tracestore.open() as store, store.run():
            asyncio.run(main())
        """
    python(program)


def test_a_call_that_is_abandoned_leaves_the_code_that_collects_it_as_it_was(store):
    @tracestore.tool
    async def wait():
        with Clearance(current()):
            await asyncio.sleep(0)

    with store.run():
        contextvars.copy_context().run((abandoned := wait()).send, None)
        elsewhere = contextvars.Context()
        elsewhere.run(abandoned.close)
    assert not elsewhere
