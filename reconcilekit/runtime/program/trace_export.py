"""What `--traces` sets up: export by OTLP over HTTP, as the standard `OTEL_*` variables say."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from reconcilekit.extras import needing_extra

with needing_extra("otel"):
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

_SECONDS_TO_FLUSH = 5


def global_provider() -> trace.TracerProvider:
    """It can be had before `exporting` begins, and costs nothing where that never does."""
    return trace.get_tracer_provider()


@contextmanager
def exporting(service_name: str) -> Iterator[None]:
    """A provider that the program has installed itself stays."""
    if not isinstance(global_provider(), trace.ProxyTracerProvider):
        yield
        return
    is_named = os.environ.get("OTEL_SERVICE_NAME") or "service.name=" in os.environ.get(
        "OTEL_RESOURCE_ATTRIBUTES", ""
    )
    resource = Resource.create({} if is_named else {"service.name": service_name})
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    try:
        yield
    finally:
        # A collector that is away must not keep the Pod from ending.
        flushing = threading.Thread(target=provider.shutdown, daemon=True)
        flushing.start()
        flushing.join(_SECONDS_TO_FLUSH)
