"""What tools write to a LangGraph store. A replay writes it again where that is harmless, and else says it did not."""

from importlib import import_module
from typing import Any

from tracestore.capture.seams import Args, Replacement, capturing, seam, seam_subclasses
from tracestore.events import Effect
from tracestore.events.gaps import SKIPPED
from tracestore.recording.pauses import FrameworkStep


def adapt(base: Any) -> None:
    def redo(**facts: Any) -> Args:
        if "value" in facts and _is_disposable(store := _graphs_store()):
            store.batch([base.PutOp(tuple(facts["namespace"]), facts["key"], facts["value"])])
        elif scope := capturing():
            step.log(**facts)
            place = "/".join([*facts["namespace"], facts["key"]])
            scope.log(Effect(kind=SKIPPED, target=f"{scope.within[-1][0]}'s write to {place} in LangGraph's store"))
        return facts

    step = FrameworkStep("store.put", redo)

    def note(store: Any, namespace: Any, key: Any, value: Any = None, *more: Any, **options: Any) -> None:
        kept = {"value": value} if _is_disposable(store) and store is _graphs_store() else {}
        step.log(namespace=list(map(str, namespace)), key=str(key), **kept)

    def plan_batch(original: Any, store: Any, ops: Any) -> Replacement:
        ops = list(ops)
        for op in ops:
            if isinstance(op, base.PutOp):
                note(store, *op)
        return lambda: original(store, ops)

    for name in ("batch", "abatch"):
        seam_subclasses(base.BaseStore, name)(plan_batch)
    for name in ("aput", "adelete"):  # These leave the batch to a task that knows nothing of the tool.
        seam(import_module("langgraph.store.base.batch").AsyncBatchedBaseStore, name)(
            lambda original, *args, **kwargs: note(*args, **kwargs)
        )


def _graphs_store() -> Any:
    try:
        return import_module("langgraph.config").get_store()
    except (ImportError, RuntimeError, KeyError):  # No graph is running.
        return None


def _is_disposable(store: Any) -> bool:
    """Whether a write reaches nothing outside the process. A store with an index asks a model for embeddings."""
    return type(store) is import_module("langgraph.store.memory").InMemoryStore and not store.index_config
