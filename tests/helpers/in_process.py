"""Run the command in the test's process, as if it had a process of its own.

It gets real pipes as its standard streams, so its children's output is seen too. What it changes is put back.
"""

import contextlib
import contextvars
import io
import logging
import os
import signal
import subprocess
import sys
import threading
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest

from tracestore.cli import main

_ROOT = Path(__file__).parents[2]
_OWN_CODE = [_ROOT / name for name in ("tracestore", "engine", "cli", "tests")]
_SHARED_CODE = tuple(f"{folder}{os.sep}" for folder in (sys.prefix, sys.base_prefix, *_OWN_CODE))
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP, signal.SIGALRM)
_HIDDEN_WARNINGS = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)


def run(argv, *, timeout, input=None, stdin=None, cwd=".", env=None):
    """Like `subprocess.run` with `capture_output` and `text`, for the `tracestore` command."""
    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as stack:
        stack.enter_context(isolated())
        stack.enter_context(_redirected(0, _input_descriptor(pool, input, stdin)))
        outputs = []
        for descriptor in (1, 2):
            reader, writer = os.pipe()
            outputs.append(pool.submit(_read, reader))
            stack.enter_context(_redirected(descriptor, writer))
        stack.enter_context(contextlib.chdir(cwd))
        stack.enter_context(_default_reporting())
        stack.enter_context(mock.patch.object(sys, "argv", argv))
        if env is not None:
            _set_environment(env)
        signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"{argv} ran for {timeout} s"))
        signal.alarm(timeout)
        stack.callback(signal.alarm, 0)
        status = contextvars.Context().run(_exit_status)  # A run that the test has open is not the command's.
    return subprocess.CompletedProcess(argv, status, *(output.result() for output in outputs))


@contextlib.contextmanager
def isolated():
    """Put back the environment, the signal handlers and the import path, and forget the user's modules."""
    environment, path, modules = dict(os.environ), list(sys.path), set(sys.modules)
    handlers = {number: signal.getsignal(number) for number in _SIGNALS}
    try:
        yield
    finally:
        for name in set(sys.modules) - modules:
            if _is_users(sys.modules[name]):
                del sys.modules[name]
        for entry in set(sys.path) - set(path):
            sys.path_importer_cache.pop(entry, None)
        sys.path[:] = path
        _set_environment(environment)
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _is_users(module):
    file = getattr(module, "__dict__", {}).get("__file__")
    return isinstance(file, str) and not file.startswith(_SHARED_CODE)


def _set_environment(environment):
    for name in set(os.environ) - set(environment):
        del os.environ[name]
    os.environ.update(environment)


def _exit_status():
    try:
        main.run()
    except SystemExit as stop:
        return stop.code or 0
    except Exception:
        traceback.print_exc()
        return 1
    return 0


def _input_descriptor(pool, text, file):
    if text is not None:
        reader, writer = os.pipe()
        pool.submit(_write, writer, text)
        return reader
    if file == subprocess.DEVNULL:
        return os.open(os.devnull, os.O_RDWR)
    return os.dup(file if isinstance(file, int) else file.fileno())


def _write(descriptor, text):
    with contextlib.suppress(BrokenPipeError), os.fdopen(descriptor, "w") as pipe:  # The command need not read it all.
        pipe.write(text)


def _read(descriptor):
    with os.fdopen(descriptor) as pipe:
        return pipe.read()


@contextlib.contextmanager
def _redirected(descriptor, replacement):
    """Put `replacement`, which this closes, behind a standard descriptor and behind its stream in `sys`."""
    name = ("stdin", "stdout", "stderr")[descriptor]
    original = os.dup(descriptor)
    os.dup2(replacement, descriptor)
    os.close(replacement)
    try:
        with (
            os.fdopen(descriptor, "rb" if name == "stdin" else "wb", closefd=False) as binary,
            io.TextIOWrapper(binary, line_buffering=name == "stderr") as stream,
            mock.patch.object(sys, name, stream),
        ):
            yield
    finally:
        os.dup2(original, descriptor)
        os.close(original)


@contextlib.contextmanager
def _default_reporting():
    """Warnings, log records and stray exceptions go to standard error, where pytest would keep them for itself."""
    with (
        warnings.catch_warnings(),
        mock.patch.object(logging.root, "handlers", []),
        mock.patch.object(threading, "excepthook", threading.__excepthook__),
        mock.patch.object(sys, "unraisablehook", sys.__unraisablehook__),
    ):
        warnings.resetwarnings()
        for category in _HIDDEN_WARNINGS:
            warnings.simplefilter("ignore", category)
        warnings.showwarning = lambda *warning: sys.stderr.write(warnings.formatwarning(*warning[:4]))
        yield
