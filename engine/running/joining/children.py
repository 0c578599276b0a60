"""Pass the invitation on to the processes that a driven run starts."""

import functools
import os
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from tracestore.capture.audit import is_called_from
from tracestore.capture.effects import AGENT_PARTS
from tracestore.capture.imports import when_imported
from tracestore.capture.seams import Replacement, capturing, seam
from tracestore.engine.running.joining.invitation import Invitation, invited
from tracestore.engine.running.joining.proxy_variables import passed_on
from tracestore.engine.running.session_runs import ChildRunFactory
from tracestore.recording.scope import JOIN_VARIABLE

ARGUMENTS_BEFORE_ENV = 11
"""How many of `Popen.__init__`'s positional arguments come before `env`."""


@functools.cache
def invite_children() -> None:
    """From now on, a Python that a driven run starts joins that run."""
    when_imported("subprocess", _wrap_popen)


def _wrap_popen(subprocess: Any) -> None:
    """Tell each child which call started it, so that a replay which serves that call uses up the child's too."""

    @seam(subprocess.Popen, "__init__")
    def _(original: Any, *args: Any, **kwargs: Any) -> Replacement:
        environment: Mapping[str, str] = os.environ if kwargs.get("env") is None else kwargs["env"]
        here = capturing()
        if len(args) > ARGUMENTS_BEFORE_ENV or not (here and isinstance(here.run.nest, ChildRunFactory)):
            return None
        session = here.run.nest.session
        if session.is_of_block and environment.get(JOIN_VARIABLE) == os.environ.get(JOIN_VARIABLE):
            environment = invited(session, environment)
        elif session.setup.given and JOIN_VARIABLE not in environment and not is_called_from(*AGENT_PARTS):
            environment = invited(session, environment)  # Or the child would reach the real tools.
        if str(session.folder) not in environment.get(JOIN_VARIABLE, ""):
            return None  # The program has dropped it, or a `tracestore record` inside this one has made its own.
        here.run.journal.share()
        own, child = msgspec.json.decode(environment[JOIN_VARIABLE], type=Invitation), here.branch()
        # The proxy cannot tell which call a request belongs to, and a served tool call makes none.
        if child.parent is None:
            environment = passed_on(environment)
        invitation = replace(own, slot=here.run.nest.slot, parent=child.parent, lane=child.lane, strand=child.strand)
        kwargs["env"] = {**environment, JOIN_VARIABLE: invitation.to_text()}
        # Not a lambda: a frame of the engine's would make the start of the child look like our own doing.
        return functools.partial(original, *args, **kwargs)
