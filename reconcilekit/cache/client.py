"""A client that reads from a cache and writes to the server."""

import attrs

from reconcilekit.cache.cache import Cache
from reconcilekit.cache.query import Query
from reconcilekit.cache.reflector import Reflector
from reconcilekit.cache.settings import both
from reconcilekit.cache.shared_informer import SharedInformer
from reconcilekit.cache.store import Store
from reconcilekit.client import ApiResource, Client, NotFoundError, Reader
from reconcilekit.client.collection import Collection, decoded, parts_of
from reconcilekit.client.nesting import decode
from reconcilekit.client.writes import Write
from reconcilekit.model import FieldSelector, GroupVersionKind, Labels, ObjectKey, Resource, Selector
from reconcilekit.model.kinds import Kind, KindView, R, view_of
from reconcilekit.model.merge_patch import Json


class CachingClient(Client):
    """Reads cost no request, and never show an older state of an object than this process last wrote."""

    def __init__(self, cache: Cache, /) -> None:
        super().__init__(cache._session)
        self._cache = cache

    async def find(self, kind: Kind[R], key: ObjectKey | str, /, *, namespace: str | None = None) -> R | None:
        # Every reconcile begins with this, so a plain read goes straight to the store.
        view = view_of(kind)
        shared = self._cache._informers.get((view.gvk, view.metadata_only))
        is_plain = namespace is None and not self._namespace and not self._cache._reads_live(view)
        if shared and is_plain and isinstance(key, ObjectKey):
            if entry := shared.peek(key):
                return entry.read(view)
            if shared.lacks(key):
                return None
        return await super().find(view, key, namespace=namespace)

    async def _get(self, view: KindView[R], resource: ApiResource, key: ObjectKey) -> R:
        if not self._cache._reads_live(view):
            informer = await self._cache._for_reading(view)
            if informer._shared.sees_own_writes:
                obj = informer.find(key)
                if obj is None and informer._shared.share:
                    obj = await self._beyond_share(
                        view, resource, key, informer._shared.serving(key.namespace)
                    )
                if obj is None:
                    raise NotFoundError(f"{view.gvk.kind} {key} not found")
                return obj
        elif key.namespace:
            self._cache._namespaces_to_read(view.gvk, key.namespace)
        return await super()._get(view, resource, key)

    async def _beyond_share(
        self, view: KindView[R], resource: ApiResource, key: ObjectKey, reflector: Reflector
    ) -> R | None:
        """What a cache of the whole kind would hold."""
        wire = (await super()._get(view, resource, key))._wire()
        return reflector.maker.make(parts_of(wire)).read(view) if reflector.whole.selects(wire) else None

    async def _find_unfiltered(self, view: KindView[R], key: ObjectKey) -> R | None:
        obj = await self.find(view, key)
        if obj is None and self._cache._settings.filters(view.gvk) and not self._cache._reads_live(view):
            return await Reader(self._session).find(view, key)
        return obj

    async def _list_unfiltered(
        self, view: KindView[R], *, labels: Labels = "", owner: Resource | None = None, live: bool = False
    ) -> list[R]:
        shared = self._cache._informers.get((view.gvk, view.metadata_only))
        if shared and shared.awaits_crd:
            return []
        if live or self._cache._settings.filters(view.gvk):
            return await super()._list_unfiltered(view, labels=labels, owner=owner)
        if shared and shared.share and shared.synced:
            # Its callers can wait for a child that has yet to be labelled, which then wakes its owner.
            uid = owner.metadata.uid if owner else None
            query = Query(
                namespace="", labels=Selector.of(labels), fields=FieldSelector(), controller_uid=uid
            )
            return [entry.read(view) for entry in shared.select(query)]
        return await self.list(view, labels=labels, owner=owner)

    def _hiding_selector(self, gvk: GroupVersionKind, key: ObjectKey, wire: Json | None = None) -> str:
        shared = self._cache._informers.get((gvk, False)) or self._cache._informers.get((gvk, True))
        reflector = shared and (shared.reflectors.get(key.namespace) or shared.reflectors.get(""))
        if not reflector or (wire and reflector.whole.selects(wire)):
            return ""
        return ",".join(reflector.whole.selector_query().values())

    def _managed_fields(self, obj: Resource) -> list[Json]:
        shared = self._cache._informers.get((obj.gvk, False))
        entry = shared and shared.peek(obj.key)
        if entry and entry.applied and entry.version == obj.metadata.resource_version:
            return list(decode(entry.applied))
        return super()._managed_fields(obj)

    def _within_reach(self, collection: Collection) -> list[Collection]:
        if not collection.resource.namespaced:
            return [collection]
        namespaces = self._cache._namespaces_to_read(collection.resource.gvk, collection.namespace)
        return [attrs.evolve(collection, namespace=namespace) for namespace in namespaces]

    async def _list(
        self, view: KindView[R], collection: Collection, owner: Resource | None, limit: int | None
    ) -> list[R]:
        if self._cache._reads_live(view):
            found: list[R] = []
            for part in self._within_reach(collection):
                found += await super()._list(view, part, owner, limit)
            return found[:limit]
        informer = await self._cache._for_reading(view)
        query = Query(
            namespace=collection.namespace,
            labels=collection.labels,
            fields=collection.fields,
            controller_uid=owner.metadata.uid if owner else None,
        )
        if informer._shared.sees_own_writes and not informer._shared.share:
            return informer._select(query, limit)
        return (await _list_afresh(informer._shared, view, query))[:limit]

    async def _after_delete_all(self, collection: Collection, deleted: list[Json]) -> None:
        """The reply shows the objects as they were before, so ask which of them are still there."""
        gvk = collection.resource.gvk
        if not deleted or all(shared.gvk != gvk for shared in self._cache._informers.values()):
            return
        remaining: dict[str, Json] = {}
        # Without the selectors, which an object that is being deleted may have stopped matching.
        everything = attrs.evolve(collection, labels=Selector(), fields=FieldSelector(), metadata_only=False)
        uids = {item["metadata"]["uid"] for item in deleted}
        async for page in everything.pages():
            items = map(decoded, page.items or ())
            remaining |= {item["metadata"]["uid"]: item for item in items if item["metadata"]["uid"] in uids}
        for item in deleted:
            after = remaining.get(item["metadata"]["uid"])
            metadata = (after or item)["metadata"]
            key = ObjectKey(namespace=collection.namespace, name=metadata["name"])
            write = Write(
                gvk=gvk,
                key=key,
                uid=metadata["uid"],
                version=metadata["resourceVersion"],
                before=None,
                after=after,
            )
            self._session.announce(write)


async def _list_afresh(shared: SharedInformer, view: KindView[R], query: Query) -> list[R]:
    """What the informer would answer if it were current and whole."""
    query.check(shared.gvk.kind, shared.indexers)
    store = Store()
    for reflector in [shared.serving(query.namespace)] if query.namespace else shared.reflectors.values():
        whole = reflector.whole
        asked = attrs.evolve(
            whole, namespace=query.namespace or whole.namespace, labels=both(whole.labels, query.labels)
        )
        async for page in asked.pages():
            for item in page.items or ():
                store.put(reflector.maker.make(item))
    return [entry.read(view) for entry in query.run(store, shared.indexers)]
