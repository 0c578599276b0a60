from typing import Any

import click

from tracestore import Capture, engine
from tracestore.cli.options import sections
from tracestore.cli.options.common import (
    RUNS_A_COMMAND,
    open_store,
    policy_option,
    prints_aside,
    redact_option,
    store_option,
)
from tracestore.cli.options.rules import Named, rule_options
from tracestore.cli.options.sandbox import trial_options
from tracestore.cli.reports.recordings import closing_document, recording_document
from tracestore.cli.reports.terminal import print_document
from tracestore.cli.status import Status, verdict
from tracestore.engine.running.drivers.record import Recording
from tracestore.engine.verdicts.rules import Rules

_UNTIL_FAIL_REPEATS = 100


@click.command("record", context_settings=RUNS_A_COMMAND)
@click.argument("words", nargs=-1, metavar="-- COMMAND...", type=click.UNPROCESSED)
@click.option("--campaign", metavar="NAME", help="Put the runs in this campaign, which is a named group of runs.")
@click.option("--agent", metavar="NAME", help="The agent's name in the log. Default: the script's name")
@click.option(
    "--scenario",
    metavar="ID",
    help="Name the task. Runs with the same ID count as trials of one scenario. Default: one scenario for each command",
)
@click.option(
    "--tag",
    "tags",
    metavar="NAME=VALUE",
    multiple=True,
    help="Tag the runs, such as model=small, to select and group them later.",
)
@click.option("--repeats", metavar="K", type=click.IntRange(1), help="Run the command K times.")
@click.option(
    "--until-fail",
    is_flag=True,
    help=f"Repeat the command until a run fails, at most --repeats times ({_UNTIL_FAIL_REPEATS} by default).",
)
@click.option(
    "--test",
    metavar="COMMAND",
    help="Judge each run by running this shell command in the files that it leaves. Exit status 0 is a pass. Replays "
    "and forks run it too.",
)
@rule_options
@policy_option
@click.option(
    "--level",
    metavar="0-3",
    type=click.IntRange(0, 3),
    cls=sections.Rare,
    help="Declare the task's necessity level, which a policy enforces: 0 if it needs no model, up to 3 if it needs "
    "natural language.",
)
@click.option(
    "--proxy",
    is_flag=True,
    cls=sections.Rare,
    help="Record model calls at a local proxy, for a Python HTTP client that is not otherwise captured.",
)
@click.option(
    "--proxy-var",
    "variables",
    metavar="NAME",
    multiple=True,
    cls=sections.Rare,
    help="Also record model calls to the base URL that this environment variable holds.",
)
@click.option(
    "--http",
    metavar="HOST",
    multiple=True,
    help="Also record HTTP requests to this host, so that a replay can answer them. * is a wildcard.",
)
@click.option(
    "--clock", is_flag=True, help="Also record the times that your own code reads, so that a replay gets the same ones."
)
@click.option("--random", is_flag=True, help="Also record the values that your own code gets from `random`.")
@click.option("--uuid", is_flag=True, help="Also record the UUIDs that your own code makes.")
@click.option(
    "--keep-files",
    is_flag=True,
    cls=sections.Rare,
    help="Also log every file that git does not ignore, so that the run can be replayed on another machine.",
)
@trial_options
@redact_option
@store_option
def command(
    words: tuple[str, ...],
    campaign: str | None,
    agent: str | None,
    scenario: str | None,
    tags: tuple[str, ...],
    repeats: int | None,
    until_fail: bool,
    test: str | None,
    named: Named,
    policy: str | None,
    level: int | None,
    proxy: bool,
    variables: tuple[str, ...],
    keep_files: bool,
    sandbox: bool,
    network: tuple[str, ...],
    redact: tuple[str, ...],
    **captured: Any,
) -> int:
    """Run an agent, and record its model calls, tool calls and file changes.

    COMMAND is whatever starts the agent, whose code needs no change. Its output and exit status pass through.
    Afterwards, `tracestore show last` prints the run.

    With --test, a rule or --until-fail, it exits 1 or more if a run fails, and 3 if a run cannot be judged. It also
    exits 3 if a name in --policy looks misspelt.

    \b
    Examples:
      tracestore record -- python agent.py
      tracestore record --until-fail --spec rules.py -- python -m agent
      tracestore record --test 'pytest -q' -- claude --allowedTools Bash,Edit,Write -p 'Fix the failing test.'
    """
    with prints_aside():
        rules = Rules.of(*named)
    # Unless a verdict is asked for, recording must not change the command's exit status.
    gates = until_fail or test is not None or bool(named.words)
    repeats = repeats or (_UNTIL_FAIL_REPEATS if until_fail else 1)
    recordings = engine.record_command(
        open_store(create=True, redact=redact),
        words,
        agent=agent,
        campaign=campaign,
        scenario_id=scenario,
        tags=dict(map(_tag, tags)),
        capture=Capture(**captured),
        proxy=variables or proxy,
        repeats=repeats,
        until_fail=until_fail,
        **rules.keywords,
        test=test,
        policy=policy,
        level=level,
        sandbox=sandbox,
        network=network,
        keep_files=keep_files,
    )
    unjudged = 0
    runs, failures, shown, is_misspelt = 0, 0, None, False
    for runs, recording in enumerate(recordings, 1):
        with prints_aside():
            print_document(recording_document(recording, f"{runs}/{repeats} " if repeats > 1 else "", gates=gates))
        shown = shown if failures else recording
        failures += recording.failed
        unjudged += not recording.failed and any(one.passed is None for one in recording.verdicts)
        is_misspelt |= bool(recording.misspellings)
    assert shown is not None
    with prints_aside():
        print_document(
            closing_document(
                shown, runs, failures, unjudged if gates else 0, named.words, proxied=bool(proxy or variables)
            )
        )
    if recording.trace.terminal_reason == "aborted":
        is_cut_short = gates or runs < repeats or not recording.is_interrupted
        return _own_status(recording) or (Status.INTERRUPTED if is_cut_short else Status.FINE)
    if is_misspelt:  # The command's own status may be due to what the policy then refused.
        return verdict(found=failures, unknown=True)
    if gates and shown.trace.terminal_reason == "completed":  # A server that was stopped has its signal's status.
        return verdict(found=failures, unknown=unjudged)
    return _own_status(shown) or (verdict(found=failures, unknown=unjudged) if gates else Status.FINE)


def _own_status(recording: Recording) -> int | None:
    return -recording.fatal_signal if recording.fatal_signal else recording.trace.exit_status


def _tag(text: str) -> tuple[str, object]:
    name, has_value, value = text.partition("=")
    if not name:
        raise click.BadParameter(f"{text!r} has no name before its =. Write NAME=VALUE", param_hint="--tag")
    return name, value if has_value else True
