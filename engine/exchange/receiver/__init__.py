"""An OTLP/HTTP receiver, by which any instrumented application records into a store."""
