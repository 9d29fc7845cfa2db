"""Where a controller's keys come from: a kind in a cache, an async iterable, or a function."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any, Generic, Protocol, TypeVar

from reconcilekit.cache import Cache, GenericEvent, Subscription
from reconcilekit.logs import get_logger
from reconcilekit.model import ObjectKey, Resource
from reconcilekit.model.kinds import KindView
from reconcilekit.runtime.sources.delivery import Delivery
from reconcilekit.runtime.sources.handlers import Enqueuer, Keyed
from reconcilekit.tasks import in_background, resolved, task_group

log = get_logger(__name__)

T = TypeVar("T")


class Source(Protocol):
    delivery: Delivery | None = None

    async def run(self, queue: Enqueuer, synced: asyncio.Event) -> None:
        """Feed the queue, and set `synced` once it has all the keys that there were at the start."""
        ...

    def obstacle(self) -> str:
        """Why it has not synced."""
        return "a source's function has not returned"


class KindSource(Source):
    """Without a delivery, no object is decoded: `keys_for` gives the keys, by default the object's own."""

    def __init__(
        self,
        cache: Cache,
        view: KindView[Any],
        delivery: Delivery | None = None,
        *,
        keys_for: Callable[[ObjectKey], Iterable[ObjectKey]] = lambda key: (key,),
        optional: bool = False,
        only_own_shards: bool = False,
    ) -> None:
        self.cache, self.view, self.optional, self._keys_for = cache, view, optional, keys_for
        self.delivery = delivery if delivery and delivery.needs_object else None
        self.only_own_shards = only_own_shards
        """Whether its controller needs no event of an object that belongs to another replica."""
        self._events: Subscription[Any] | None = None

    async def run(self, queue: Enqueuer, synced: asyncio.Event) -> None:
        informer = self.cache._informer(self.view) if self.only_own_shards else self.cache.informer(self.view)
        gvk, own_writes = self.view.gvk, self.cache._session.own_writes
        shared = informer._shared
        shared.optional |= self.optional
        with informer.subscribe() as events:
            self._events, events.synced = events, synced
            if self.optional:
                await shared.until_synced_or_absent()
                if not shared.synced:
                    log.info("an optional kind is not installed; it is watched once it is", kind=str(gvk))
                    synced.set()
            if self.delivery:
                async with in_background(self.delivery.retry_forever):
                    while delta := await events._next_delta():
                        owners = self.delivery.only_owners
                        enqueuer = queue._for(gvk, delta, own_writes, only_wakes=bool(owners))
                        if owners:
                            with suppress(Exception):  # The delivery then meets it too, and retries.
                                await owners._handle_unread(delta, enqueuer)
                                continue
                        await self.delivery(events._event(*delta), enqueuer)
                return
            while delta := await events._next_delta():
                entry = delta[1] or delta[0]
                assert entry is not None
                if keys := self._keys_for(entry.key):
                    enqueuer = queue._for(gvk, delta, own_writes, only_wakes=True)
                    for key in keys:
                        enqueuer.add(key)

    def replay(self) -> None:
        if self._events:
            self.cache._shared(self.view).replay(self._events)

    def obstacle(self) -> str:
        shared = self.cache._shared(self.view)
        return f"{self.view.gvk}: {'its handler is still busy' if shared.synced else shared.obstacle}"

    def refusal(self) -> str | None:
        """Why the server will not let the kind be watched any more, if it will not."""
        shared = self.cache._informers.get((self.view.gvk, self.view.metadata_only))
        return (
            f"{self.view.gvk} cannot be watched: {shared.obstacle}" if shared and shared.is_refused else None
        )


class IterableSource(Source):
    delivery: Delivery

    def __init__(self, items: AsyncIterable[Keyed | GenericEvent[Any]], delivery: Delivery) -> None:
        self._items, self.delivery = items, delivery

    async def run(self, queue: Enqueuer, synced: asyncio.Event) -> None:
        synced.set()
        async with task_group() as group:
            group.create_task(self.delivery.retry_forever())
            items = aiter(self._items)
            try:
                async for item in items:
                    if isinstance(item, Resource | GenericEvent):
                        event = GenericEvent(item) if isinstance(item, Resource) else item
                        await self.delivery(event, queue._for_generic(event.obj))
                    else:
                        queue.add(item)
            finally:
                if close := getattr(items, "aclose", None):
                    await close()


class FunctionSource(Source):
    def __init__(self, start: Callable[[Enqueuer], Awaitable[None] | None]) -> None:
        self._start = start

    async def run(self, queue: Enqueuer, synced: asyncio.Event) -> None:
        await resolved(self._start(queue))
        synced.set()


class Channel(AsyncIterator[T], Generic[T]):
    """A source that other code sends keys or objects to. A sender waits while `size` are unread."""

    def __init__(self, *, size: int = 1024) -> None:
        self._items: asyncio.Queue[T] = asyncio.Queue(size)

    async def send(self, item: T, /) -> None:
        """Hand one item to the controller that has this channel as a source."""
        await self._items.put(item)

    async def __anext__(self) -> T:
        return await self._items.get()
