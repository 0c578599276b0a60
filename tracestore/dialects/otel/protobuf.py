"""OTLP's binary encoding, through the official classes. They are an extra, and load on first use."""

import base64
from functools import cache
from importlib import import_module
from typing import Any

from tracestore.dialects.neutral import Body
from tracestore.errors import InputError

_IDS = ("traceId", "spanId", "parentSpanId")


class NotInstalled(InputError):
    """Raised when the extra that has the protobuf classes is missing."""


@cache
def _service() -> Any:
    try:
        from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
    except ImportError:
        raise NotInstalled("OTLP in protobuf needs an extra: pip install 'tracestore[otlp]'") from None
    return trace_service_pb2


def _runtime(module: str) -> Any:
    return import_module(f"google.protobuf.{module}")


def require() -> None:
    _service()


def read_request(data: bytes) -> Body:
    """A request as OTLP/JSON has it, but with ids in base64."""
    kind = _service().ExportTraceServiceRequest
    json_format, message = _runtime("json_format"), _runtime("message")
    try:
        request: Body = json_format.MessageToDict(kind.FromString(data), use_integers_for_enums=True)
    except (message.DecodeError, json_format.Error, RecursionError):
        raise InputError("this is not an ExportTraceServiceRequest in protobuf: it is damaged or cut short") from None
    return request


def write_request(request: Body) -> bytes:
    """A request in protobuf. Requests that are joined end to end read as one."""
    return _written(_with_base64_ids(request), _service().ExportTraceServiceRequest())


def write_response(response: Body) -> bytes:
    return _written(response, _service().ExportTraceServiceResponse())


def write_status(message: str) -> bytes:
    """A google.rpc.Status. Its `message` has the number and the type of this one's field, and needs no other extra."""
    return _written({"errorMessage": message}, _service().ExportTracePartialSuccess())


def _written(fields: Body, empty: Any) -> bytes:
    return bytes(_runtime("json_format").ParseDict(fields, empty).SerializeToString())


def _with_base64_ids(value: Any) -> Any:
    """A request with its ids in base64, since the stock parser would read hexadecimal as that."""
    if isinstance(value, list):
        return list(map(_with_base64_ids, value))
    if not isinstance(value, dict):
        return value
    return {
        key: base64.b64encode(bytes.fromhex(item)).decode() if key in _IDS else _with_base64_ids(item)
        for key, item in value.items()
    }
