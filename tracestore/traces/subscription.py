"""Hand a live stream to a function, on a thread that belongs to no run."""

import contextvars
import logging
import threading
from collections.abc import Callable

from tracestore.traces.live import POLL_S, Follower
from tracestore.traces.updates import Update


class Subscription:
    """A callback that is given live updates, from `Store.subscribe`. Leaving a `with` block stops it."""

    def __init__(
        self, follower: Follower, callback: Callable[[Update], object], leave_runs: Callable[[], None]
    ) -> None:
        self.error: BaseException | None = None
        """The first thing that the callback raised, or what kept the log from being read."""
        self._follower = follower
        self._callback = callback
        self._stopping = threading.Event()
        # Otherwise the callback's own calls would be recorded, and its thread would renumber the agent's.
        outside = contextvars.Context()
        outside.run(leave_runs)
        self._thread = threading.Thread(target=outside.copy().run, args=[self._serve], name="subscriber", daemon=True)
        outside.run(self._thread.start)

    def __enter__(self) -> "Subscription":
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self, timeout: float | None = None) -> bool:
        """Deliver what has been logged by now, and end. False if that was not over in `timeout` seconds."""
        self._stopping.set()
        if threading.current_thread() is not self._thread:
            self._thread.join(timeout)
        return not self._thread.is_alive()

    def _serve(self) -> None:
        try:
            while not self._follower.is_finished:
                is_last = self._stopping.wait(POLL_S)
                # A clock can be a little ahead of the time, and then its event waits for one more poll.
                for _ in range(2 if is_last else 1):
                    for update in self._follower.poll():
                        self._deliver(update.decoded())
                if is_last:
                    return
        except Exception as error:
            self.error = self.error or error
            logging.getLogger("tracestore").error("tracestore: a subscription has ended: %s", error)

    def _deliver(self, update: Update) -> None:
        try:
            self._callback(update)
        except BaseException as error:
            if self.error is None:
                self.error = error
                logging.getLogger("tracestore").exception("tracestore: a subscriber raised. It gets later events still")
