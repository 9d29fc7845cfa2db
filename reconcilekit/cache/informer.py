"""An always current, local copy of the objects of one kind, and their events."""

import builtins
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import timedelta
from itertools import islice
from random import Random
from typing import Generic, Self

from reconcilekit.cache.entry import Entry
from reconcilekit.cache.error_log import ErrorLog
from reconcilekit.cache.errors import CacheNotStartedError
from reconcilekit.cache.query import Query
from reconcilekit.cache.settings import CacheSettings
from reconcilekit.cache.shared_informer import SharedInformer
from reconcilekit.cache.subscription import Subscription
from reconcilekit.client import Reader
from reconcilekit.logs import get_logger
from reconcilekit.model import Fields, FieldSelector, Labels, ObjectKey, Selector
from reconcilekit.model.kinds import Kind, KindView, R, view_of
from reconcilekit.tasks import in_background

log = get_logger(__name__)

SYNC_TIMEOUT = timedelta(minutes=2)


class Informer(Generic[R]):
    """Alone, use it as `async with Informer(client, Pod).running() as pods`. A `Cache` hands out shared ones."""

    def __init__(
        self,
        client: Reader,
        kind: Kind[R],
        /,
        *,
        namespace: str | None = None,
        labels: Labels = "",
        fields: Fields | None = None,
    ) -> None:
        self._view = view_of(kind)
        settings = CacheSettings()
        namespace = namespace or client._namespace
        settings.set(None, [], labels=Selector.of(labels), fields=FieldSelector.of(fields))
        settings.set(None, [namespace] if namespace else [])
        self._shared = SharedInformer(
            client._session,
            self._view.gvk,
            metadata_only=self._view.metadata_only,
            settings=settings,
            on_error=ErrorLog(),
            random=Random(),
        )

    @classmethod
    def _over(cls, shared: SharedInformer, view: KindView[R]) -> Self:
        informer = cls.__new__(cls)
        informer._shared, informer._view = shared, view
        return informer

    @asynccontextmanager
    async def running(self, *, sync_timeout: timedelta = SYNC_TIMEOUT) -> AsyncIterator[Self]:
        """Load the kind, and follow it for as long as the block lasts. Raises `CacheSyncError`."""
        async with in_background(self._shared.run):
            await self.wait_for_sync(timeout=sync_timeout)
            yield self

    async def wait_for_sync(self, *, timeout: timedelta = SYNC_TIMEOUT) -> None:
        """Return once the kind has been loaded. Raises `CacheSyncError`, naming what stands in the way."""
        await self._shared.wait_for_sync(timeout)

    @contextmanager
    def subscribe(self) -> Iterator[Subscription[R]]:
        """The events: first an initial `CreateEvent` for each object that is there, then every change."""
        subscription = Subscription(self._view)
        self._shared.subscribe(subscription)
        try:
            yield subscription
        finally:
            self._shared.unsubscribe(subscription)

    def index(self, name: str, values: Callable[[R], Iterable[str] | str | None], /) -> None:
        """Let lists select with `fields={name: value}`. `values` gives an object's value, several or none.

        Several controllers may ask for the same index. Another function under the same name raises `ValueError`.
        """
        code = getattr(values, "__code__", values)
        if self._shared.index_functions.setdefault(name, code) != code:
            raise ValueError(f"{self._view.gvk.kind} has another index called {name!r} already")

        def indexer(entry: Entry) -> builtins.list[str]:
            try:
                found = values(entry.read(self._view))
                return [found] if isinstance(found, str) else [*dict.fromkeys(found or ())]
            except Exception:
                log.exception("an object could not be indexed", index=name, key=str(entry.key))
                return []

        self._shared.indexers.setdefault(name, indexer)

    def has_index(self, name: str, /) -> bool:
        """Whether `index` has been called with this name, perhaps by another controller."""
        return name in self._shared.indexers

    def find(self, key: ObjectKey, /) -> R | None:
        """A private copy of one object, or None."""
        entry = self._loaded().get(key)
        return entry.read(self._view) if entry else None

    def list(
        self, *, namespace: str | None = None, labels: Labels = "", fields: Fields | None = None
    ) -> builtins.list[R]:
        """Private copies of the matching objects. Each of `fields` must be an index."""
        return self._select(_query(namespace, labels, fields))

    def keys(
        self, *, namespace: str | None = None, labels: Labels = "", fields: Fields | None = None
    ) -> builtins.list[ObjectKey]:
        """The keys of what `list` would give. Nothing is decoded, so this is the cheap way to count or enqueue."""
        return [entry.key for entry in self._loaded().select(_query(namespace, labels, fields))]

    def _select(self, query: Query, limit: int | None = None) -> builtins.list[R]:
        return [entry.read(self._view) for entry in islice(self._loaded().select(query), limit)]

    def _loaded(self) -> SharedInformer:
        if not self._shared.synced or self._shared.stopped:
            raise CacheNotStartedError(
                f"{self._view.gvk} is not loaded; run its informer and wait_for_sync()"
            )
        return self._shared


def _query(namespace: str | None, labels: Labels, fields: Fields | None) -> Query:
    return Query(namespace=namespace or "", labels=Selector.of(labels), fields=FieldSelector.of(fields))
