"""A flight recorder for AI agents: record once, then query, check and diff without calling a model.

Analyses are in `tracestore.engine`, and the event types in `tracestore.events`.
"""

from typing import TYPE_CHECKING

from tracestore.errors import (
    DamageWarning,
    FormatError,
    InputError,
    LimitError,
    QueryError,
    ReplayError,
    RunNotFound,
    StoreError,
    ToolError,
    ToolTimeout,
    TracestoreError,
    Unknown,
    UnknownWarning,
)
from tracestore.lazy import exports
from tracestore.version import __version__

if TYPE_CHECKING:
    from tracestore.archive.manifest import Claim
    from tracestore.dialects import Turn
    from tracestore.housekeeping.merge import Merged
    from tracestore.housekeeping.prune import Pruned
    from tracestore.housekeeping.recovery import Recovered
    from tracestore.housekeeping.rewrite import Compacted
    from tracestore.importers.ingest import ImportReport
    from tracestore.index.result import Result
    from tracestore.index.snapshot import Table
    from tracestore.log.reader import Problem
    from tracestore.log.verify import Verification
    from tracestore.recording.grounds import believe
    from tracestore.recording.run import Run
    from tracestore.recording.settings import Capture
    from tracestore.recording.sources import Call, Reply, Source
    from tracestore.recording.tool import tool
    from tracestore.store import Store, open
    from tracestore.traces import FileChange, ModelCall, ToolCall, Trace, Violation
    from tracestore.traces.subscription import Subscription
    from tracestore.traces.updates import Update
    from tracestore.values import Object
    from tracestore.values.objects import register_codec

__all__ = [
    "Call",
    "Capture",
    "Claim",
    "Compacted",
    "DamageWarning",
    "FileChange",
    "FormatError",
    "ImportReport",
    "InputError",
    "LimitError",
    "Merged",
    "ModelCall",
    "Object",
    "Problem",
    "Pruned",
    "QueryError",
    "Recovered",
    "ReplayError",
    "Reply",
    "Result",
    "Run",
    "RunNotFound",
    "Source",
    "Store",
    "StoreError",
    "Subscription",
    "Table",
    "ToolCall",
    "ToolError",
    "ToolTimeout",
    "Trace",
    "TracestoreError",
    "Turn",
    "Unknown",
    "UnknownWarning",
    "Update",
    "Verification",
    "Violation",
    "__version__",
    "believe",
    "open",
    "register_codec",
    "tool",
]

__getattr__, __dir__ = exports(
    __name__,
    {
        "archive.manifest": "Claim",
        "dialects": "Turn",
        "housekeeping.merge": "Merged",
        "housekeeping.prune": "Pruned",
        "housekeeping.recovery": "Recovered",
        "housekeeping.rewrite": "Compacted",
        "importers.ingest": "ImportReport",
        "index.result": "Result",
        "index.snapshot": "Table",
        "log.reader": "Problem",
        "log.verify": "Verification",
        "recording.grounds": "believe",
        "recording.run": "Run",
        "recording.settings": "Capture",
        "recording.sources": "Call Reply Source",
        "recording.tool": "tool",
        "store": "Store open",
        "traces": "FileChange ModelCall ToolCall Trace Violation",
        "traces.subscription": "Subscription",
        "traces.updates": "Update",
        "values": "Object",
        "values.objects": "register_codec",
    },
)
