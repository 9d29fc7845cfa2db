"""The shared informer of one kind: a reflector for each namespace, its indexes and its subscribers.

It holds JSON, so every class that the kind is read as, `Unstructured` included, shares one informer.
"""

import asyncio
from collections.abc import Callable, Coroutine, Iterator, Sequence
from datetime import timedelta
from itertools import chain
from random import Random
from typing import Any

import attrs

from reconcilekit.cache.entry import Entry, EntryMaker
from reconcilekit.cache.errors import CacheNotStartedError, CacheSyncError, NotCachedError
from reconcilekit.cache.index import Indexer
from reconcilekit.cache.query import Query
from reconcilekit.cache.reflector import Backoff, Reflector, is_not_served, is_refusal
from reconcilekit.cache.settings import CacheSettings, WatchSettings
from reconcilekit.cache.subscription import Delta, Subscription
from reconcilekit.client import ApiResource
from reconcilekit.client.collection import Collection
from reconcilekit.client.session import Session
from reconcilekit.client.writes import Write
from reconcilekit.model import GroupVersionKind, ObjectKey, PartialObjectMetadata, Selector, Unstructured
from reconcilekit.tasks import task_group


@attrs.frozen(kw_only=True)
class InformerState:
    """How one watch is doing. `namespace` is empty for a watch of the whole cluster."""

    gvk: GroupVersionKind
    metadata_only: bool
    namespace: str = ""
    synced: bool = False
    size: int = 0
    resource_version: str = ""
    since_last_contact: timedelta | None = None
    backlog: int = 0
    """Events that subscribers have yet to handle."""
    interrupted: bool = False
    """Whether it has loaded and has no watch open, so that it may be missing changes."""
    last_error: str | None = None
    awaits_crd: bool = False
    """Whether the kind is optional, and the server does not have it."""


class SharedInformer:
    def __init__(
        self,
        session: Session,
        gvk: GroupVersionKind,
        *,
        metadata_only: bool,
        settings: CacheSettings,
        on_error: Callable[[GroupVersionKind, Exception], None],
        random: Random,
    ) -> None:
        self.gvk, self.metadata_only = gvk, metadata_only
        self.indexers: dict[str, Indexer] = {}
        self.index_functions: dict[str, object] = {}
        self.reflectors: dict[str, Reflector] = {}
        self.started = self.synced = self.stopped = False
        self._session, self._settings, self._random = session, settings, random
        self._on_error = on_error
        self._subscriptions: list[Subscription[Any]] = []
        self._progress = asyncio.Event()
        self._discovery_error: Exception | None = None
        self.share: Selector | None = None
        """If set, it holds only what matches, and cannot tell that anything else is absent."""
        self.optional = False
        """Whether it is in order for the server not to have the kind."""

    async def run(self) -> None:
        if self.started:
            raise RuntimeError(f"the informer for {self.gvk} has been started already")
        self.started = True
        # Earlier writes need no overlay: the first list starts after them.
        self._session.write_observers.append(self._record)
        try:
            resource = await self._discover()
            async with task_group() as group:
                for namespace, settings in self._settings.watches(
                    self.gvk, namespaced=resource.namespaced
                ).items():
                    reflector = self.reflectors[namespace] = self._reflector(resource, namespace, settings)
                    if self.share:
                        reflector.hold_share(self.share)
                    for name, indexer in self.indexers.items():
                        reflector.store.index(name, indexer)
                    group.create_task(reflector.run())
                    if settings.resync_period:
                        group.create_task(self._resync(reflector, settings.resync_period))
        finally:
            self._session.write_observers.remove(self._record)
            self.stop()

    def hold_share(self, share: Selector) -> None:
        self.share = share
        for reflector in self.reflectors.values():
            reflector.hold_share(share)
            reflector.list_again()

    def stop(self) -> None:
        self.stopped = True
        self._progress.set()
        for subscription in self._subscriptions:
            subscription._end()

    async def wait_for_sync(self, timeout: timedelta) -> None:
        await self._until(lambda: self.synced or self.awaits_crd, timeout)
        if self.stopped:
            raise CacheNotStartedError(f"the informer for {self.gvk} has been stopped")

    def catch_up(self, timeout: timedelta) -> Coroutine[Any, Any, None]:
        """Have each watch list again at once; the result waits for those lists.

        One that has yet to load shows nothing that could be stale, and may never load, so it is not waited for.
        """
        asked = [(reflector, reflector.list_again()) for reflector in self.reflectors.values()]
        wanted = [(reflector, number) for reflector, number in asked if reflector.loaded]
        return self._until(
            lambda: self.awaits_crd or all(one.loaded >= number for one, number in wanted), timeout
        )

    async def _until(self, reached: Callable[[], bool], timeout: timedelta) -> None:
        if reached():
            return
        try:
            async with asyncio.timeout(timeout.total_seconds()):
                while not reached() and not self.stopped:
                    self._progress.clear()
                    await self._progress.wait()
        except TimeoutError:
            raise CacheSyncError(f"{self.gvk} was not loaded within {timeout}: {self.obstacle}") from None

    @property
    def error(self) -> Exception | None:
        """What keeps it from listing or watching now."""
        errors = (reflector.last_error for reflector in self.reflectors.values())
        return self._discovery_error or next(filter(None, errors), None)

    @property
    def obstacle(self) -> str:
        return _text(self.error) or "the API server has not finished answering"

    @property
    def awaits_crd(self) -> bool:
        return self.optional and is_not_served(self.error)

    @property
    def is_refused(self) -> bool:
        return is_refusal(self.error) and not self.awaits_crd

    async def until_synced_or_absent(self) -> None:
        while not (self.synced or self.awaits_crd or self.stopped):
            self._progress.clear()
            await self._progress.wait()

    def get(self, key: ObjectKey) -> Entry | None:
        return self.serving(key.namespace).store.get(key)

    def peek(self, key: ObjectKey) -> Entry | None:
        """As `get`, but None also where that has to wait, to raise or to be doubted."""
        reflector = self._trusted(key.namespace)
        return reflector.store.get(key) if reflector else None

    def lacks(self, key: ObjectKey) -> bool:
        """Whether the object surely reads as absent."""
        reflector = self._trusted(key.namespace)
        if not reflector or self.share or reflector.collection.resource.namespaced != bool(key.namespace):
            return False
        return reflector.store.get(key) is None

    def _trusted(self, namespace: str) -> Reflector | None:
        reflector = self.reflectors.get(namespace) or self.reflectors.get("")
        is_current = reflector and self.synced and not self.stopped and reflector.store.orders_versions
        return reflector if is_current else None

    def select(self, query: Query) -> Iterator[Entry]:
        query.check(self.gvk.kind, self.indexers)
        reflectors = [self.serving(query.namespace)] if query.namespace else self.reflectors.values()
        return chain.from_iterable(query.run(reflector.store, self.indexers) for reflector in reflectors)

    @property
    def sees_own_writes(self) -> bool:
        return all(reflector.store.orders_versions for reflector in self.reflectors.values())

    def subscribe(self, subscription: Subscription[Any]) -> None:
        self._subscriptions.append(subscription)
        self.replay(subscription)
        if self.synced:
            subscription._push([None])
        if self.stopped:
            subscription._end()

    def replay(self, subscription: Subscription[Any]) -> None:
        for reflector in self.reflectors.values():
            subscription._push((None, entry, True) for entry in reflector.store.watched.values())

    def unsubscribe(self, subscription: Subscription[Any]) -> None:
        self._subscriptions.remove(subscription)

    def states(self) -> list[InformerState]:
        now = asyncio.get_running_loop().time()
        bare = InformerState(
            gvk=self.gvk,
            metadata_only=self.metadata_only,
            last_error=_text(self._discovery_error),
            awaits_crd=self.awaits_crd,
        )
        return [
            attrs.evolve(
                bare,
                namespace=namespace,
                synced=one.loaded > 0,
                size=len(one.store.watched),
                resource_version=one.store.version,
                since_last_contact=None
                if one.last_contact is None
                else timedelta(seconds=now - one.last_contact),
                backlog=sum(subscription.backlog for subscription in self._subscriptions),
                interrupted=one.interrupted and not is_not_served(one.last_error),
                last_error=_text(one.last_error),
            )
            for namespace, one in self.reflectors.items()
        ] or [bare]

    def serving(self, namespace: str) -> Reflector:
        reflector = self.reflectors.get(namespace) or self.reflectors.get("")
        if reflector is None:
            raise NotCachedError(
                f"the cache holds {self.gvk.kind} only in {', '.join(self.reflectors)}, not in {namespace}; "
                "add that namespace to it, or ask the api_reader"
            )
        return reflector

    async def _discover(self) -> ApiResource:
        backoff = Backoff(self._random)
        while True:
            try:
                resource = await self._session.discovery.resource(self.gvk)
            except Exception as error:
                self._discovery_error = error
                self._report(error)
                await backoff.pause(error)
            else:
                self._discovery_error = None
                return resource

    def _reflector(self, resource: ApiResource, namespace: str, settings: WatchSettings) -> Reflector:
        transform = settings.transform
        if transform and transform[0] is not Unstructured:
            # It was written for one form of the kind, and would misread the other.
            transform = transform if (transform[0] is PartialObjectMetadata) == self.metadata_only else None
        return Reflector(
            Collection(
                session=self._session,
                resource=resource,
                namespace=namespace,
                labels=settings.labels,
                fields=settings.fields,
                metadata_only=self.metadata_only,
            ),
            EntryMaker(
                self.gvk,
                metadata_only=self.metadata_only,
                keep_managed_fields=settings.keep_managed_fields,
                compress=settings.compress,
                transform=transform,
            ),
            publish=self._publish,
            on_load=self._note_load,
            on_error=self._report,
            random=self._random,
        )

    async def _resync(self, reflector: Reflector, period: timedelta) -> None:
        # Each informer has a period of its own, so that they do not all replay together.
        seconds = period.total_seconds() * self._random.uniform(0.9, 1.1)
        while True:
            await asyncio.sleep(seconds)
            reflector.resync()

    def _report(self, error: Exception) -> None:
        self._progress.set()
        if not self.awaits_crd:
            self._on_error(self.gvk, error)

    def _publish(self, deltas: Sequence[Delta | None]) -> None:
        for subscription in self._subscriptions:
            subscription._push(deltas)

    def _note_load(self) -> None:
        self._progress.set()
        if not self.synced and all(reflector.loaded for reflector in self.reflectors.values()):
            self.synced = True
            self._publish([None])

    def _record(self, write: Write) -> None:
        if write.gvk == self.gvk:
            reflector = self.reflectors.get(write.key.namespace) or self.reflectors.get("")
            if reflector:
                reflector.record(write)


def _text(error: Exception | None) -> str | None:
    return None if error is None else str(error) or type(error).__name__
