"""A real control plane, which other tests share, as what a test cluster stands on."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from itertools import groupby
from typing import TypeAlias
from urllib.parse import quote

import attrs
import msgspec

from reconcilekit.client.transport import ApiRequest, ApiResponse, ApiStream, Transport
from reconcilekit.client.transport.http import HttpTransport
from reconcilekit.model import ObjectKey
from reconcilekit.runtime import Manager
from reconcilekit.testing.calls import call_of
from reconcilekit.testing.control_plane.plane import ControlPlane
from reconcilekit.testing.crds import CRDSource
from reconcilekit.testing.memory.schema import encode

_MERGE_PATCH = {"content-type": "application/merge-patch+json"}
_JSON = {"content-type": "application/json"}
_AT_ONCE = encode({"gracePeriodSeconds": 0, "propagationPolicy": "Background"})

Held: TypeAlias = list[tuple[str, ObjectKey]]
"""The paths and keys of objects whose deletion has begun."""


@attrs.frozen
class _Created:
    resource: str
    key: ObjectKey
    uid: str
    version: str
    owners: frozenset[str]
    by_the_test: bool


class RealBackend:
    """Keeps track of what each watch has been told, and of what must be removed after the test."""

    def __init__(self, control_plane: ControlPlane) -> None:
        self._control_plane = control_plane
        self._http = HttpTransport(control_plane.config)
        self._created: dict[str, _Created] = {}
        self._watches: list[_Watch] = []
        self.for_the_test: Transport = _TestSide(self)

    @property
    def host(self) -> str:
        return self._http.host

    def install(self, sources: Sequence[CRDSource]) -> None:
        self._control_plane.install(*sources)

    def install_webhooks(self, manager: Manager) -> None:
        self._control_plane.install_webhooks(manager)

    async def request(self, request: ApiRequest, /, *, by_the_test: bool = False) -> ApiResponse:
        response = await self._http.request(request)
        call = call_of(request)
        if call and response.status == 201 and not call.subresource and "dryRun" not in request.query:
            metadata = msgspec.json.decode(response.body)["metadata"]
            if name := metadata.get("name"):
                self._created[request.path if call.verb != "create" else f"{request.path}/{quote(name)}"] = (
                    _Created(
                        call.resource,
                        ObjectKey(namespace=call.key.namespace, name=name),
                        metadata.get("uid", ""),
                        metadata.get("resourceVersion", "0"),
                        frozenset(owner["uid"] for owner in metadata.get("ownerReferences", ())),
                        by_the_test,
                    )
                )
        elif call and call.verb == "delete" and (created := self._created.get(request.path)):
            for watch in self._watches:
                watch.passed_through(created)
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

    def in_order_of_deletion(self) -> Iterator[list[str]]:
        """The test's objects, a kind at a time and the newest first, each followed by its dependents; then the rest.

        What was made earlier, such as a Secret with credentials, is so still there while a later object is finalized.
        """

        def with_dependents(paths: list[str]) -> Iterator[list[str]]:
            if paths := [path for path in paths if left.pop(path, None)]:
                yield paths
                uids = {self._created[path].uid for path in paths}
                yield from with_dependents([path for path, one in left.items() if one.owners & uids])

        left = dict(self._created)
        newest_first = sorted(left, key=lambda path: left[path].by_the_test)[::-1]
        for _, paths in groupby(newest_first, key=lambda path: self._created[path].resource):
            yield from with_dependents(list(paths))

    async def delete(self, paths: Sequence[str]) -> Held:
        held = []
        for path in paths:
            if self._created[path].resource not in ("namespaces", "leases.coordination.k8s.io"):
                reply = await self.request(
                    ApiRequest(method="DELETE", path=path, headers=_JSON, body=_AT_ONCE)
                )
                if reply.status in (200, 202) and msgspec.json.decode(reply.body)["metadata"].get(
                    "finalizers"
                ):
                    held.append((path, self._created[path].key))
        return held

    async def still_there(self, held: Held) -> Held:
        replies = [await self._http.request(ApiRequest(method="GET", path=path)) for path, _ in held]
        return [each for each, reply in zip(held, replies, strict=True) if reply.status != 404]

    async def aclose(self) -> None:
        """Remove what the test and its operator created, whatever finalizers it has."""
        async with self._http:
            for path in reversed(self._created):
                await self._remove(path)

    async def _remove(self, path: str) -> None:
        send, release = self._http.request, encode({"metadata": {"finalizers": None}})
        if (
            await send(ApiRequest(method="PATCH", path=path, headers=_MERGE_PATCH, body=release))
        ).status == 404:
            return
        reply = await send(ApiRequest(method="DELETE", path=path, headers=_JSON, body=_AT_ONCE))
        last = msgspec.json.decode(reply.body) if reply.status == 200 else {}
        if last.get("kind") == "Namespace":
            body = encode({"metadata": {"name": last["metadata"]["name"]}, "spec": {}})
            await send(ApiRequest(method="PUT", path=f"{path}/finalize", headers=_JSON, body=body))


class _TestSide:
    def __init__(self, backend: RealBackend) -> None:
        self.host, self.stream, self._backend = backend.host, backend.stream, backend

    async def request(self, request: ApiRequest, /) -> ApiResponse:
        return await self._backend.request(request, by_the_test=True)


class _Watch:
    """Knows whether a watch has caught up, even if its selectors hide the latest writes from it."""

    def __init__(self, request: ApiRequest) -> None:
        self._path, self._call = request.path, call_of(request)
        self._selectors = {name: value for name, value in request.query.items() if name.endswith("Selector")}
        self._version = request.query.get("resourceVersion", "")
        self._in_between: list[str] = []

    def passed_through(self, deleted: _Created) -> None:
        """An object that comes and goes leaves no difference behind, so the state that had it is compared too."""
        if self._call and self._call.resource == deleted.resource:
            self._in_between.append(deleted.version)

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
        reached = self._version
        seen = await self._versions(http, reached)
        if seen is None or seen != await self._versions(http, ""):
            return False
        for version in list(self._in_between):
            if int(version) > int(reached or 0) and seen != await self._versions(http, version):
                return False
            self._in_between.remove(version)
        return True

    async def _versions(self, http: Transport, at: str) -> list[str] | None:
        exact: Mapping[str, str] = {"resourceVersion": at, "resourceVersionMatch": "Exact"} if at else {}
        reply = await http.request(
            ApiRequest(method="GET", path=self._path, query={**self._selectors, **exact})
        )
        if reply.status != 200:
            return None
        return [item["metadata"]["resourceVersion"] for item in msgspec.json.decode(reply.body)["items"]]
