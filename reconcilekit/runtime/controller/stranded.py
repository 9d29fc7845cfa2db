"""Finds the objects that have left a cache's label selectors with our finalizer still on them."""

import asyncio
from datetime import timedelta
from typing import Any

from reconcilekit.cache import Cache, DeleteEvent, UpdateEvent
from reconcilekit.model import GroupVersionKind, Resource
from reconcilekit.runtime.controller.object_adapter import ObjectAdapter
from reconcilekit.runtime.sources.handlers import Enqueuer
from reconcilekit.runtime.sources.sources import Source

# One that we never saw among ours may belong to a replica with other selectors, which gets the first turn.
_GRACE = timedelta(seconds=30)


class StrandedSource(Source):
    def __init__(self, cache: Cache, gvk: GroupVersionKind, adapter: ObjectAdapter[Any]) -> None:
        self._cache, self._gvk, self._adapter = cache, gvk, adapter

    async def run(self, queue: Enqueuer, synced: asyncio.Event) -> None:
        synced.set()
        if not self._cache._settings.filters(self._gvk, by=["labels"]):
            return
        seen_leaving: set[str] = set()
        with self._cache._metadata(self._gvk, None).subscribe() as events:
            async for event in events:
                obj = event.obj
                if isinstance(event, DeleteEvent) or self._is_selected(obj):
                    seen_leaving.discard(obj.metadata.uid)
                    self._adapter.stranded.discard(obj.key)
                    continue
                if isinstance(event, UpdateEvent) and self._is_selected(event.old):
                    seen_leaving.add(obj.metadata.uid)
                if self._adapter.holds_up_deletion(obj):
                    self._adapter.stranded.add(obj.key)
                    queue.add(obj, after=None if obj.metadata.uid in seen_leaving else _GRACE)

    def _is_selected(self, obj: Resource) -> bool:
        namespace = obj.metadata.namespace
        watches = self._cache._settings.watches(self._gvk, namespaced=bool(namespace))
        return (watches.get(namespace) or watches[""]).labels.matches(obj.metadata.labels)
