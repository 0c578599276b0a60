"""Turn what people wrote into a policy, and a policy into what the log and other processes get."""

import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, get_args

import msgspec
from msgspec.structs import asdict, replace

from tracestore.arguments import StrPath
from tracestore.engine.running.oversight.policy import AboveAutonomy, Effect, OnTimeout, Policy, Rule, Test, Then
from tracestore.engine.scenarios.scenario import Written
from tracestore.engine.scenarios.validation import FieldError, converted
from tracestore.engine.support.user_files import UserFile
from tracestore.errors import InputError
from tracestore.values import Plain, decode, encode

PolicyLike: TypeAlias = Policy | Mapping[str, Any] | StrPath

_REVIEWERS = ("mailbox", "terminal", "none")
_CHOICES = {
    "then": get_args(Then),
    "above_autonomy": get_args(AboveAutonomy),
    "on_timeout": get_args(OnTimeout),
    **dict.fromkeys(("effect", "effects", "autonomy"), get_args(Effect)),
}
_FUNCTION = "function"


def load_policy(given: PolicyLike) -> Policy:
    """From a dict or a `Policy`; from YAML or TOML; or from a Python file with `POLICY`."""
    if not isinstance(given, str | os.PathLike):
        return _checked(given)
    if (path := Path(given)).suffix == ".py":
        if "POLICY" not in (file := UserFile(path)).names:
            raise InputError(f"it defines no POLICY{file.hint(['POLICY'])}", str(path))
        return file.read("POLICY", _checked)
    from tracestore.engine.support.data_files import Document

    document = Document(path)
    try:
        return _checked(document.value)
    except FieldError as error:
        raise InputError(error.cause, str(path), document.line(error.place, error.word)) from None


def _checked(written: Any) -> Policy:
    if not isinstance(written, Mapping | Policy):
        raise FieldError("a policy has fields such as effects, autonomy and rules, and this has none")
    policy = converted(dict(written) if isinstance(written, Mapping) else written, Policy, _CHOICES)
    if not callable(policy.reviewer) and policy.reviewer not in _REVIEWERS:
        cause = f"`reviewer` is {', '.join(_REVIEWERS)} or a function, not {policy.reviewer!r}"
        raise FieldError(cause, word="reviewer")
    return replace(policy, rules=[_rule(rule, number) for number, rule in enumerate(policy.rules)])


def _rule(rule: Rule, number: int) -> Rule:
    if rule.when is not None and not callable(rule.when):
        raise FieldError(f"`when` in `rules[{number}]` must be a Python function", ["rules", number], "when")
    return replace(rule, args={name: _test(wanted, number, name) for name, wanted in rule.args.items()})


def _test(wanted: Any, number: int, name: str) -> Any:
    """A dict is always a test, or a misspelt one would be a value that never matches."""
    place: list[str | int] = ["rules", number, "args", name]
    where = f"`rules[{number}].args.{name}`"
    if isinstance(wanted, list | tuple):
        raise FieldError(f"for a choice of values in {where}, write {{one_of: [...]}}", place)
    if not isinstance(wanted, dict | Test):
        return wanted
    try:
        if (test := converted(wanted, Test)) == Test():
            raise InputError("it tests nothing")
        for pattern in filter(None, (test.matches, test.not_matches)):
            re.compile(pattern)
    except (InputError, re.error) as error:
        word = error.word if isinstance(error, FieldError) else None
        raise FieldError(f"the test in {where} is wrong: {error}", place, word) from None
    return test


def to_plain(policy: Policy) -> Plain:
    """Of a function, only its name."""

    def plain(value: Any) -> Any:
        if isinstance(value, Written):
            defaults = _defaults(type(value))
            return {
                name: plain(item)
                for name, item in asdict(value).items()
                if name not in defaults or item != defaults[name]
            }
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(plain, value))
        return {_FUNCTION: getattr(value, "__name__", type(value).__name__)} if callable(value) else value

    return encode(plain(policy))


@cache
def _defaults(kind: type[Written]) -> dict[str, Any]:
    fields = [field for field in msgspec.structs.fields(kind) if not field.required]
    return {one.name: one.default_factory() if callable(one.default_factory) else one.default for one in fields}


def from_plain(plain: Plain) -> Policy:
    """A rule whose function is not at hand denies what it is asked about. Such a reviewer gives way to the mailbox."""

    def absent(call: Any) -> bool:
        raise LookupError("it is Python, which the log does not hold")

    fields = dict(decode(plain))
    fields["rules"] = [rule | {"when": absent} if "when" in rule else rule for rule in fields.get("rules", ())]
    return _checked(fields | ({"reviewer": "mailbox"} if isinstance(fields.get("reviewer"), dict) else {}))


def joining_policy(plain: Plain, file: str | None) -> Policy:
    """For a process of a recorded command. If it cannot run the file, it must not go on ungoverned."""
    try:
        return load_policy(file) if file else from_plain(plain)
    except InputError as error:
        return Policy(rules=[Rule("reject", why=f"the policy cannot be loaded: {error}")])
