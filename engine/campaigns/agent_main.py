"""One of a target's agents as a program, so that replays and forks treat it as any recorded command."""

import random
import sys
from pathlib import Path

from msgspec.structs import replace

from tracestore.engine.campaigns.target import load_target
from tracestore.engine.running.sources.env import perform, random_seed
from tracestore.engine.running.sources.meter import Meter
from tracestore.engine.running.subprocess.invitation import join
from tracestore.engine.scenarios.setting import setting_of
from tracestore.errors import InputError
from tracestore.recording import scope


def main(path: str, name: str) -> None:
    session, here, scope.ambient = join(), scope.ambient, None  # What the target does as it loads is no run's.
    if session is None or here is None or not isinstance(meter := here.run.meter, Meter):
        sys.exit("this runs only under `tracestore replay` or `fork`, of a campaign's run")
    try:
        assert session.setup.given is not None
        target = load_target(replace(setting_of(session.setup.given), target=path, spec=None, cwd=str(Path.cwd())))
        agent = target.agents([name])[name]
    except InputError as error:
        sys.exit(f"error: {error}")
    scope.ambient = here
    random.seed(random_seed(session.recording_map.recordings[session.top.recorded_id or ""].start))
    try:
        perform(agent, here.run, meter, target.tools())
    finally:
        target.release(agent)


if __name__ == "__main__":
    main(*sys.argv[1:])
