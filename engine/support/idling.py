"""What the main thread of a server does while others answer."""

import time
from typing import NoReturn


def idle() -> NoReturn:
    """Until a signal's handler raises. A signal that another thread takes wakes no sleep here, so each is short."""
    while True:
        time.sleep(0.1)
