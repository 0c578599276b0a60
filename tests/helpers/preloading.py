"""Run the command in a fork of a process that has imported it already, since importing takes most of its time.

`preloading.py ADDRESS WORD...` stands in for `tracestore WORD...`. It hands its streams, folder and environment to the
server, and ends as the command did. It starts for every command, so it imports little.
"""

import marshal
import os
import socket
import sys

TIMEOUT_S = 120


def ask(address, *words):
    with socket.socket(socket.AF_UNIX) as server, server.makefile("rb") as answer:
        server.connect(address)
        socket.send_fds(server, [b"."], [0, 1, 2])
        server.sendall(marshal.dumps((words, os.getcwd(), dict(os.environ))))  # noqa: PTH109
        status = marshal.load(answer)
    if status < 0:
        os.kill(os.getpid(), -status)
    os._exit(status)


def serve(descriptor, command):
    """One command at a time. Only a fork leaves the loop, and it exits as any interpreter does."""
    import gc
    import signal

    main = _load()
    gc.freeze()
    with socket.socket(fileno=descriptor) as listener:
        while True:
            with listener.accept()[0] as client, client.makefile("rb") as request:
                _, streams, _, _ = socket.recv_fds(client, 1, 3)
                words, folder, environment = marshal.load(request)
                child = os.fork()
                for number, stream in enumerate(streams):
                    if not child:
                        os.dup2(stream, number)
                    os.close(stream)
                if not child:
                    break
                client.sendall(marshal.dumps(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])))
    signal.alarm(TIMEOUT_S - 1)  # Killing the stand-in would not end this.
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[:], sys.path[0] = [command, *words], os.path.dirname(command)  # noqa: PTH120
    main()


def _load():
    import pkgutil
    from importlib import import_module

    from tracestore import engine
    from tracestore.cli.main import main

    # As on a plain install. deepdiff imports these if it can, and they start threads, which a fork would lose.
    sys.modules.update(pandas=None, polars=None)
    import_module("deepdiff")
    del sys.modules["pandas"], sys.modules["polars"]
    for name in engine.__all__:
        getattr(engine, name)
    for package in map("tracestore.{}".format, ("index", "importers", "cli.commands", "cli.reports")):
        for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
            import_module(module.name)
    return main


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        serve(int(sys.argv[2]), sys.argv[3])
    else:
        ask(*sys.argv[1:])
