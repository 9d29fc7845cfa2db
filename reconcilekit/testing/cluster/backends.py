"""What a test cluster stands on: the in-memory server, or a real control plane that other tests share."""

import functools
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote

import attrs
import msgspec

from reconcilekit.client.transport import ApiRequest, ApiResponse, ApiStream, Transport
from reconcilekit.client.transport.http import HttpTransport
from reconcilekit.runtime import Manager
from reconcilekit.tasks import resolved
from reconcilekit.testing.calls import call_of, name_in
from reconcilekit.testing.control_plane.plane import ControlPlane
from reconcilekit.testing.crds import CRDSource, collect_crds
from reconcilekit.testing.memory.builtin.kinds import CRDS
from reconcilekit.testing.memory.schema import encode
from reconcilekit.testing.memory.server import MemoryServer
from reconcilekit.testing.memory.webhooks import AdmissionWebhook, Send, Service
from reconcilekit.webhook import WebhookServer
from reconcilekit.webhook.registration import CONVERSION_PATH

_MERGE_PATCH = {"content-type": "application/merge-patch+json"}
_JSON = {"content-type": "application/json"}


class Backend(Transport, Protocol):
    def install(self, sources: Sequence[CRDSource]) -> None: ...

    def install_webhooks(self, manager: Manager) -> None: ...

    async def watches_are_current(self) -> bool:
        """Whether every open watch has delivered all that has happened."""
        ...


class MemoryBackend(MemoryServer):
    def install(self, sources: Sequence[CRDSource]) -> None:
        for crd in _crds(sources):
            self.add_crd(crd)

    def install_webhooks(self, manager: Manager) -> None:
        server = WebhookServer.of(manager)
        routes, registration = server._serve_in_process(), server._registration

        def sender(path: str) -> Send:
            return lambda body: routes[path](lambda mib: resolved(body))

        admission = [
            AdmissionWebhook(
                each["kind"].startswith("Mutating"), entry, sender(entry["clientConfig"]["path"])
            )
            for each in registration.configurations("memory", lambda path: {"path": path})
            for entry in each["webhooks"]
        ]
        for name in registration.conversions:
            if (crd := self.store.get(CRDS, "", name)) is None:
                raise ValueError(f"install the CRD {name} before its conversion webhook, as with kinds=[...]")
            registration.conversion_for(crd.obj, lambda path: {})  # Raises if a version has no Spoke.
        service = Service(admission, dict.fromkeys(registration.conversions, sender(CONVERSION_PATH)))
        self.writer.webhooks.services.append(service)
        manager.resources.callback(self.writer.webhooks.services.remove, service)

    async def watches_are_current(self) -> bool:
        return True


def _crds(sources: Sequence[CRDSource]) -> list[Mapping[str, Any]]:
    models: tuple[Any, ...] = tuple(source for source in sources if isinstance(source, type))
    crds = list(_remembered_crds(models, None))
    for source in sources:
        if isinstance(source, Mapping):
            crds.append(source)
        elif not isinstance(source, type):
            path = Path(source).resolve()
            files = path.iterdir() if path.is_dir() else [path]
            crds += _remembered_crds((path,), tuple(file.stat().st_mtime_ns for file in files))
    return crds


@functools.lru_cache(maxsize=64)
def _remembered_crds(sources: tuple[CRDSource, ...], file_times: object) -> list[Mapping[str, Any]]:
    # Generating or parsing a large CRD takes longer than a whole test.
    return collect_crds(sources)


class RealBackend:
    """Keeps track of what each watch has been told, and of what must be removed after the test."""

    def __init__(self, control_plane: ControlPlane) -> None:
        self._control_plane = control_plane
        self._http = HttpTransport(control_plane.config)
        self._created: dict[str, None] = {}
        self._watches: list[_Watch] = []

    @property
    def host(self) -> str:
        return self._http.host

    def install(self, sources: Sequence[CRDSource]) -> None:
        self._control_plane.install(*sources)

    def install_webhooks(self, manager: Manager) -> None:
        self._control_plane.install_webhooks(manager)

    async def request(self, request: ApiRequest, /) -> ApiResponse:
        response = await self._http.request(request)
        call = call_of(request)
        if call and response.status == 201 and not call.subresource:
            path = (
                request.path if call.verb != "create" else f"{request.path}/{quote(name_in(response.body))}"
            )
            self._created[path] = None
        return response

    @asynccontextmanager
    async def stream(self, request: ApiRequest, /) -> AsyncIterator[ApiStream]:
        async with self._http.stream(request) as stream:
            if stream.status != 200:
                yield stream
                return
            watch = _Watch(request)
            self._watches.append(watch)
            try:
                yield attrs.evolve(stream, chunks=watch.follow(stream.chunks))
            finally:
                self._watches.remove(watch)

    async def watches_are_current(self) -> bool:
        return all([await watch.is_current(self._http) for watch in list(self._watches)])

    async def aclose(self) -> None:
        """Remove what the test and its operator created, whatever finalizers it has."""
        async with self._http:
            for path in reversed(self._created):
                await self._remove(path)

    async def _remove(self, path: str) -> None:
        send, release = self._http.request, encode({"metadata": {"finalizers": None}})
        await send(ApiRequest(method="PATCH", path=path, headers=_MERGE_PATCH, body=release))
        options = encode({"gracePeriodSeconds": 0, "propagationPolicy": "Background"})
        reply = await send(ApiRequest(method="DELETE", path=path, headers=_JSON, body=options))
        last = msgspec.json.decode(reply.body) if reply.status == 200 else {}
        if last.get("kind") == "Namespace":
            body = encode({"metadata": {"name": last["metadata"]["name"]}, "spec": {}})
            await send(ApiRequest(method="PUT", path=f"{path}/finalize", headers=_JSON, body=body))


class _Watch:
    """Knows whether a watch has caught up, even if its selectors hide the latest writes from it."""

    def __init__(self, request: ApiRequest) -> None:
        self._path = request.path
        self._selectors = {name: value for name, value in request.query.items() if name.endswith("Selector")}
        self._version = request.query.get("resourceVersion", "")

    async def follow(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        pending = b""
        async for chunk in chunks:
            *lines, pending = (pending + chunk).split(b"\n")
            if lines:
                metadata = msgspec.json.decode(lines[-1])["object"]["metadata"]
                self._version = metadata.get("resourceVersion", self._version)
            yield chunk

    async def is_current(self, http: Transport) -> bool:
        """True if the objects are now as they were at the version that the watch has reached."""
        exact = {"resourceVersion": self._version, "resourceVersionMatch": "Exact"}
        return await self._versions(http, exact) == await self._versions(http, {})

    async def _versions(self, http: Transport, query: Mapping[str, str]) -> list[str] | None:
        reply = await http.request(
            ApiRequest(method="GET", path=self._path, query={**self._selectors, **query})
        )
        if reply.status != 200:
            return None
        return [item["metadata"]["resourceVersion"] for item in msgspec.json.decode(reply.body)["items"]]
