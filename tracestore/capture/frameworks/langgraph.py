"""LangGraph's `interrupt()`, wherever it is called. Its tools reach the `langchain` adapter."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from tracestore.capture.seams import Args, Replacement, capturing, capturing_since, seam
from tracestore.events.oversight import ANSWERED
from tracestore.recording import pauses
from tracestore.values.objects import register_codec

_PAD, _ANSWERS = "__pregel_scratchpad", "__pregel_resume_map"


def adapt(types: Any) -> None:
    interrupt, running = types.interrupt, import_module("langchain_core.runnables.config").var_child_runnable_config
    register_codec(
        types.Send,
        lambda send: {name: field for name in send.__slots__ if (field := getattr(send, name)) is not None},
        lambda fields: types.Send(fields.pop("node"), fields.pop("arg", None), **fields),
    )

    def task() -> Args:
        """The configuration of the graph's task that is running, if one is."""
        config = running.get() or {}
        return config if _PAD in config.get("configurable", ()) else {}

    def ask(value: Any, schema: Any) -> tuple[Any, Any]:
        """Call `interrupt`. Returns what that does, and the answer as it was given."""
        config = task()
        conf = config["configurable"]
        pad, place = conf[_PAD], conf[_PAD].interrupt_counter()
        question = pauses.Question("langgraph", f"{conf['checkpoint_ns']}/{place}", _asker(config), text=value)
        facts = {"node": _node(config), "question": value}
        if "|" in facts["node"]:
            facts["id"] = types._interrupt_id(conf["checkpoint_ns"], place)
        if schema is not None:
            facts["schema"] = schema if isinstance(schema, dict) else types.TypeAdapter(schema).json_schema()
        counted = dataclasses.replace(pad, interrupt_counter=lambda: place)  # Reading the counter has advanced it.
        token = running.set(config | {"configurable": conf | {_PAD: counted}})
        try:
            validated = interrupt(value) if schema is None else interrupt(value, response_schema=schema)
        except import_module("langgraph.errors").GraphInterrupt:
            step.log(**facts)
            for one in _reviews(question) or [question]:
                one.ask()
            raise
        finally:
            running.reset(token)
        is_news = _log_answer(question, pad.resume[place])
        step.log(**facts, answer=pad.resume[place], **({} if is_news else {"repeats": True}))
        return validated, pad.resume[place]

    def redo(**facts: Any) -> Args:
        node = _node(config) if (config := task()) else None
        if facts["node"] == node:
            return facts | {"answer": ask(facts["question"], facts.get("schema"))[1]}
        step.log(**facts)
        # A graph that the tool ran does not run now. Its pause is raised as recorded, so answers come under those ids.
        if not facts["node"].startswith(f"{node}|") or "answer" not in facts or facts.get("repeats"):
            return facts
        conf = config["configurable"]
        if facts["id"] in (answers := conf.get(_ANSWERS) or {}):
            return facts | {"answer": answers[facts["id"]]}
        if (answer := conf[_PAD].get_null_resume(True)) is None:
            raise import_module("langgraph.errors").GraphInterrupt([types.Interrupt(facts["question"], facts["id"])])
        return facts | {"answer": answer}

    step = pauses.FrameworkStep("interrupt", redo)

    @seam(types, "interrupt", when=capturing_since(2))
    def _(original: Any, value: Any, *, response_schema: Any = None) -> Replacement:
        return (lambda: ask(value, response_schema)[0]) if task() else None

    _rebind(interrupt, types.interrupt)


def _node(config: Args) -> str:
    """The running node, after those that its graph is inside, without the ids that are new in each run."""
    return "|".join(part.partition(":")[0] for part in config["configurable"]["checkpoint_ns"].split("|"))


def _asker(config: Args) -> str:
    scope = capturing()
    return scope.within[-1][0] if scope and scope.within else _node(config).rpartition("|")[2]


def _reviews(question: pauses.Question) -> list[pauses.Question]:
    """A question for each call that is held up, if this one is from LangChain's `HumanInTheLoopMiddleware`."""
    match question.text:
        case {"type": "tool_approval", "name": str(name), "args": args, "tool_call_id": str(provider_id)}:
            return [question._replace(action=name, args=args, text=None, provider_id=provider_id)]
        case {"action_requests": [*calls], "review_configs": _} if all(map(_is_call, calls)):
            return [
                question._replace(key=f"{question.key}/{place}", action=call["name"], args=call["args"], text=None)
                for place, call in enumerate(calls)
            ]
    return []


def _is_call(request: Any) -> bool:
    return isinstance(request, dict) and request.keys() >= {"name", "args"}


def _log_answer(question: pauses.Question, answer: Any) -> bool:
    if not (reviews := _reviews(question)):
        return question.answer(ANSWERED, value=answer)
    decisions = answer.get("decisions", [answer]) if isinstance(answer, dict) else []
    return any(list(_log_decisions(reviews, decisions if isinstance(decisions, list | tuple) else [])))


def _log_decisions(reviews: list[pauses.Question], decisions: Any) -> Iterator[bool]:
    for review, decision in zip(reviews, decisions, strict=False):
        match decision:
            case {"type": "approve"}:
                yield review.answer("approved")
            case {"type": "edit", "edited_action": {"name": name, "args": args}} if name == review.action:
                yield review.answer("approved", args=args)
            case {"type": "reject"}:
                yield review.answer("rejected", note=decision.get("message"))
            case _:  # The person answered in the tool's place, or chose another tool.
                yield review.answer("rejected", value=decision)


def _rebind(old: object, new: object) -> None:
    """Have the modules that imported `old` by name, before capture began, use `new`."""
    for module in list(sys.modules.values()):
        with contextlib.suppress(AttributeError):
            names = object.__getattribute__(module, "__dict__")  # `vars` would load a lazy module.
            names.update({name: new for name, value in list(names.items()) if value is old})
