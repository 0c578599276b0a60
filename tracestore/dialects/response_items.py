"""The items of OpenAI Responses that are calls, and those that are their results."""

from typing import Any

from tracestore.dialects.neutral import Body, Requested, Turn, arguments, dig, objects, result_turn

_NOT_ARGUMENTS = {"type", "id", "call_id", "name", "status", "caller", "created_by", "execution", "error"}
_NOT_ARGUMENTS |= {"container_id", "pending_safety_checks"}
_RESULT_FIELDS = ("output", "outputs", "result", "results")
_OUTCOMES = {"completed": True, "failed": False, "incomplete": False}

# A computer's result can only be a picture. This is one transparent pixel.
_BLANK_SCREEN = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAAC0lEQVR42mNgAAIAAAUAAen63NgAAAAASUVORK5CYII="
)


def is_call(item: Any) -> bool:
    """Kinds that are not known here count too, so that a new kind of action is never overlooked."""
    # A search for tools only loads their definitions.
    return str(dig(item, "type")).endswith("_call") and item["type"] != "tool_search_call"


def is_result(item: Any) -> bool:
    return str(dig(item, "type")).endswith("_call_output")


def is_hosted(call: Body) -> bool:
    """Whether the provider runs it. An agent could not answer a call that has no `call_id`."""
    is_answerable = "call_id" in call or call["type"] == "function_call"
    return not is_answerable or dig(call, "environment", "type") not in (None, "local")


def reference(item: Body) -> Any:
    """What a call and its result have in common."""
    return item.get("call_id", item.get("id"))


def requested(call: Body) -> Requested:
    """A built-in tool is named after its kind of item: `shell`, `apply_patch`, `web_search` and so on."""
    return Requested(reference(call), str(call.get("name") or call["type"].removesuffix("_call")), _arguments(call))


def _arguments(call: Body) -> Any:
    if "arguments" in call or call["type"] == "function_call":
        return arguments(call.get("arguments"))
    if call["type"] == "custom_tool_call":
        return {"input": call.get("input")}
    given = call.get("operation") or call.get("action")
    if not isinstance(given, dict):
        given = {key: value for key, value in call.items() if key not in _NOT_ARGUMENTS and key not in _RESULT_FIELDS}
    return {key: value for key, value in given.items() if value is not None}


def result(item: Body) -> Turn:
    if item["type"] == "shell_call_output":
        return _shell_result(item)
    # On the other kinds, `completed` says that the item is whole, and nothing of how the tool fared.
    is_telling = item["type"] == "apply_patch_call_output" or item.get("status") == "failed"
    return result_turn(reference(item), item.get("output"), _outcome(item) if is_telling else None)


def _outcome(item: Body) -> bool | None:
    return _OUTCOMES.get(str(item.get("status")))


def _shell_result(item: Body) -> Turn:
    """What the commands printed, followed by the outcome of each that failed."""
    commands = objects(item.get("output"))
    if not commands:
        return result_turn(reference(item), item.get("output"), False if _outcome(item) is False else None)
    printed = [text for command in commands for text in (command.get("stdout"), command.get("stderr")) if text]
    outcomes = objects([command.get("outcome") for command in commands])
    failures = [outcome for outcome in outcomes if outcome.get("exit_code") or outcome.get("type") == "timeout"]
    if failures or _outcome(item) is False:
        return result_turn(reference(item), [*printed, *failures], False)
    all_exited = all(dig(command, "outcome", "exit_code") == 0 for command in commands)
    return result_turn(reference(item), printed, True if all_exited else None)


def own_result(call: Body) -> Turn | None:
    """The result that a hosted call holds in its own item, once it has ended."""
    content = next((call[key] for key in _RESULT_FIELDS if call.get(key) is not None), None)
    if error := call.get("error"):
        return result_turn(reference(call), dig(error, "message") or dig(error, "content") or error, False)
    # An MCP call need not have a status.
    ok = True if call.get("status") is None and content is not None else _outcome(call)
    return None if ok is None or "call_id" in call else result_turn(reference(call), content, ok)


def with_result(item: Body, call_id: Any, text: str, failed: bool) -> Body:
    """Nothing of the earlier result stays, so two items that get the same result differ only in their ids."""
    kind = item.get("type")
    if kind == "shell_call_output":
        command = {"stdout": text, "stderr": "", "outcome": {"type": "exit", "exit_code": int(failed)}}
        kept = {key: value for key, value in item.items() if key not in ("status", "shell_output", "provider_data")}
        return {**kept, "output": [command]}
    if kind == "apply_patch_call_output":
        return {**item, "output": text, "status": "failed" if failed else "completed"}
    if kind == "computer_call_output":
        picture = text if text.startswith(("data:image/", "https://")) else _BLANK_SCREEN
        return {**item, "output": {"type": "computer_screenshot", "image_url": picture}}
    return {**item, "output": text}
