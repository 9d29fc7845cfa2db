"""The two HTTP servers of a Manager: one for probes, and one for metrics, debugging and its user's routes."""

import functools
import hashlib
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from typing import Any

import attrs
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from reconcilekit.client import ApiError, Client, ConfigError, TransportError
from reconcilekit.expiring import expiring
from reconcilekit.logs import get_logger
from reconcilekit.model import GroupVersionKind, ObjectKey, Unstructured
from reconcilekit.runtime.serving.endpoints import Address, Endpoints
from reconcilekit.runtime.serving.probes import Probe
from reconcilekit.runtime.snapshot import Snapshot

log = get_logger(__name__)


@asynccontextmanager
async def serving(
    endpoints: Endpoints, registry: CollectorRegistry, snapshot: Callable[[], Snapshot], client: Client
) -> AsyncIterator[None]:
    """Listen for as long as the block lasts. The addresses in `endpoints` become those that were bound."""
    async with AsyncExitStack() as stack:
        if endpoints.probe_address:
            endpoints.probe_address = await listen(
                stack, "probes", _probes(endpoints), endpoints.probe_address
            )
        if endpoints.metrics_address:
            app, tls = _metrics(endpoints, registry, snapshot, client), endpoints.ssl_context
            endpoints.metrics_address = await listen(stack, "metrics", app, endpoints.metrics_address, tls)
        yield


async def listen(
    stack: AsyncExitStack,
    what: str,
    app: web.Application,
    address: Address,
    tls: ssl.SSLContext | None = None,
) -> Address:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    host, port = address
    try:
        await web.TCPSite(runner, host or None, port, ssl_context=tls).start()
    except OSError as error:
        raise ConfigError(
            f"cannot serve {what} on {host}:{port}: {error.strerror}; choose another address"
        ) from None
    port = runner.addresses[0][1]
    log.info(f"serving {what}", address=f"{host}:{port}")
    return host, port


def _probes(endpoints: Endpoints) -> web.Application:
    async def answer(probe: Probe, request: web.Request) -> web.Response:
        if name := request.match_info.get("check"):
            status, text = await probe.answer_one(name)
        else:
            excluded = request.query.getall("exclude", [])
            status, text = await probe.answer(verbose="verbose" in request.query, excluded=excluded)
        return web.Response(status=status, text=text, headers={"X-Content-Type-Options": "nosniff"})

    app = web.Application()
    for probe in (endpoints.health, endpoints.readiness):
        for path in (f"/{probe.name}", f"/{probe.name}/{{check:.*}}"):
            app.router.add_get(path, functools.partial(answer, probe))
    return app


def _metrics(
    endpoints: Endpoints, registry: CollectorRegistry, snapshot: Callable[[], Snapshot], client: Client
) -> web.Application:
    async def metrics(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(registry), headers={"Content-Type": content_type})

    async def debug(request: web.Request) -> web.Response:
        return web.json_response(_as_json(snapshot()))

    app = web.Application(middlewares=[_Gate(client).admit] if endpoints.authorize else [])
    app.router.add_get("/metrics", metrics)
    if endpoints.debug_route:
        app.router.add_get("/debug/controllers", debug)
    for (method, path), handler in endpoints.routes.items():
        app.router.add_route(method, path, handler)
    return app


def _as_json(value: Any) -> Any:
    if isinstance(value, ObjectKey | GroupVersionKind):
        return str(value)
    if isinstance(value, timedelta):
        return round(value.total_seconds(), 3)
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if attrs.has(type(value)):
        fields = attrs.asdict(value, recurse=False)
        if "public_error" in fields:
            fields["last_error"] = fields.pop("public_error")
        return {name: _as_json(item) for name, item in fields.items()}
    return value


class _Gate:
    """Admits a request if the cluster knows its bearer token, and RBAC allows that user the path."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._verdicts = expiring(timedelta(minutes=1), most=256)

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token.isascii() or not token:
            raise web.HTTPUnauthorized
        asked = (hashlib.sha256(token.encode()).digest(), request.method.lower(), request.path)
        verdict = self._verdicts.get(asked)
        if verdict is None:
            try:
                verdict = self._verdicts[asked] = await self._ask(token, *asked[1:])
            except (ApiError, TransportError) as error:
                log.warning("could not authorize a request for metrics", error=str(error))
                raise web.HTTPInternalServerError from None
        return await handler(request) if verdict == 200 else web.Response(status=verdict)

    async def _ask(self, token: str, verb: str, path: str) -> int:
        identity = await self._review("authentication.k8s.io", "TokenReview", {"token": token})
        if not identity.get("authenticated"):
            return 401
        user = {"user" if key == "username" else key: value for key, value in identity["user"].items()}
        question = user | {"nonResourceAttributes": {"verb": verb, "path": path}}
        answer = await self._review("authorization.k8s.io", "SubjectAccessReview", question)
        return 200 if answer.get("allowed") else 403

    async def _review(self, group: str, kind: str, spec: dict[str, Any]) -> dict[str, Any]:
        review = Unstructured(GroupVersionKind(group, "v1", kind))
        review["spec"] = spec
        status: dict[str, Any] = (await self._client.create(review))["status"]
        return status
