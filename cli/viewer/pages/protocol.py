"""A protocol as a state machine, with a shortest counterexample among the runs drawn on it."""

from tracestore import InputError, engine
from tracestore.cli.reports.protocols import doubts
from tracestore.cli.viewer.site import Asked, Page, Site
from tracestore.engine.verdicts.protocols.diagram import diagram

_STATES_MAX = 60


def page(site: Site, asked: Asked) -> Page:
    # Only the spec's protocols can be named, since a name that stood for a file would let a URL run code.
    name = asked.get("name", next(iter(site.protocols()), None))
    if name is None or (protocol := site.protocols().get(name)) is None:
        raise InputError("there is no such protocol. Give one to `view` with --spec or --invariant")
    found = engine.refine(protocol, site.store.traces(site.select(asked)))
    states = diagram(protocol.normal, found.counterexample.trace if found.counterexample else (), _STATES_MAX)
    command = site.command(
        "check", campaign=asked.get("campaign"), agent=asked.get("agent"), spec=site.named.spec, invariant=name
    )
    return Page(
        "protocol", name, command, {"protocol": name, "found": found, "states": states, "doubts": doubts(found.unknown)}
    )
