"""Each kind of tool in DSPy."""

import dspy
from cases import broken, case, get_tide, get_weather, main, plan, twice_marked

dspy.configure(lm=dspy.LM("openai/gpt-4o"), adapter=dspy.ChatAdapter(use_native_function_calling=True))


def react(*tools):
    return dspy.ReAct("question -> answer", tools=list(tools))


@case
def function(task):
    return react(get_weather)(question=task).answer


@case
async def parallel(task):
    return (await react(get_weather, get_tide, plan, twice_marked).acall(question=task)).answer


@case
def converted(task):
    with dspy.context(allow_tool_async_sync_conversion=True):
        return react(get_tide)(question=task).answer


@case
def raising(task):
    return react(broken)(question=task).answer


@case
def in_text(task):
    with dspy.context(adapter=dspy.ChatAdapter(use_native_function_calling=False)):
        return react(get_weather)(question=task).answer


@case
def by_hand(task):
    class Choose(dspy.Signature):
        question: str = dspy.InputField()
        tools: list[dspy.Tool] = dspy.InputField()
        calls: dspy.ToolCalls = dspy.OutputField()

    first, second = dspy.Predict(Choose)(question=task, tools=[dspy.Tool(get_weather)]).calls.tool_calls
    return first.execute(), second.execute([dspy.Tool(get_weather)])


main()
