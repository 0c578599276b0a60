"""A run that came from OpenTelemetry: its conversation, or the tree of its spans."""

from collections.abc import Iterator

from rich.text import Text

from tracestore import Trace
from tracestore.cli.reports.conversation import Conversation
from tracestore.cli.reports.terminal import console, say, say_lines
from tracestore.cli.reports.text import counted, duration, fold
from tracestore.traces.spans.stacks import find_calls
from tracestore.traces.spans.tree import forest
from tracestore.values import to_text

_INDENTS_MAX = 20


def print_span_run(trace: Trace, *, full: bool, as_tree: bool) -> None:
    width, spans = console().width, trace.spans
    say_lines(Conversation(trace, full=full, width=width).header())
    say()
    if as_tree:
        say_lines(_tree(trace, full))
        return
    say_lines(Conversation(Trace(trace.events[: -len(spans)]), full=full, width=width).lines())
    say_lines([Text(f"From {counted(len(spans), 'span')}, which --spans shows.", "dim")])


def _tree(trace: Trace, full: bool) -> Iterator[Text]:
    nodes = forest(trace.spans)
    counted_as = {call.nodes[0]: "tool call" if call.is_tool else "model call" for call in find_calls(nodes)}
    for node in nodes:
        span, indent = node.span, "  " * min(node.depth, _INDENTS_MAX)
        notes = [
            counted_as.get(node),
            duration((span.end_ns - span.start_ns) / 1e6) if span.start_ns and span.end_ns else None,
            "not ended" if span.is_open else None,
            "parent missing" if span.parent_span_id and not node.parent else None,
            f"{counted(span.dropped_attributes, 'attribute')} dropped" if span.dropped_attributes else None,
        ]
        yield Text.assemble(
            (f"{span.seq:>4} ", "dim"),
            (indent + fold(span.name, 100), "cyan" if node in counted_as else ""),
            (f"  ({', '.join(filter(None, notes))})" if any(notes) else "", "dim"),
            (f"  {fold(node.error, 200)}" if node.error else "", "red"),
        )
        for name, value in node.operation.attributes.by_name.items() if full else ():
            yield Text(f"       {indent}{fold(f'{name} = {to_text(value)}', None)}", "dim")
