"""Stand-ins on a command's PATH for the known programs that only an argument can point at the proxy.

A wrapper script runs the stand-in, which has this module change the arguments and then becomes the real program.
"""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from tracestore.engine.running.proxies.routes import Routes
from tracestore.engine.support.coding_agents import PROFILES
from tracestore.engine.support.coding_agents.profile import Launch
from tracestore.recording.scope import JOIN_VARIABLE

_FOLDER = "launchers"
_ROUTES_VARIABLE = "TRACESTORE_ROUTES"
_SCRIPT = """#!/bin/sh
words=$({join}= PYTHONPATH={path} {python} -P -m {module} {command} "$@" 2>/dev/null) && eval "set -- $words"
exec {real} "$@"
"""


def with_launchers(launch: Launch, routes: Routes, folder: Path, inner_folder: Path) -> Mapping[str, str]:
    """The environment, with a stand-in for each installed program that needs one.

    They are written in `folder`, which the command sees as `inner_folder`.
    """
    path, bare = launch.environment.get("PATH", os.defpath), launch._replace(arguments=[])
    installed = [(profile, real) for profile in PROFILES if (real := shutil.which(profile.command, path=path))]
    needed = [(profile.command, real) for profile, real in installed if profile.redirected(bare, routes.to)]
    for command, real in needed:
        words = {"python": sys.executable, "command": command, "real": str(launch.cwd / real)}
        words["path"] = os.environ.get("PYTHONPATH", "")  # The wrapper's own may not suit our Python.
        script = _SCRIPT.format(join=JOIN_VARIABLE, module=__name__, **{key: shlex.quote(words[key]) for key in words})
        launcher = folder / _FOLDER / command
        launcher.parent.mkdir(exist_ok=True)
        launcher.write_bytes(os.fsencode(script))
        launcher.chmod(0o700)
    if not needed:
        return launch.environment
    path = os.pathsep.join([str(inner_folder / _FOLDER), path])
    return {**launch.environment, "PATH": path, _ROUTES_VARIABLE: json.dumps(routes.by_upstream())}


def _print_redirected(command: str, *arguments: str) -> None:
    [profile] = [profile for profile in PROFILES if profile.command == command]
    routes = json.loads(os.environ[_ROUTES_VARIABLE])
    words = profile.redirected(Launch(list(arguments), Path.cwd(), os.environ), lambda url: routes.get(url.rstrip("/")))
    sys.stdout.buffer.write(os.fsencode(shlex.join(words)))


if __name__ == "__main__":
    _print_redirected(*sys.argv[1:])
