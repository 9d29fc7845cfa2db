"""A trace for each reconcile, with a span for each of its requests. It is imported only if traces are on."""

from contextlib import AbstractContextManager
from typing import Any

import attrs
import structlog

from reconcilekit.client import ApiRequest, ApiResponse, Transport
from reconcilekit.client.session import SEND
from reconcilekit.errors import public_message
from reconcilekit.extras import needing_extra
from reconcilekit.reconcile.context import current_reconcile
from reconcilekit.reconcile.outcome import Request, Result, failures_in, waits_in
from reconcilekit.runtime.controller.reconciler import ReconcileFunction

with needing_extra("otel"):
    from opentelemetry import trace
    from opentelemetry.context import Context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator


def traced(reconcile: ReconcileFunction, provider: trace.TracerProvider) -> ReconcileFunction:
    tracer, propagator = provider.get_tracer("reconcilekit"), TraceContextTextMapPropagator()

    def start(name: str, **options: Any) -> AbstractContextManager[trace.Span]:
        # Left to itself, a span would export the text of any exception, which may hold a secret.
        return tracer.start_as_current_span(
            name, record_exception=False, set_status_on_exception=False, **options
        )

    async def send(transport: Transport, request: ApiRequest) -> ApiResponse:
        # A task that the reconcile started may outlive it.
        if not trace.get_current_span().is_recording():
            return await transport.request(request)
        known = {
            "http.request.method": request.method,
            "url.path": request.path,
            "server.address": transport.host,
        }
        with start(request.method, kind=trace.SpanKind.CLIENT, attributes=known) as span:
            propagator.inject(headers := dict(request.headers))
            try:
                reply = await transport.request(attrs.evolve(request, headers=headers))
            except Exception as error:
                _fail(span, error)
                raise
            span.set_attribute("http.response.status_code", reply.status)
            if reply.status >= 400:
                span.set_attribute("error.type", str(reply.status))
                span.set_status(trace.StatusCode.ERROR)
            return reply

    async def reconcile_in_a_span(request: Request) -> Result | None:
        info = current_reconcile()
        assert info
        known = {
            "reconcilekit.controller": info.controller,
            "reconcilekit.namespace": info.key.namespace,
            "reconcilekit.name": info.key.name,
            "reconcilekit.reconcile_id": info.id,
            "reconcilekit.trigger": info.trigger,
        }
        with start(f"reconcile {info.controller}", context=Context(), attributes=known) as span:
            # Each reconcile has a task of its own, so neither of these needs undoing.
            if span.is_recording():
                SEND.set(send)
                structlog.contextvars.bind_contextvars(
                    traceID=trace.format_trace_id(span.get_span_context().trace_id)
                )
            try:
                return await reconcile(request)
            except BaseException as error:
                if failures := failures_in(error):
                    _fail(span, failures[0])
                else:
                    span.set_attribute("reconcilekit.waiting_for", waits_in(error)[0].reason)
                raise

    return reconcile_in_a_span


def _fail(span: trace.Span, error: BaseException) -> None:
    span.set_attribute("error.type", type(error).__name__)
    span.set_status(trace.StatusCode.ERROR, public_message(error))
