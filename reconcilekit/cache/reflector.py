"""Keeps a store equal to the server, whatever the network does: list, watch, and list again when need be."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from itertools import islice
from random import Random
from typing import TypeVar

import msgspec

from reconcilekit.cache.entry import Entry, EntryMaker
from reconcilekit.cache.store import Load, Store
from reconcilekit.cache.subscription import Delta
from reconcilekit.client.collection import Collection, RawEvent
from reconcilekit.client.errors import (
    ConnectError,
    ConnectionLostError,
    GoneError,
    NotFoundError,
    SilentConnectionError,
    TooManyRequestsError,
)
from reconcilekit.client.writes import Write

_WATCH_SECONDS = (300, 600)
_WATCH_OVERTIME = 30
_SHORTEST_HEALTHY_WATCH = 1
_ITEMS_IN_A_TURN = 100

T = TypeVar("T")


async def _in_turns(items: Iterable[T]) -> AsyncIterator[list[T]]:
    """A few at a time, with a turn for every other task in between, so that Leases are still renewed."""
    rest = iter(items)
    while some := list(islice(rest, _ITEMS_IN_A_TURN)):
        yield some
        await asyncio.sleep(0)


class Backoff:
    """Pauses of d to 2d, where d doubles from 0.8 s up to 30 s, and starts afresh after two calm minutes."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._base = 0.0
        self._last = float("-inf")

    async def pause(self, *, at_most: float = float("inf")) -> None:
        now = asyncio.get_running_loop().time()
        self._base = 0.8 if now - self._last > 120 else min(self._base * 2, 30)
        self._last = now
        await asyncio.sleep(min(self._base * (1 + self._random.random()), at_most))


class Reflector:
    def __init__(
        self,
        collection: Collection,
        maker: EntryMaker,
        *,
        publish: Callable[[Sequence[Delta]], None],
        on_load: Callable[[], None],
        on_error: Callable[[Exception], None],
        random: Random,
    ) -> None:
        self.collection = collection
        self.maker = maker
        self.store = Store()
        self.loaded = 0
        """The number of the last list that was completed."""
        self.last_contact: float | None = None
        self.last_error: str | None = None
        self._publish, self._on_load, self._on_error = publish, on_load, on_error
        self._random = random
        self._backoff = Backoff(random)
        self._lists_begun = self._list_wanted = 0
        self._watch_timeout: asyncio.Timeout | None = None

    async def run(self) -> None:
        while True:
            try:
                await self._load()
                await self._follow()
                if self._list_wanted > self.loaded:
                    continue
            except GoneError:
                pass  # The server's history no longer reaches back to our version, which is routine.
            except Exception as error:
                if isinstance(error, NotFoundError):
                    self.collection.session.discovery.forget(self.collection.resource.gvk)
                self._report(error)
            await self._backoff.pause()

    def list_again(self) -> int:
        """End the watch, and return the number of the next list. A quiet watch cannot show that it is current."""
        if self._watch_timeout and not self._watch_timeout.expired():
            self._watch_timeout.reschedule(0)
        self._list_wanted = self._lists_begun + 1
        return self._list_wanted

    def resync(self) -> None:
        self._publish([(entry, entry, False) for entry in self.store.watched.values()])

    def record(self, write: Write) -> None:
        """Let readers see an own write before the watch brings it."""
        if write.after is None:
            self.store.record_deletion(write.key, write.uid, write.version)
        elif self.store.is_behind(write.version):
            labels = write.after["metadata"].get("labels") or {}
            selected = self.collection.labels.matches(labels) and self.collection.fields.matches(write.after)
            entry = self.maker.make(msgspec.json.encode(write.after)) if selected else None
            self.store.record_write(write.key, write.version, entry)

    async def _load(self) -> None:
        self._lists_begun += 1
        on_request = self._list_wanted > self.loaded
        old, load = self.store.watched, self.store.begin_load()
        changes: list[Delta] = []
        async for page in self.collection.pages():
            self._heard()
            if page.restarts:
                load, changes = self.store.begin_load(), []
            changes += await self._add_page(load, page.items or (), quietly=on_request)
        if not self.loaded and self._list_wanted > self._lists_begun:
            return  # Whoever asked for a newer list has gone ahead without waiting for it.
        deletions: list[Delta] = []
        async for entries in _in_turns(old.values()):
            deletions += [(entry, None, True) for entry in entries if entry.key not in load.entries]
        self.store.replace(load, page.metadata.version)
        self._publish(deletions + changes)
        self.loaded = self._lists_begun
        self._on_load()

    async def _add_page(self, load: Load, page: Iterable[msgspec.Raw], *, quietly: bool) -> list[Delta]:
        """`quietly` tells nothing of the objects that are unchanged."""
        old, changes = self.store.watched, []
        async for items in _in_turns(page):
            for item in items:
                load.add(entry := self.maker.make(item, old.get))
                if not (quietly and old.get(entry.key) is entry):
                    changes += self._changes(old.get(entry.key), entry)
        return changes

    async def _follow(self) -> None:
        """Watch for as long as each stream can be resumed from where the last one ended."""
        loop = asyncio.get_running_loop()
        while self._list_wanted <= self.loaded:
            # Random, so that the watches of many processes do not all end together.
            seconds = self._random.randrange(*_WATCH_SECONDS)
            began, eventful = loop.time(), False
            try:
                async with (
                    self._timed(seconds + _WATCH_OVERTIME),
                    self.collection.watch(self.store.version, seconds=seconds) as events,
                ):
                    self._heard()
                    async for event in events:
                        eventful = True
                        self._take(event)
            except (ConnectError, TooManyRequestsError) as error:
                self._report(error)
                await self._backoff.pause()
                continue
            except (SilentConnectionError, TimeoutError):
                continue
            except ConnectionLostError:
                pass
            if not eventful and loop.time() - began < _SHORTEST_HEALTHY_WATCH:
                return

    @asynccontextmanager
    async def _timed(self, seconds: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds) as self._watch_timeout:
                yield
        finally:
            self._watch_timeout = None

    def _take(self, event: RawEvent) -> None:
        self._heard()
        if event.type == "BOOKMARK":
            self.store.advance(msgspec.json.decode(event.object)["metadata"]["resourceVersion"])
            return
        entry = self.maker.make(event.object)
        if event.type != "DELETED":
            self._publish(self._changes(self.store.put(entry), entry))
        elif self.store.remove(entry):
            self._publish([(entry, None, False)])

    def _changes(self, old: Entry | None, new: Entry) -> list[Delta]:
        if old and old.uid != new.uid:
            # Re-created unseen. As one update, a predicate on the generation could swallow it.
            return [(old, None, True), (None, new, False)]
        return [(old, new, not self.loaded)]

    def _heard(self) -> None:
        self.last_contact, self.last_error = asyncio.get_running_loop().time(), None

    def _report(self, error: Exception) -> None:
        self.last_error = str(error) or type(error).__name__
        self._on_error(error)
