"""Scratch projects for agents to work in, and ways to see that nothing real has changed."""

import contextlib
import os
import socket
import stat
import subprocess
import sys
import threading
from pathlib import Path

from support import ROOT, program

ORDINARY_USER = 4242
FILES = {
    "calc.py": "def add(a, b):\n    return a - b\n\n\ndef mul(a, b):\n    return a * b\n",
    "test_calc.py": (
        "import unittest\n\nimport calc\n\n\nclass Calc(unittest.TestCase):\n"
        "    def test_add(self):\n        self.assertEqual(calc.add(2, 3), 5)\n"
    ),
    "README.md": "A calculator.\n",
    ".gitignore": "__pycache__/\n*.db\nbuild/\n.env\n",
}
FIX = "sed -i 's/a - b/a + b/' calc.py"
TEST = f"{sys.executable} -m unittest"


def git(*words, cwd=None):
    identity = ["-c", "user.name=Tester", "-c", "user.email=tester@example.com", "-c", "safe.directory=*"]
    return subprocess.run(["git", *identity, *words], cwd=cwd, check=True, capture_output=True, text=True).stdout


def new_project(folder, files=FILES):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git("init", "-q", "-b", "main", cwd=folder)
    git("config", "user.name", "Tester", cwd=folder)
    git("config", "user.email", "tester@example.com", cwd=folder)
    git("add", ".", cwd=folder)
    git("commit", "-qm", "Start", cwd=folder)
    return folder


def snapshot(folder, without=(".tracestore",)):
    """Each path's mode and content."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in without]
        for path in (Path(parent, name) for name in (*folders, *files)):
            mode = path.lstat().st_mode
            content = path.readlink() if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
            found[str(path.relative_to(folder))] = (mode, content)
    return found


@contextlib.contextmanager
def listening(path=None):
    """A server of the test's own, on loopback or a Unix socket. Gives its address, and a list of its requests."""
    seen = []

    def serve():
        with contextlib.suppress(OSError):
            while True:
                with server.accept()[0] as connection:
                    seen.append(connection.recv(65536))
                    connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 4\r\nconnection: close\r\n\r\nreal")

    family, address = (socket.AF_UNIX, str(path)) if path else (socket.AF_INET, ("127.0.0.1", 0))
    with socket.create_server(address, family=family) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield (address if path else f"127.0.0.1:{server.getsockname()[1]}"), seen
        server.shutdown(socket.SHUT_RDWR)


def as_ordinary_user(folder):
    """Words that run a command as a user who is not root, and who owns `folder`."""
    if os.geteuid() != 0:
        return []
    subprocess.run(["chown", "-R", f"{ORDINARY_USER}:{ORDINARY_USER}", folder], check=True)
    # Python, this project or the folder may lie in root's own, so the user is shown just those.
    needed = sorted({Path(sys.base_prefix).resolve(), ROOT.resolve(), Path(folder).resolve()})
    closed = {path: [one for one in path.parents if not one.stat().st_mode & stat.S_IXOTH] for path in needed}
    mounts = [word for outermost in {own[-1] for own in closed.values() if own} for word in ("--tmpfs", outermost)]
    for path in (path for path in needed if closed[path]):
        for parent in reversed(path.parents):
            mounts += ["--perms", "755", "--dir", parent]
        mounts += ["--bind", path, path]
    user = [program("setpriv"), f"--reuid={ORDINARY_USER}", f"--regid={ORDINARY_USER}", "--clear-groups"]
    return [*map(str, [program("bwrap"), "--dev-bind", "/", "/", "--die-with-parent", *mounts]), *user]
