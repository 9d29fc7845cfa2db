"""The HTTP side of webhooks: bodies, their limits, and the metrics of each path."""

import asyncio
from collections.abc import Awaitable, Callable

import msgspec
import structlog
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import Counter

from reconcilekit.client import BadRequestError, RequestEntityTooLargeError
from reconcilekit.metrics import Metrics
from reconcilekit.model.merge_patch import Json
from reconcilekit.webhook.admission import Judge, answer, refuse
from reconcilekit.webhook.conversion import ConversionReview, Converter

__all__ = ["admission_route", "conversion_route", "measured"]

# Two objects of the API server's own limit of 3 MiB, and the rest of a review.
_TOO_LARGE = 7 * 2**20

_Route = Callable[[web.Request], Awaitable[web.Response]]


def admission_route(judge: Judge, panics: Counter) -> _Route:
    async def route(request: web.Request) -> web.Response:
        try:
            await request.content.readexactly(_TOO_LARGE)
        except asyncio.IncompleteReadError as whole:
            body = whole.partial
        else:
            return _reply(refuse(RequestEntityTooLargeError("a review must be smaller than 7 MiB")))
        if request.content_type != "application/json":
            return _reply(refuse(BadRequestError(f"expected application/json, not {request.content_type}")))
        return _reply(await answer(body, judge, panics))

    return route


def conversion_route(converter: Converter) -> _Route:
    async def route(request: web.Request) -> web.Response:
        try:
            # No limit: one review holds every object of a list.
            review = msgspec.json.decode(await request.content.read(), type=ConversionReview)
        except (ValueError, RecursionError) as error:
            return web.Response(status=400, text=f"the body is not a ConversionReview: {error}")
        return _reply(await converter.answer(review))

    return route


def measured(path: str, route: _Route, metrics: Metrics) -> Handler:
    latency, in_flight = metrics.webhook_latency.labels(path), metrics.webhooks_in_flight.labels(path)
    for code in ("200", "500"):
        metrics.webhook_requests.labels(path, code)

    async def handle(request: web.Request) -> web.Response:
        status = 500
        try:
            with (
                latency.time(),
                in_flight.track_inprogress(),
                structlog.contextvars.bound_contextvars(webhook=path),
            ):
                response = await route(request)
            status = response.status
            return response
        finally:
            metrics.webhook_requests.labels(path, str(status)).inc()

    return handle


def _reply(review: Json) -> web.Response:
    return web.Response(body=msgspec.json.encode(review), content_type="application/json")
