from functools import partial

import click

from tracestore import ReplayError, engine
from tracestore.cli.options.common import RUNS_A_COMMAND, open_store, policy_option, redact_option, store_option
from tracestore.cli.reports.text import inert
from tracestore.cli.status import Status, verdict


@click.command("mcp", context_settings=RUNS_A_COMMAND)
@click.argument("words", nargs=-1, metavar="[-- SERVER...]", type=click.UNPROCESSED)
@click.option("--url", metavar="URL", help="Wrap this streamable HTTP server, in place of a command.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="The loopback port to serve HTTP on. Default: any"
)
@click.option("--replay", metavar="RUN", help="Answer from this run, and leave the server alone.")
@click.option("--name", metavar="NAME", help="What to call the server. Default: its command or its host.")
@click.option("--campaign", metavar="NAME", help="Group the run under this name.")
@policy_option
@redact_option
@store_option
def command(
    words: tuple[str, ...],
    url: str | None,
    port: int,
    replay: str | None,
    name: str | None,
    campaign: str | None,
    policy: str | None,
    redact: tuple[str, ...],
) -> Status:
    """Stand in front of an MCP server, and record or replay its tools. Give this to the client as the server.

    Under `record`, `replay` or `fork` it is part of that run. Otherwise it records a run of its own.

    \b
    Examples:
      tracestore mcp -- python server.py
      tracestore mcp --url http://127.0.0.1:8000/mcp --port 8001
      tracestore mcp --replay last
    """
    opener = partial(open_store, create=not replay, redact=redact)
    try:
        misspellings = engine.wrap_mcp(
            opener, words, url=url, port=port, replay=replay, name=name, campaign=campaign, policy=policy, say=_say
        )
    except ReplayError as error:
        _say(str(error))
        return Status.FINDING
    for one in misspellings:
        _say(one)
    return verdict(unknown=misspellings)


def _say(text: str) -> None:
    click.echo(f"tracestore: {inert(text, lines=True)}", err=True)
