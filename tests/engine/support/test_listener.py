"""Waiting until Ctrl-C."""

import signal
import threading

import pytest

from tracestore.engine.support.listener import idle


def test_a_signal_that_another_thread_takes_ends_the_wait():
    threading.Timer(0.2, lambda: signal.pthread_kill(threading.get_ident(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        idle()
