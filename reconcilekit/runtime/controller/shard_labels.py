"""The label by which each replica caches only its own shards' objects, and the controller that keeps it right."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from reconcilekit.cache import Cache, Informer
from reconcilekit.cache.entry import Entry
from reconcilekit.client import Client, MergePatch, NotFoundError
from reconcilekit.model import GroupVersionKind, ObjectKey, Resource, Selector
from reconcilekit.model.kinds import KindView, metadata_only
from reconcilekit.reconcile.outcome import Request
from reconcilekit.runtime.leader.shards import Shards
from reconcilekit.runtime.sources.handlers import Enqueuer
from reconcilekit.runtime.sources.owners import Ownership, ownership_in, ownership_of
from reconcilekit.runtime.sources.sources import Source
from reconcilekit.tasks import task_group

SHARD = "reconcilekit.dev/shard"


def share_of(shards: Shards) -> Selector:
    return Selector.of(f"{SHARD} in ({','.join(map(str, sorted(shards.held))) or 'none'})")


class ShardLabels(Source):
    """For one kind. `owners` are the kinds whose children it is; with none, its objects go by their own keys."""

    def __init__(
        self,
        view: KindView[Any],
        owners: Sequence[GroupVersionKind],
        *,
        cache: Cache,
        client: Client,
        shards: Shards,
    ) -> None:
        self._view, self._cache, self._client, self._shards = view, cache, client, shards
        self._owners = owners
        self._informers: list[Informer[Any]] = []

    def amend(self, obj: Resource, key: ObjectKey) -> None:
        wanted = self._label_for(key, ownership_of(obj)) if key.name or self._owners else None
        if wanted and (labels := obj.metadata.labels or {}).get(SHARD) != wanted:
            # A new dict, since the caller's may also be a selector.
            obj.metadata.labels = {**labels, SHARD: wanted}

    async def run(self, queue: Enqueuer, synced: asyncio.Event) -> None:
        strays = Selector.of(f"{SHARD} notin ({','.join(map(str, range(self._shards.count)))})")
        self._informers = [self._cache._informer(self._view), self._cache._metadata(self._view.gvk, strays)]
        self._informers[1]._shared.optional = True  # If its CRD is missing, the other one says so.
        synced.set()
        async with task_group() as group:
            for informer in self._informers:
                group.create_task(self._follow(informer, queue))

    async def reconcile(self, request: Request) -> None:
        for informer in self._informers:
            entry = informer._shared.peek(request.key)
            if entry and (wanted := self._correction(entry)):
                patch = MergePatch({"metadata": {"uid": entry.uid, "labels": {SHARD: wanted}}})
                with suppress(NotFoundError):
                    await self._client.patch(entry.read(metadata_only(self._view)), patch)
                return

    async def _follow(self, informer: Informer[Any], queue: Enqueuer) -> None:
        await informer._shared.until_synced_or_absent()  # Until then, a run could read nothing from it.
        with informer.subscribe() as events:
            self._shards.on_open.append(lambda: informer._shared.replay(events))
            while delta := await events._next_delta():
                if (entry := delta[1]) and self._correction(entry):
                    queue.add(entry.key)

    def _correction(self, entry: Entry) -> str | None:
        """One that lacks the label is left to its own replica. One in the wrong share is seen by no other."""
        wanted = self._label_for(entry.key, ownership_in(entry.json) if self._owners else None)
        present = entry.labels.get(SHARD)
        if wanted is None or wanted == present:
            return None
        return (
            wanted
            if int(wanted) in self._shards.open or present in {str(one) for one in self._shards.held}
            else None
        )

    def _label_for(self, key: ObjectKey, ownership: Ownership | None) -> str | None:
        if not self._owners or ownership is None:
            return str(self._shards.of(key))
        for gvk in self._owners:
            owner = ownership.marked(gvk)
            if (name := next(ownership.names(gvk), None)) and (
                kind := self._cache._session.discovery.known(gvk)
            ):
                owner = ObjectKey(namespace=key.namespace if kind.namespaced else "", name=name)
            if owner:
                return str(self._shards.of(owner))
        return None
