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
from tracestore.engine.oversight.policy import AboveAutonomy, Effect, OnTimeout, Policy, Rule, Test, Then
from tracestore.engine.scenarios.scenario import Written
from tracestore.engine.scenarios.validation import converted
from tracestore.engine.user_files import UserFile
from tracestore.errors import InputError
from tracestore.values import Plain, decode, encode

PolicyLike: TypeAlias = Policy | Mapping[str, Any] | StrPath

_REVIEWERS = ("mailbox", "terminal", "none")
_CHOICES = {"then": get_args(Then), "above_autonomy": get_args(AboveAutonomy), "on_timeout": get_args(OnTimeout)}
_FUNCTION = "function"


def load_policy(given: PolicyLike) -> Policy:
    """From a dict or a `Policy`; from YAML or TOML; or from a Python file with `POLICY`."""
    if not isinstance(given, str | os.PathLike):
        return _checked(given)
    if (path := Path(given)).suffix == ".py":
        if "POLICY" not in (file := UserFile(path)).names:
            raise InputError(f"it defines no POLICY{file.hint(['POLICY'])}", str(path))
        return file.read("POLICY", _checked)
    from tracestore.engine.documents import Document

    document = Document(path)
    try:
        return _checked(document.value)
    except InputError as error:
        words = re.findall(r"[`'](\w+)[`']", error.cause)
        place = re.findall(r"\w+", found[1]) if (found := re.search(r" in `(.*?)`", error.cause)) else []
        line = document.line([int(key) if key.isdigit() else key for key in place], words[0] if words else None)
        raise InputError(error.cause, str(path), line) from None


def _checked(written: Any) -> Policy:
    if not isinstance(written, Mapping | Policy):
        raise InputError("a policy has fields such as effects, autonomy and rules, and this has none")
    try:
        policy = converted(dict(written) if isinstance(written, Mapping) else written, Policy)
    except InputError as error:
        wrong = re.search(r"(\w+)(?:\[[^]]*\])?`: Invalid enum value (.*)", error.cause)
        if wrong is None:
            raise
        choices = ", ".join(_CHOICES.get(wrong[1]) or get_args(Effect))
        raise InputError(error.cause.partition("Invalid enum")[0] + f"{wrong[2]} is none of {choices}") from None
    if not callable(policy.reviewer) and policy.reviewer not in _REVIEWERS:
        raise InputError(f"`reviewer` is {', '.join(_REVIEWERS)} or a function, not {policy.reviewer!r}")
    return replace(policy, rules=[_rule(rule, f"rules[{number}]") for number, rule in enumerate(policy.rules)])


def _rule(rule: Rule, place: str) -> Rule:
    if rule.when is not None and not callable(rule.when):
        raise InputError(f"`when` in `{place}` must be a Python function")
    return replace(rule, args={name: _test(wanted, f"{place}.args.{name}") for name, wanted in rule.args.items()})


def _test(wanted: Any, place: str) -> Any:
    """A dict is always a test, or a misspelt one would be a value that never matches."""
    if isinstance(wanted, list | tuple):
        raise InputError(f"for a choice of values in `{place}`, write {{one_of: [...]}}")
    if not isinstance(wanted, dict | Test):
        return wanted
    try:
        if (test := converted(wanted, Test)) == Test():
            raise InputError("it tests nothing")
        for pattern in filter(None, (test.matches, test.not_matches)):
            re.compile(pattern)
    except (InputError, re.error) as error:
        raise InputError(f"the test in `{place}` is wrong: {error}") from None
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
