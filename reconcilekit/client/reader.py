"""Reading from an API server."""

import builtins
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any, Generic, Literal, Self

import attrs

from reconcilekit.client.collection import Collection, RawEvent, accept_header, decoded
from reconcilekit.client.discovery import ApiResource
from reconcilekit.client.errors import NotFoundError
from reconcilekit.client.nesting import decode
from reconcilekit.client.session import Connection, Session
from reconcilekit.client.transport import ApiRequest
from reconcilekit.model import (
    Fields,
    FieldSelector,
    GroupVersionKind,
    Labels,
    ObjectKey,
    Resource,
    Selector,
    is_controlled_by,
)
from reconcilekit.model.kinds import Kind, KindView, R, view_of
from reconcilekit.model.merge_patch import Json


@attrs.frozen
class Change(Generic[R]):
    """One event of a watch."""

    type: Literal["ADDED", "MODIFIED", "DELETED"]
    obj: R


class Reader:
    """The reading half of a `Client`. Use it as an async context manager, which closes its connections."""

    _namespace = ""

    def __init__(self, connection: Connection | Session = None, /) -> None:
        self._session = connection if isinstance(connection, Session) else Session(connection)
        self._owns_session = self._session is not connection

    async def __aenter__(self) -> Self:
        await self._session.open()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        if self._owns_session:
            await self._session.aclose()

    async def get(self, kind: Kind[R], key: ObjectKey | str, /, *, namespace: str | None = None) -> R:
        """One object, by key or by name. Raises `NotFoundError`.

        The namespace is ignored for a cluster-scoped kind.
        """
        view = view_of(kind)
        resource = await self._session.discovery.resource(view.gvk)
        if isinstance(key, str):
            key = ObjectKey(namespace=namespace or "", name=key)
        elif namespace is not None:
            raise TypeError("pass an ObjectKey, or a name and a namespace, but not both")
        return await self._get(view, resource, self._scoped(resource, key))

    async def find(self, kind: Kind[R], key: ObjectKey | str, /, *, namespace: str | None = None) -> R | None:
        """As `get`, but None if the object does not exist."""
        try:
            return await self.get(kind, key, namespace=namespace)
        except NotFoundError:
            return None

    async def list(
        self,
        kind: Kind[R],
        /,
        *,
        namespace: str | None = None,
        labels: Labels = "",
        fields: Fields | None = None,
        owner: Resource | None = None,
        limit: int | None = None,
    ) -> builtins.list[R]:
        """The matching objects of one namespace, or of all, in no promised order.

        `owner` keeps those that this very object controls. `limit` cuts the result short.
        """
        if limit is not None and limit < 1:
            raise ValueError(f"limit must be at least 1, not {limit}")
        view = view_of(kind)
        namespace = namespace or (owner.metadata.namespace if owner else None)
        return await self._list(view, await self._collection(view, namespace, labels, fields), owner, limit)

    @asynccontextmanager
    async def watch(
        self,
        kind: Kind[R],
        /,
        *,
        namespace: str | None = None,
        labels: Labels = "",
        fields: Fields | None = None,
        resource_version: str | None = None,
    ) -> AsyncIterator[AsyncIterator[Change[R]]]:
        """One watch request, from now or from `resource_version`. It is not resumed; an `Informer` is."""
        view = view_of(kind)
        collection = await self._collection(view, namespace, labels, fields)
        collection, *others = self._within_reach(collection)
        if others:
            raise ValueError("one watch covers one namespace or all, and this client has several; name one")
        version = resource_version or await collection.current_version()
        async with collection.watch(version) as events:
            yield _Changes(view, events)

    async def logs(
        self,
        pod: Resource,
        /,
        *,
        container: str | None = None,
        tail_lines: int | None = None,
        since: timedelta | None = None,
        limit_bytes: int | None = None,
        previous: bool = False,
        timestamps: bool = False,
    ) -> str:
        """What a container has logged so far. With `previous`, what it logged before its last restart."""
        options = {
            "container": container,
            "tailLines": tail_lines,
            "sinceSeconds": None if since is None else math.ceil(since.total_seconds()),
            "limitBytes": limit_bytes,
            "previous": "true" if previous else None,
            "timestamps": "true" if timestamps else None,
        }
        query = {name: str(value) for name, value in options.items() if value is not None}
        request = ApiRequest(method="GET", path=await self._subresource_path(pod, "log"), query=query)
        return (await self._session.request(request)).decode(errors="replace")

    async def discover(self, kind: Kind[Any], /) -> ApiResource:
        """How the server serves a kind. Raises `KindNotServedError` if it does not."""
        return await self._session.discovery.resource(view_of(kind).gvk)

    async def server_version(self) -> str:
        """The API server's version, such as `v1.34.1`. It is asked every time."""
        body = await self._session.request(ApiRequest(method="GET", path="/version"))
        return str(decode(body)["gitVersion"])

    async def _subresource_path(self, obj: Resource, name: str) -> str:
        resource = await self._session.discovery.resource(obj.gvk)
        key = self._scoped(resource, obj.key)
        return resource._path(key.namespace, key.name, name)

    async def _get(self, view: KindView[R], resource: ApiResource, key: ObjectKey) -> R:
        request = ApiRequest(
            method="GET",
            path=resource._path(key.namespace, key.name),
            headers=accept_header(metadata_only=view.metadata_only),
        )
        return view.adopt(decode(await self._session.request(request)))

    async def _find_unfiltered(self, view: KindView[R], key: ObjectKey) -> R | None:
        """As `find`, but None only if the object does not exist, and not if a cache's selectors hide it."""
        return await self.find(view, key)

    async def _list_unfiltered(
        self, view: KindView[R], *, labels: Labels = "", owner: Resource | None = None, live: bool = False
    ) -> builtins.list[R]:
        """As `list`, but with what a cache's selectors hide. With `live`, it asks the server in any case."""
        collection = await self._collection(view, owner.metadata.namespace if owner else None, labels, None)
        parts = self._within_reach(collection)
        return [obj for part in parts for obj in await Reader._list(self, view, part, owner, None)]

    def _hiding_selector(self, gvk: GroupVersionKind, key: ObjectKey, wire: Json | None = None) -> str:
        """The selectors by which a cache hides this object, or without `wire` may hide it. Empty if it does not."""
        return ""

    def _managed_fields(self, obj: Resource) -> builtins.list[Json]:
        """The `managedFields` of an object that this client has just given, as far as it knows them."""
        return (obj._baseline or {}).get("metadata", {}).get("managedFields") or []

    def _within_reach(self, collection: Collection) -> builtins.list[Collection]:
        """The parts of a collection that this client may ask the server for."""
        return [collection]

    async def _list(
        self, view: KindView[R], collection: Collection, owner: Resource | None, limit: int | None
    ) -> builtins.list[R]:
        found: builtins.list[R] = []
        async for page in collection.pages(limit=None if owner else limit):
            if page.restarts:
                found.clear()
            objects = (view.adopt(decoded(item)) for item in page.items or ())
            found += (obj for obj in objects if owner is None or is_controlled_by(obj, owner=owner))
        return found[:limit]

    async def _collection(
        self, view: KindView[Any], namespace: str | None, labels: Labels, fields: Fields | None
    ) -> Collection:
        resource = await self._session.discovery.resource(view.gvk)
        return Collection(
            session=self._session,
            resource=resource,
            namespace=self._namespace_for(resource, namespace or ""),
            labels=Selector.of(labels),
            fields=FieldSelector.of(fields),
            metadata_only=view.metadata_only,
        )

    def _namespace_for(self, resource: ApiResource, asked: str) -> str:
        if not resource.namespaced:
            return ""
        if self._namespace and asked not in ("", self._namespace):
            raise ValueError(f"this client is fixed to namespace {self._namespace}, and cannot reach {asked}")
        return asked or self._namespace

    def _scoped(self, resource: ApiResource, key: ObjectKey) -> ObjectKey:
        """`key` with the namespace that the kind's scope and this client call for."""
        namespace = self._namespace_for(resource, key.namespace)
        if resource.namespaced and not (namespace := namespace or self._session.default_namespace):
            raise ValueError(
                f"{resource.gvk.kind} {key.name!r} needs a namespace, since its kind is namespaced"
            )
        return key if namespace == key.namespace else ObjectKey(namespace=namespace, name=key.name)


class _Changes(AsyncIterator[Change[R]]):
    """No generator, so that leaving a loop early leaves nothing to clean up."""

    def __init__(self, view: KindView[R], events: AsyncIterator[RawEvent]) -> None:
        self._view, self._events = view, events

    async def __anext__(self) -> Change[R]:
        event: Any = await anext(self._events)
        while event.type == "BOOKMARK":
            event = await anext(self._events)
        return Change(event.type, self._view.adopt(decoded(event.object)))
