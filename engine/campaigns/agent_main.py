"""One of a target's agents as a program, so that replays and forks treat it as any recorded command."""

import atexit
import random
import sys
from pathlib import Path

from msgspec.structs import replace

from tracestore.engine.campaigns.target import load_target
from tracestore.engine.running import modes
from tracestore.engine.running.joining.join import join
from tracestore.engine.running.replay.packed_runs import SessionRecordings
from tracestore.engine.running.sources.env import Env, perform, random_seed
from tracestore.engine.running.sources.meter import Meter
from tracestore.engine.scenarios.setting import setting_of
from tracestore.errors import InputError
from tracestore.recording import scope
from tracestore.recording.run import with_sources


def main(path: str, name: str) -> None:
    session, here, scope.ambient = join(), scope.ambient, None  # What the target does as it loads is no run's.
    if session is None or here is None or not isinstance(meter := here.run.meter, Meter):
        sys.exit("this runs only under `tracestore replay` or `fork`, of a campaign's run")
    try:
        assert session.setup.given is not None
        target = load_target(replace(setting_of(session.setup.given), target=path, spec=None, cwd=str(Path.cwd())))
        agent, functions = target.agents([name])[name], target.functions(meter.scenario)
    except InputError as error:
        sys.exit(f"error: {error}")
    if functions and session.setup.plan:
        functions.run_again(session.setup.plan)
        here = with_sources(here, modes.with_functions(here.run.sources, functions))
        atexit.register(here.run.leave_streams)
    scope.ambient = here
    random.seed(random_seed(SessionRecordings.of(session).by_id[session.top.recorded_id or ""].start))
    try:
        perform(agent, Env(here.run, meter, target.tools(), functions))
    finally:
        target.release(agent)


if __name__ == "__main__":
    main(*sys.argv[1:])
