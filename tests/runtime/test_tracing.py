import json
from functools import partial

import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from examples.widget_operator import Widget, WidgetSpec
from reconcilekit import Manager, NotReady, ObjectMeta, Operator, TerminalError, get_logger
from reconcilekit.api.core.v1 import ConfigMap, Secret
from tests.controllers.maintenance.world import serving
from tests.support.observing import logged
from tests.support.operator import Operator as Program
from tests.support.operator import eventually


@pytest.fixture
def trace_of(cluster):
    """The spans of one reconcile by `body`, outermost last."""
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))

    async def trace_of(body):
        def setup(manager):
            manager.controller(ConfigMap).complete(partial(body, manager, provider.get_tracer("mine")))

        await cluster.start(Operator(setup, manager_factory=partial(Manager, tracer_provider=provider)))
        await cluster.client.create(ConfigMap(metadata=ObjectMeta(name="a", namespace="default")))
        await cluster.settle()
        spans = exporter.get_finished_spans()
        return [span for span in spans if span.context.trace_id == spans[0].context.trace_id]

    return trace_of


async def test_a_reconcile_is_a_trace_of_its_requests_and_its_own_spans_and_logs_its_id(trace_of, caplog):
    async def reconcile(manager, tracer, request):
        await manager.client.get(ConfigMap, request.key)
        await manager.api_reader.find(Secret, request.key)
        with tracer.start_as_current_span("mine"):
            await manager.client.create(Secret(metadata=ObjectMeta(name="a", namespace="default")))
        get_logger().warning("done")

    get, post, mine, root = await trace_of(reconcile)
    (line,) = logged(caplog, "done")
    assert (root.name, root.parent, root.status.status_code) == (
        "reconcile configmap",
        None,
        StatusCode.UNSET,
    )
    assert (root.attributes["reconcilekit.name"], root.attributes["reconcilekit.reconcile_id"]) == (
        "a",
        line["reconcileID"],
    )
    assert line["traceID"] == f"{root.context.trace_id:032x}"
    assert [span.parent for span in (get, post, mine)] == [root.context, mine.context, root.context]
    assert [
        (span.name, span.attributes["url.path"], span.attributes["http.response.status_code"])
        for span in (get, post)
    ] == [
        ("GET", "/api/v1/namespaces/default/secrets/a", 404),
        ("POST", "/api/v1/namespaces/default/secrets", 201),
    ]


async def test_a_cache_that_a_reconcile_starts_is_no_part_of_its_trace(trace_of):
    async def reconcile(manager, tracer, request):
        await manager.client.find(Secret, request.key)

    assert [span.name for span in await trace_of(reconcile)] == ["reconcile configmap"]


@pytest.mark.parametrize(
    ("error", "status", "shown"),
    [
        (RuntimeError("hunter2"), StatusCode.ERROR, "RuntimeError; see the operator's log"),
        (TerminalError("the size is wrong"), StatusCode.ERROR, "the size is wrong"),
        (NotReady("NoDisk", "It is being made"), StatusCode.UNSET, "NoDisk"),
    ],
)
async def test_a_span_shows_only_what_was_meant_to_be_published(trace_of, error, status, shown):
    async def reconcile(*_):
        raise error

    (root,) = await trace_of(reconcile)
    assert (root.status.status_code, shown in root.to_json(), "hunter2" in root.to_json()) == (
        status,
        True,
        False,
    )


async def test_a_program_exports_its_last_traces_as_it_stops(control_plane, client, namespace):
    exported = []

    async def collector(request):
        exported.extend(ExportTraceServiceRequest.FromString(await request.read()).resource_spans)
        return web.Response()

    control_plane.install(Widget)
    widget = Widget(metadata=ObjectMeta(name="a", namespace=namespace), spec=WidgetSpec(message="hi", size=1))
    await client.create(widget)
    async with serving(collector) as url:
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": str(url),
            "OTEL_BSP_SCHEDULE_DELAY": "3600000",
            "NO_PROXY": "127.0.0.1",
        }
        flags = ["--traces", "--log-format=json", "--namespace", namespace]
        with Program("widget_operator.py", control_plane.kubeconfig, *flags, env=env) as program:
            line = await eventually(
                lambda: next((one for one in program.output.splitlines() if "traceID" in one), None)
            )
            assert await program.stop() == 0
    (batch,) = exported
    names = [
        span.name for span in batch.scope_spans[0].spans if span.trace_id.hex() == json.loads(line)["traceID"]
    ]
    assert names == ["POST", "PATCH", "reconcile widget"]
    assert {one.key: one.value.string_value for one in batch.resource.attributes}["service.name"].startswith(
        "widget"
    )
