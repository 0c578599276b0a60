"""An OTLP/HTTP receiver, by which any instrumented application records into a store.

`server` listens, `service` answers each request, `token` says who may send, and `intake` logs the spans.
"""
