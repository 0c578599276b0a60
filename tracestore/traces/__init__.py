"""A run as it is read back: its events in order, and its calls joined to their answers.

- `trace` has `Trace`. Start there. It draws on `calls`, `costs`, `files`, `gaps`, and `unwitnessed` for the tool calls
  that show only in model traffic. `spans` makes a run's events from OpenTelemetry spans, and `unified` writes a patch.
- `conversation` reads a trace as who said what, and `messages` as plain text. Both take from `requests` what each
  request adds. `proposals` joins a trace's proposals to their decisions.
- `scores` picks the scores that say whether it succeeded.
- `stream` reads a run that is too large for a `Trace`, one event at a time.
- `live` follows runs as they are logged, as the `Update`s of `updates`, and `subscription` hands those to a callback.
"""

from tracestore.traces.calls import ModelCall, ToolCall
from tracestore.traces.files import FileChange
from tracestore.traces.trace import Trace
from tracestore.traces.violation import Violation

__all__ = ["FileChange", "ModelCall", "ToolCall", "Trace", "Violation"]
