"""The HTTP side of webhooks: bodies, their limits, the metrics of each path, and the reviews in flight."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeAlias

import msgspec
import structlog
from aiohttp import web
from prometheus_client import Counter

from reconcilekit.client import ApiError, BadRequestError, RequestEntityTooLargeError
from reconcilekit.logs import get_logger
from reconcilekit.metrics import Metrics
from reconcilekit.webhook.admission import Judge, answer, refuse
from reconcilekit.webhook.conversion import Converter

log = get_logger(__name__)

# Two objects of the API server's own limit of 3 MiB, and the rest of a review.
_ADMISSION_MIB = 7
# One review holds every object of a list.
_CONVERSION_MIB = 128
# The API server waits no longer than this for any webhook.
_LONGEST_REVIEW = 30

Read: TypeAlias = Callable[[int], Awaitable[bytes]]
"""Gives a request's body, if that is JSON of less than so many MiB. Otherwise it raises an `ApiError`."""
Route: TypeAlias = Callable[[Read], Awaitable[tuple[int, bytes]]]


def admission_route(judge: Judge, panics: Counter) -> Route:
    async def route(read: Read) -> tuple[int, bytes]:
        try:
            review = await answer(await read(_ADMISSION_MIB), judge, panics)
        except ApiError as error:
            review = refuse(error)
        return 200, msgspec.json.encode(review)

    return route


def conversion_route(converter: Converter) -> Route:
    async def route(read: Read) -> tuple[int, bytes]:
        try:
            return 200, await converter.answer(await read(_CONVERSION_MIB))
        except ApiError as error:
            status, why = error.code, error.message
        except ValueError as error:
            status, why = 400, f"the body is not a ConversionReview: {error}"
        log.warning("could not read a ConversionReview", error=why)
        return status, why.encode()

    return route


def measured(path: str, route: Route, metrics: Metrics) -> Route:
    latency, in_flight = metrics.webhook_latency.labels(path), metrics.webhooks_in_flight.labels(path)
    for code in ("200", "500"):
        metrics.webhook_requests.labels(path, code)

    async def handle(read: Read) -> tuple[int, bytes]:
        status = 500
        with (
            latency.time(),
            in_flight.track_inprogress(),
            structlog.contextvars.bound_contextvars(webhook=path),
        ):
            try:
                status, body = await route(read)
                return status, body
            except asyncio.CancelledError:
                log.warning("a review was cancelled, because its caller would wait no longer")
                raise
            finally:
                metrics.webhook_requests.labels(path, str(status)).inc()

    return handle


def application(routes: Mapping[str, Route]) -> web.Application:
    in_flight: set[asyncio.Task[Any]] = set()

    async def handle(request: web.Request) -> web.Response:
        task = asyncio.current_task()
        assert task
        in_flight.add(task)
        try:
            status, body = await routes[request.path](lambda mib: _read(request, mib))
        finally:
            in_flight.discard(task)
        return web.Response(
            status=status, body=body, content_type="application/json" if status == 200 else "text/plain"
        )

    async def finish_reviews(app: web.Application) -> None:
        if in_flight:
            await asyncio.wait(set(in_flight), timeout=_LONGEST_REVIEW)

    app = web.Application(handler_args={"handler_cancellation": True})
    app.add_routes(web.post(path, handle) for path in routes)
    app.on_shutdown.append(finish_reviews)
    return app


async def _read(request: web.Request, mib: int) -> bytes:
    # aiohttp inflates a compressed body piece by piece, so the limit holds for what it becomes.
    chunks, size = [], 0
    try:
        async for chunk in request.content.iter_any():
            if (size := size + len(chunk)) >= mib * 2**20:
                raise RequestEntityTooLargeError(f"a review must be smaller than {mib} MiB")
            chunks.append(chunk)
    except web.RequestPayloadError:
        raise BadRequestError("the body does not have the encoding that its headers name") from None
    if request.content_type != "application/json":
        raise BadRequestError(f"expected application/json, not {request.content_type}")
    return b"".join(chunks)
