"""The in-memory API server as a transport: discovery, routing, and the kinds that CRDs add."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from typing import Any

import msgspec

from reconcilekit.client.errors import ApiError, NotFoundError
from reconcilekit.client.transport import ApiRequest, ApiResponse, ApiStream
from reconcilekit.clock import Clock
from reconcilekit.model import Json
from reconcilekit.testing.memory.builtin.crd_checks import crd_problems
from reconcilekit.testing.memory.builtin.kinds import BUILT_IN_KINDS, CRDS
from reconcilekit.testing.memory.builtin.preparation import crd_status, prepare
from reconcilekit.testing.memory.collector import Collector
from reconcilekit.testing.memory.kinds import ServedKind, kinds_of_crd, value_at
from reconcilekit.testing.memory.reads import Pager, Selection, Watches
from reconcilekit.testing.memory.refusals import (
    NotModelledError,
    as_reply,
    as_status,
    invalid,
    refused_stream,
)
from reconcilekit.testing.memory.schema import encode
from reconcilekit.testing.memory.store import Change, Store, Stored
from reconcilekit.testing.memory.verbs import Exchange, Rewrite, wants_metadata_only
from reconcilekit.testing.memory.writes import Target, Writer
from reconcilekit.testing.routes import Route, parse_route

_NAMESPACES = ("default", "kube-node-lease", "kube-public", "kube-system")


class MemoryServer:
    """A `Transport` that answers in the caller's task, at once unless it must ask a webhook.

    `name` makes its UIDs differ from another's.
    """

    def __init__(self, clock: Clock, *, name: str = "memory", garbage_collection: bool = True) -> None:
        self.host = name
        self.store = Store()
        self.writer = Writer(self.store, clock, name)
        self._pager = Pager(self.store, clock)
        self._watches = Watches(self.store)
        self._kinds = {(kind.group, kind.version, kind.plural): kind for kind in BUILT_IN_KINDS}
        self.store.listeners.append(self._follow_crds)
        kind = self._kinds["", "v1", "namespaces"]
        for namespace in _NAMESPACES:
            obj = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}
            prepare(kind, obj, None, lambda resource: ())
            uid = self.writer.new_uid(kind, "", namespace)
            self.store.put(
                Stored(kind, obj).with_metadata(uid=uid, creationTimestamp=self.writer.timestamp())
            )
        self._collector = Collector(self.writer, self._deletion_needs_review) if garbage_collection else None
        self._is_reviewing_garbage = False

    def add_crd(self, crd: Mapping[str, Any]) -> None:
        """Serve a CRD. Its schema is not copied, which for a large one would take most of a test."""
        kind = self._kinds["apiextensions.k8s.io", "v1", "customresourcedefinitions"]
        name = value_at(dict(crd), "metadata.name")
        if causes := crd_problems(crd):
            raise invalid(kind.kind, name, causes)
        previous = self.store.get(CRDS, "", name)
        stored = Stored(kind, {**crd, "status": crd_status(dict(crd))}).with_metadata(
            uid=previous.uid if previous else self.writer.new_uid(kind, "", name),
            creationTimestamp=self.writer.timestamp(),
            generation=1,
        )
        self.store.put(stored)

    def kind_at(self, route: Route) -> ServedKind | None:
        return self._kinds.get((route.group, route.version, route.plural))

    def is_custom(self, resource: str) -> bool:
        return self.store.get(CRDS, "", resource) is not None

    def kind_named(self, group: str, version: str, name: str) -> ServedKind | None:
        return next(
            (k for k in self._kinds.values() if (k.kind, k.group, k.version) == (name, group, version)), None
        )

    async def request(self, request: ApiRequest, /, *, rewrite: Rewrite | None = None) -> ApiResponse:
        try:
            route = parse_route(request.path)
            if route is None or not route.plural:
                return ApiResponse(status=200, body=encode(self._discover(request.path, route)))
            target = self._target(route, request)
            status, body = await Exchange(self.writer, self._pager, target, request, rewrite).answer()
        except ApiError as error:
            return as_reply(error)
        finally:
            if self._collector:
                self._collector.run()
        # A webhook may record an Event when it refuses, which must not have it asked again.
        if self._collector and request.method != "GET" and target.kind.kind != "Event":
            await self._review_garbage(self._collector)
        return ApiResponse(status=status, body=body, warnings=tuple(target.warnings))

    @asynccontextmanager
    async def stream(self, request: ApiRequest, /) -> AsyncIterator[ApiStream]:
        route = parse_route(request.path)
        if route is None or route.name or request.query.get("watch") not in ("true", "1"):
            raise NotModelledError(f"a stream from {request.path} other than a watch of a collection")
        async with AsyncExitStack() as stack:
            try:
                selection = Selection(self._target(route, request), request.query)
                watch = self._watches.open(
                    selection, request.query, metadata_only=wants_metadata_only(request)
                )
                lines = stack.enter_context(watch)
                if selection.kind.storage and not wants_metadata_only(request):
                    lines = await stack.enter_async_context(aclosing(self._converted(lines, selection.kind)))
                stream = ApiStream(status=200, chunks=lines)
            except ApiError as error:
                stream = refused_stream(as_reply(error))
            yield stream

    async def _converted(self, lines: AsyncIterator[bytes], kind: ServedKind) -> AsyncGenerator[bytes, None]:
        async for line in lines:
            event = msgspec.json.decode(line)
            if event["type"] not in ("BOOKMARK", "ERROR"):
                try:
                    event["object"] = (await self.writer.in_version(Stored(kind, event["object"]), kind)).obj
                except ApiError as error:
                    event = {"type": "ERROR", "object": as_status(error)}
            yield encode(event) + b"\n"

    async def _review_garbage(self, collector: Collector) -> None:
        """The real collector's deletions pass the webhooks too. A refused one is tried again after the next write."""
        if self._is_reviewing_garbage:
            return
        self._is_reviewing_garbage, asked = True, set()
        try:
            while waiting := [each for uid, each in collector.unapproved.items() if uid not in asked]:
                for stored in waiting:
                    asked.add(stored.uid)
                    with suppress(ApiError):
                        await self.writer.admit_deletion(self._deletion_of(stored), stored, {})
                        collector.approve(stored)
        finally:
            self._is_reviewing_garbage = False

    def _deletion_needs_review(self, stored: Stored) -> bool:
        return self.writer.webhooks.reviews(self._deletion_of(stored).attempt("DELETE", None, stored.obj))

    def _deletion_of(self, stored: Stored) -> Target:
        return Target(kind=stored.kind, versions=self._versions_of(stored.kind))

    def _versions_of(self, kind: ServedKind) -> list[ServedKind]:
        return (
            [each for each in self._kinds.values() if each.resource == kind.resource] if kind.custom else []
        )

    def _target(self, route: Route, request: ApiRequest) -> Target:
        kind = self.kind_at(route)
        if kind is None or (route.namespace and not kind.namespaced):
            raise NotFoundError("the server could not find the requested resource")
        if route.subresource and route.subresource not in kind.subresources:
            if not kind.custom and route.subresource not in ("status", "scale"):
                raise NotModelledError(f"the subresource {kind.plural}/{route.subresource}")
            raise NotFoundError("the server could not find the requested resource")
        if kind.selectable and "fieldSelector" in request.query and self.writer.webhooks.converts(kind):
            raise NotModelledError("a field selector on a version that a webhook converts")
        return Target(
            kind=kind,
            versions=self._versions_of(kind),
            namespace=route.namespace,
            name=route.name,
            subresource=route.subresource,
            manager=request.query.get("fieldManager") or "reconcilekit",
            dry_run="dryRun" in request.query,
        )

    def _discover(self, path: str, route: Route | None) -> Json:
        if path == "/":
            return {"paths": ["/api", "/apis", "/version"]}
        if path == "/version":
            return {"major": "1", "minor": "34", "gitVersion": "v1.34.0"}
        if path == "/api":
            return {"kind": "APIVersions", "versions": ["v1"]}
        if path == "/apis":
            groups = dict.fromkeys(group for group, _, _ in self._kinds if group)
            return {
                "kind": "APIGroupList",
                "apiVersion": "v1",
                "groups": [self._group(name) for name in groups],
            }
        if route is None and path.startswith("/apis/"):
            return {"kind": "APIGroup", "apiVersion": "v1", **self._group(path.removeprefix("/apis/"))}
        if route is None:
            raise NotModelledError(f"the path {path}")
        kinds = [kind for key, kind in self._kinds.items() if key[:2] == (route.group, route.version)]
        if not kinds:
            raise NotFoundError("the server could not find the requested resource")
        resources = [entry for kind in kinds for entry in kind.discovery_entries()]
        return {"kind": "APIResourceList", "groupVersion": kinds[0].api_version, "resources": resources}

    def _group(self, name: str) -> Json:
        served = dict.fromkeys(version for group, version, _ in self._kinds if group == name)
        if not served:
            raise NotFoundError("the server could not find the requested resource")
        # Stable versions come before betas and those before alphas; within each, the highest number first.
        ranked = sorted(served, key=lambda v: ("alpha" not in v, "beta" not in v, len(v), v), reverse=True)
        versions = [{"groupVersion": f"{name}/{version}", "version": version} for version in ranked]
        return {"name": name, "versions": versions, "preferredVersion": versions[0]}

    def _follow_crds(self, change: Change) -> None:
        if change.new.kind.resource != CRDS:
            return
        self._kinds = {key: kind for key, kind in self._kinds.items() if kind.resource != change.new.name}
        if change.type != "DELETED":
            self._kinds |= {(k.group, k.version, k.plural): k for k in kinds_of_crd(change.new.obj)}
