"""Where a controller's keys come from: a kind in a cache, an async iterable, or a function."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Sequence
from typing import Any, Generic, Protocol, TypeVar

from reconcilekit.cache import Cache, GenericEvent, ObjectEvent, Subscription
from reconcilekit.logs import get_logger
from reconcilekit.model import Resource
from reconcilekit.model.kinds import KindView
from reconcilekit.runtime.sources.handlers import Enqueuer, HandlerLike, Keyed, as_handler
from reconcilekit.runtime.sources.predicates import PredicateLike, all_of
from reconcilekit.tasks import resolved

log = get_logger(__name__)

T = TypeVar("T")


class Source(Protocol):
    async def run(self, queue: Enqueuer, synced: asyncio.Event) -> None:
        """Feed the queue, and set `synced` once it has all the keys that there were at the start."""
        ...

    def obstacle(self) -> str:
        """Why it has not synced."""
        ...


class Delivery:
    """Passes an event through the predicates to the handler."""

    def __init__(self, handler: HandlerLike[Any] | None, predicates: Sequence[PredicateLike[Any]]) -> None:
        self.needs_object = bool(handler is not None or predicates)
        self._handler = as_handler(handler)
        self._predicate = all_of(*predicates) if predicates else None

    async def __call__(self, event: ObjectEvent[Any], queue: Enqueuer) -> None:
        try:
            if self._predicate is None or self._predicate.passes(event):
                await self._handler.handle(event, queue._for(event))
        except (Exception, asyncio.CancelledError):
            if await queue._has_stopped():
                raise asyncio.CancelledError from None
            log.exception(
                "a predicate or handler failed, so it misses this event",
                kind=event.obj.gvk.kind,
                key=str(event.obj.key),
            )


class KindSource:
    def __init__(self, cache: Cache, view: KindView[Any], deliver: Delivery) -> None:
        self.cache, self.view, self._deliver = cache, view, deliver
        self._events: Subscription[Any] | None = None

    async def run(self, queue: Enqueuer, synced: asyncio.Event) -> None:
        with self.cache.informer(self.view).subscribe() as events:
            self._events, events.synced = events, synced
            if self._deliver.needs_object:
                async for event in events:
                    await self._deliver(event, queue)
            else:
                while delta := await events._next_delta():
                    queue._add_own_key(self.view.gvk, delta)

    def replay(self) -> None:
        if self._events:
            self.cache._shared(self.view).replay(self._events)

    def obstacle(self) -> str:
        shared = self.cache._shared(self.view)
        return f"{self.view.gvk}: {'its handler is still busy' if shared.synced else shared.obstacle}"


class _AlwaysSynced:
    def obstacle(self) -> str:
        return "a source's function has not returned"


class IterableSource(_AlwaysSynced):
    def __init__(self, items: AsyncIterable[Keyed | GenericEvent[Any]], deliver: Delivery) -> None:
        self._items, self._deliver = items, deliver

    async def run(self, queue: Enqueuer, synced: asyncio.Event) -> None:
        synced.set()
        items = aiter(self._items)
        try:
            async for item in items:
                if isinstance(item, Resource | GenericEvent):
                    await self._deliver(GenericEvent(item) if isinstance(item, Resource) else item, queue)
                else:
                    queue.add(item)
        finally:
            if close := getattr(items, "aclose", None):
                await close()


class FunctionSource(_AlwaysSynced):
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
