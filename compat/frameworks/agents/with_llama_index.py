"""Each kind of tool in LlamaIndex."""

import asyncio
import os

from cases import ANSWER, broken, case, get_tide, get_weather, main, plan, ran, twice_marked
from llama_index.core import Document, SummaryIndex
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent, ReActAgent, ToolCallResult
from llama_index.core.tools import BaseTool, FunctionTool, QueryEngineTool, RetrieverTool, ToolMetadata, ToolOutput
from llama_index.core.workflow import Context, Event, HumanResponseEvent, InputRequiredEvent
from llama_index.llms.openai import OpenAI


class Noted(Event):
    text: str


def model():
    return OpenAI(model="gpt-4o", api_base=os.environ["OPENAI_BASE_URL"])


def agent(*tools, kind=FunctionAgent, **options):
    return kind(tools=list(tools), llm=model(), **options)


async def ask(task, workflow, *keys):
    context, seen = Context(workflow), []
    handler = workflow.run(task, ctx=context)
    async for event in handler.stream_events():
        if isinstance(event, ToolCallResult):
            output = event.tool_output
            seen.append(f"{type(output.raw_output).__name__} {type(output.exception).__name__} {output}")
        elif isinstance(event, Noted):
            seen.append(f"{event.text} {event.more}")
        elif isinstance(event, InputRequiredEvent):
            handler.ctx.send_event(HumanResponseEvent(response=ANSWER))
    return str(await handler), sorted(seen), [await context.store.get(key, None) for key in keys]


@case
def function(task):
    return ask(task, agent(get_weather))


@case
def parallel(task):
    return ask(task, agent(get_weather, get_tide, plan, twice_marked))


@case
def raising(task):
    return ask(task, agent(broken))


@case
def ending(task):
    return ask(task, agent(FunctionTool.from_defaults(get_weather, return_direct=True)))


@case
def partly_given(task):
    def look_up(city: str, connection: object) -> str:
        """Look a city up."""
        return get_weather(city)

    return ask(task, agent(FunctionTool.from_defaults(look_up, partial_params={"connection": object()})))


@case
def tool_class(task):
    class Booking(BaseTool):
        metadata = ToolMetadata("Book a trip.", "book")

        def __call__(self, input):
            ran("book")
            return ToolOutput("book", f"{input} is full", raw_input={}, is_error=True)

    return ask(task, agent(Booking()))


@case
def index(task):
    notes = SummaryIndex.from_documents([Document(text="Paris is sunny.")])
    engine = QueryEngineTool.from_defaults(notes.as_query_engine(llm=model()), "notes")
    return ask(task, agent(engine, RetrieverTool.from_defaults(notes.as_retriever(), name="passages")))


@case
def in_text(task):
    return ask(task, agent(get_weather, kind=ReActAgent))


@case
def state(task):
    async def note(ctx: Context, text: str, wait_s: float) -> str:
        """Take a note."""
        ran("note")
        async with ctx.store.edit_state() as edited:
            edited["count"] = edited.get("count", 0) + 1
        await ctx.store.set("last", text)
        (await ctx.store.get("state"))["notes"].append(text)
        ctx.write_event_to_stream(Noted(text=text, more="undeclared"))
        await asyncio.sleep(wait_s)
        return "Noted"

    return ask(task, agent(note, initial_state={"notes": []}), "count", "last", "state")


@case
def handoff(task):
    first, second = agent(name="first", description="Starts."), agent(get_weather, name="second", description="Ends.")
    return ask(task, AgentWorkflow([first, second], root_agent="first"), "current_agent_name")


@case
def without_an_agent(task):
    return str(model().predict_and_call([FunctionTool.from_defaults(get_weather)], task))


@case
def waiting(task):
    async def book(ctx: Context, city: str) -> str:
        """Book a trip."""
        await ctx.wait_for_event(HumanResponseEvent, waiter_event=InputRequiredEvent(prefix=f"Book {city}?"))
        ran("book")
        return "Heard"

    return ask(task, agent(book))


main()
