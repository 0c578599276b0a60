"""Commands that a report suggests running next."""

import shlex

import click


def command_line(*words: str, spec: str | None = None) -> str:
    """A command to suggest, on the same store as this one."""
    ctx = click.get_current_context(silent=True)
    path = store_path(ctx) if ctx else None
    options = [*(["--spec", spec] if spec else []), *(["--store", path] if path else [])]
    own = words.index("--") if "--" in words else len(words)
    return shlex.join(["tracestore", *words[:own], *options, *words[own:]])


def store_path(ctx: click.Context) -> str | None:
    path: str | None = ctx.meta.get("store") or ctx.obj
    return path
