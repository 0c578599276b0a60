"""One trace's spans as a forest. Parents may be missing or form a loop, and a chain may be of any length."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from tracestore.dialects.otel.operation import Operation
from tracestore.events import Span


@dataclass(eq=False, slots=True)
class Node:
    """A span in its tree."""

    span: Span
    operation: Operation
    parent: "Node | None" = None
    children: list["Node"] = field(default_factory=list)
    depth: int = 0

    @property
    def error(self) -> str | None:
        """What went wrong, if the span failed. An exception that it merely recorded may have been handled."""
        span, exception = self.span, self.operation.exception
        kind = self.operation.attributes.text("error.type")
        if span.status != "error" and (span.status == "ok" or not kind):
            return None
        recorded = ": ".join(filter(None, map(exception.text, ("exception.type", "exception.message"))))
        return span.status_message or recorded or kind or "failed"


def forest(spans: Iterable[Span]) -> list[Node]:
    """Every span once, each before its children, and siblings by their start."""
    latest = {span.span_id: span for span in sorted(spans, key=lambda span: not span.is_open)}
    ordered = sorted(latest.values(), key=lambda span: (span.start_ns or 0, span.end_ns or 0, span.span_id))
    nodes = {span.span_id: Node(span, Operation(span.name, span.attributes, span.events)) for span in ordered}
    for node in nodes.values():
        if parent := nodes.get(node.span.parent_span_id or ""):
            node.parent = parent
            parent.children.append(node)
    walked: dict[Node, None] = {}
    # What no walk from the top reaches is in or under a loop, which is cut.
    for top in sorted(nodes.values(), key=lambda node: node.parent is not None):
        if top in walked:
            continue
        if top.parent:
            top.parent.children.remove(top)
            top.parent = None
        stack = [top]
        while stack:
            node = stack.pop()
            walked[node] = None
            node.depth = node.parent.depth + 1 if node.parent else 0
            stack += reversed(node.children)
    return list(walked)


def missing_parents(nodes: list[Node]) -> set[str]:
    return {node.span.parent_span_id for node in nodes if node.span.parent_span_id and not node.parent}
