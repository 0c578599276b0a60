"""A run as it is read back: its events in order, and its calls joined to their answers."""

from tracestore.traces.calls import ModelCall, ToolCall
from tracestore.traces.files import FileChange
from tracestore.traces.trace import Trace
from tracestore.traces.violation import Violation

__all__ = ["FileChange", "ModelCall", "ToolCall", "Trace", "Violation"]
