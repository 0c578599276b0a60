"""What recording needs from the layers above it. The package's `__init__`, which is above them all, fills these in."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tracestore.recording.settings import Capture

join: Callable[[], None]
"""Join this process to the run that its environment invites it to."""

install_capture: Callable[["Capture"], None]
"""Have other libraries' calls brought to the boundary."""
