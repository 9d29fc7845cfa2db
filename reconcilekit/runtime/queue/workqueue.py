"""The queue between events and workers: it merges repeats, and never gives one key to two workers."""

import asyncio
import contextvars
import heapq
import itertools
import time
from collections.abc import Callable, Hashable
from datetime import timedelta
from typing import Generic, TypeVar

import attrs
import msgspec

from reconcilekit.errors import Error
from reconcilekit.runtime.queue.ratelimit import ExponentialBackoff, RateLimiter

K = TypeVar("K", bound=Hashable)

MOST_CAUSES = 4


class QueueShutDownError(Error):
    """The queue hands out nothing more."""


@attrs.frozen
class Work(Generic[K]):
    """A key as it was taken, with the causes of the first few adds that it stands for."""

    key: K
    priority: int
    causes: tuple[object, ...]


# Out of the garbage collector's sight, since a first list queues every object at once.
class Pending(msgspec.Struct, gc=False):
    """The one entry of a key: waiting while it has a timer, and ready otherwise."""

    priority: int
    causes: tuple[object, ...] = ()
    timer: asyncio.Handle | None = None
    ready_at: float = 0
    place: int = -1


class WorkQueue(Generic[K]):
    """Hands out keys by priority, and then first come, first served. Low priorities may starve."""

    def __init__(self, *, rate_limiter: RateLimiter | None = None) -> None:
        self.rate_limiter = rate_limiter or ExponentialBackoff()
        self._pending: dict[K, Pending] = {}
        self._processing: dict[K, float] = {}
        # The ready keys that are not processing, and the stale places of those whose priority was raised.
        self._line: list[tuple[int, int, K]] = []
        self._takeable = asyncio.Semaphore(0)
        self._places = itertools.count()
        self._ready = 0
        self._shut_down = False
        self._now: Callable[[], float] = time.monotonic  # The loop's, from the first add on.
        # A timer would otherwise keep the context of the reconcile that set it alive.
        self._no_context = contextvars.Context()

    def add(
        self,
        key: K,
        /,
        *,
        after: timedelta | None = None,
        rate_limited: bool = False,
        priority: int = 0,
        cause: object = None,
    ) -> None:
        """Queue a key: now, `after` a delay, or after the rate limiter's (the shorter, if both are asked for).

        If the key is pending, the earlier time and the higher priority win. So an immediate add uses up a
        delayed one, and the key does not come again at the later time.
        """
        if self._shut_down or not self._takes(key):
            return
        loop = asyncio.get_running_loop()  # First, so that a call from another thread changes nothing.
        self._now = loop.time
        delay = after.total_seconds() if after else 0
        if rate_limited:
            limited = self.rate_limiter.next_delay(key).total_seconds()
            delay = min(delay, limited) if delay > 0 else limited
        causes = () if cause is None else (cause,)
        if delay > 0:
            self._on_delayed_add()
        entry = self._pending.get(key)
        if entry is not None and entry.timer is None:
            if delay <= 0 and len(entry.causes) < MOST_CAUSES:
                entry.causes += causes
            if priority > entry.priority:
                self._on_raised(entry.priority, priority)
                entry.priority = priority
                self._take_place(key, entry)
            return
        if entry is None:
            entry = self._pending[key] = Pending(priority)
        entry.priority = max(entry.priority, priority)
        if entry.timer is not None:
            if delay > 0 and entry.ready_at <= loop.time() + delay:
                return
            entry.timer.cancel()
        entry.causes = causes
        if delay > 0:
            entry.ready_at = loop.time() + delay  # uvloop's timers under a millisecond have no `when`.
            entry.timer = loop.call_later(delay, self._make_ready, key, entry, context=self._no_context)
        else:
            self._make_ready(key, entry)

    async def get(self) -> Work[K]:
        """Wait for a key. It goes to nobody else until `done`. Raises `QueueShutDownError`."""
        await self._takeable.acquire()
        if self._shut_down:
            self._takeable.release()  # for the next one who waits
        return self._take()

    def done(self, key: K, /) -> None:
        """Finish with a key. If it was added meanwhile, it can now be taken again."""
        if key not in self._processing:
            return
        self._on_done(self._now() - self._processing.pop(key))
        entry = self._pending.get(key)
        if entry is not None and entry.timer is None:
            heapq.heappush(self._line, (-entry.priority, entry.place, key))
            self._offer()

    def forget(self, key: K, /) -> None:
        """Reset the key's count of failures. It stays queued if it is."""
        self.rate_limiter.forget(key)

    def shut_down(self) -> None:
        """Drop what is pending, ignore adds from now on, and wake those who wait in `get`."""
        self._shut_down = True
        for entry in self._pending.values():
            if entry.timer is not None:
                entry.timer.cancel()
        self._pending.clear()
        self._ready = 0
        self._takeable.release()

    def __len__(self) -> int:
        """The keys that are ready, and not those that wait for their time."""
        return self._ready

    def _make_ready(self, key: K, entry: Pending) -> None:
        entry.timer, entry.ready_at = None, self._now()
        self._ready += 1
        self._on_ready(entry.priority)
        self._take_place(key, entry)
        if key not in self._processing:
            self._offer()

    def _offer(self) -> None:
        """One more key can be taken."""
        self._takeable.release()

    def _take(self) -> Work[K]:
        if self._shut_down:
            raise QueueShutDownError
        while True:
            _, place, key = heapq.heappop(self._line)
            entry = self._pending.get(key)
            if entry is not None and entry.place == place:
                break
        del self._pending[key]
        self._ready -= 1
        if not self._ready:
            self._line.clear()  # Stale places of a low priority might never come to the front.
        self._processing[key] = now = self._now()
        self._on_taken(entry.priority, now - entry.ready_at)
        return Work(key, entry.priority, entry.causes)

    def _take_place(self, key: K, entry: Pending) -> None:
        entry.place = next(self._places)
        if key not in self._processing:
            heapq.heappush(self._line, (-entry.priority, entry.place, key))

    def _takes(self, key: K) -> bool:
        return True

    # A controller's queue turns these into metrics.
    def _on_delayed_add(self) -> None: ...
    def _on_ready(self, priority: int) -> None: ...
    def _on_raised(self, old: int, new: int) -> None: ...
    def _on_taken(self, priority: int, waited: float) -> None: ...
    def _on_done(self, took: float) -> None: ...
