"""Keeps a store equal to the server, whatever the network does: list, watch, and list again when need be."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from random import Random

import attrs

from reconcilekit.cache.entry import Entry, EntryMaker
from reconcilekit.cache.settings import both
from reconcilekit.cache.store import Load, Store
from reconcilekit.cache.subscription import Delta
from reconcilekit.client.collection import Collection, Parts, RawEvent, decoded, parts_of
from reconcilekit.client.errors import (
    ApiError,
    ConnectError,
    ConnectionLostError,
    ForbiddenError,
    GoneError,
    KindNotServedError,
    NotFoundError,
    SilentConnectionError,
    TooManyRequestsError,
    TransportError,
    UnauthorizedError,
)
from reconcilekit.client.writes import Write
from reconcilekit.logs import get_logger
from reconcilekit.model import Selector
from reconcilekit.tasks import in_background

log = get_logger(__name__)

_WATCH_SECONDS = (300, 600)
_WATCH_OVERTIME = 30
_SHORTEST_HEALTHY_WATCH = 1
_ITEMS_IN_A_TURN = 100
_LONGEST_TURN = 0.2
_SUSPICIOUS_SILENCE, _RESTORE_CHECKS = 2, 5
_SUSPICIOUS_OUTAGE = 5
_LONGEST_WAIT_FOR_A_CRD = 10


class _Turn:
    """Times the work on each item, so that Leases are still renewed whatever a transform or an index costs."""

    def __init__(self) -> None:
        self._items, self._spent = 0, 0.0

    def __enter__(self) -> None:
        self._spent -= time.perf_counter()

    def __exit__(self, *exc_info: object) -> None:
        self._spent += time.perf_counter()
        self._items += 1

    @property
    def is_over(self) -> bool:
        return self._items >= _ITEMS_IN_A_TURN or self._spent > _LONGEST_TURN

    async def give_way(self) -> None:
        self._items, self._spent = 0, 0.0
        await asyncio.sleep(0)


class Backoff:
    """Pauses of d to 2d, where d doubles from 0.8 s up to 30 s until `reset`."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._base = 0.0

    def reset(self) -> None:
        self._base = 0.0

    async def pause(self, error: Exception | None = None) -> None:
        self._base = min(self._base * 2, 30) or 0.8
        seconds = self._base * (1 + self._random.random())
        if is_not_served(error):
            seconds = min(seconds, _LONGEST_WAIT_FOR_A_CRD)
        elif isinstance(error, ApiError) and error.retry_after:
            seconds = max(seconds, error.retry_after.total_seconds())
        await asyncio.sleep(seconds)


def is_not_served(error: Exception | None) -> bool:
    return isinstance(error, KindNotServedError | NotFoundError)


def is_refusal(error: Exception | None) -> bool:
    """Whether the server is there, and will go on saying no until somebody acts."""
    return is_not_served(error) or isinstance(error, ForbiddenError | UnauthorizedError)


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
        self.collection = self.whole = collection
        self.maker = maker
        self.store = Store()
        self.loaded = 0
        """The number of the last list that was completed."""
        self.last_contact: float | None = None
        self.last_error: Exception | None = None
        self.interrupted = False
        self._publish, self._on_load, self._on_error = publish, on_load, on_error
        self._random = random
        self._backoff = Backoff(random)
        self._lists_begun = self._list_wanted = 0
        self._doubts_versions = False
        """Whether an object may have changed though its version is the same, as after a restore."""
        self._watch_timeout: asyncio.Timeout | None = None

    async def run(self) -> None:
        while True:
            trouble = None
            try:
                if self.loaded and self._list_wanted <= self.loaded:
                    # An edit of the kind's CRD ends its watches, and may change its subresources.
                    await self.collection.session.discovery.refresh(self.collection.resource.gvk)
                await self._load()
                await self._follow()
                if self._list_wanted > self.loaded:
                    continue
            except GoneError:
                # The server's history no longer reaches back to our version, as after each of its restarts.
                self._backoff.reset()
            except Exception as error:
                self._report(trouble := error)
                self._doubts_versions = True
            await self._backoff.pause(trouble)

    def hold_share(self, share: Selector) -> None:
        self.collection = attrs.evolve(self.whole, labels=both(self.whole.labels, share))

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
            entry = self.maker.make(parts_of(write.after)) if self.collection.selects(write.after) else None
            self.store.record_write(write.key, write.version, entry)
        elif self.store.has_missed(write) and self.collection.selects(write.after):
            self._start_over()

    def _start_over(self) -> None:
        """Until the next list is in, reads go to the server."""
        log.warning(
            "the API server's versions went backwards, as after a restore of etcd; listing again",
            kind=self.collection.resource.gvk.kind,
        )
        self.store.orders_versions, self._doubts_versions = False, True
        self.list_again()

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
        turn = _Turn()
        for entry in old.values():
            with turn:
                deletions += [] if entry.key in load.entries else [(entry, None, True)]
            if turn.is_over:
                await turn.give_way()
        self.store.replace(load, page.metadata.version)
        self._publish(deletions + changes)
        self.loaded, self._doubts_versions = self._lists_begun, False
        self._on_load()

    async def _add_page(self, load: Load, page: Iterable[Parts], *, quietly: bool) -> list[Delta]:
        """`quietly` tells nothing of the objects that are unchanged."""
        old, changes, turn = self.store.watched, [], _Turn()
        for item in page:
            with turn:
                entry = self.maker.make(item, None if self._doubts_versions else old.get)
                if self._doubts_versions and (known := old.get(entry.key)) == entry and known:
                    entry = known
                load.add(entry)
            if not (quietly and old.get(entry.key) is entry):
                changes += self._changes(old.get(entry.key), entry)
            if turn.is_over:
                await turn.give_way()
        return changes

    async def _follow(self) -> None:
        """Watch for as long as each stream can be resumed from where the last one ended."""
        loop, was_cut, turn = asyncio.get_running_loop(), False, _Turn()
        away_since: float | None = None
        while self._list_wanted <= self.loaded:
            # Random, so that the watches of many processes do not all end together.
            seconds = self._random.randrange(*_WATCH_SECONDS)
            began, eventful = loop.time(), False
            try:
                doubted, was_cut = was_cut, True
                async with (
                    self._timed(seconds + _WATCH_OVERTIME),
                    self.collection.watch(self.store.version, seconds=seconds) as events,
                    in_background(partial(self._check_for_restore, self.store.version))
                    if doubted
                    else nullcontext(),
                ):
                    self._heard()
                    self.interrupted = False
                    if away_since is not None and loop.time() - away_since > _SUSPICIOUS_OUTAGE:
                        # etcd may have been restored, and its new history may have passed our version by now.
                        self._list_wanted, self._doubts_versions = self._lists_begun + 1, True
                        return
                    away_since = None
                    async for event in events:
                        eventful = True
                        with turn:
                            self._take(event)
                        if turn.is_over:
                            await turn.give_way()
                was_cut = loop.time() - began < seconds - 1
            except (ConnectError, TooManyRequestsError) as error:
                if isinstance(error, ConnectError) and away_since is None:
                    away_since = loop.time()
                self._report(error)
                await self._backoff.pause(error)
                continue
            except (SilentConnectionError, TimeoutError):
                continue
            except ConnectionLostError:
                pass
            if not eventful and loop.time() - began < _SHORTEST_HEALTHY_WATCH:
                return
            self._backoff.reset()

    async def _check_for_restore(self, version: str) -> None:
        """A watch from a version in the server's future is accepted, and then shows nothing."""
        for _ in range(_RESTORE_CHECKS):
            await asyncio.sleep(_SUSPICIOUS_SILENCE)
            if self.store.version != version:
                return
            with suppress(ApiError, TransportError):
                if self.store.is_ahead_of(await self.collection.current_version()):
                    self._start_over()
                return

    @asynccontextmanager
    async def _timed(self, seconds: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds) as self._watch_timeout:
                yield
        finally:
            self._watch_timeout, self.interrupted = None, True

    def _take(self, event: RawEvent) -> None:
        self._heard()
        if event.type == "BOOKMARK":
            self.store.advance(decoded(event.object)["metadata"]["resourceVersion"])
            return
        entry = self.maker.make(event.object, self.store.get if event.type != "DELETED" else None)
        if event.type != "DELETED":
            self._publish(self._changes(self.store.put(entry), entry))
        elif self.store.remove(entry):
            self.collection.session.own_writes.forget(entry.uid)
            self._publish([(entry, None, False)])

    def _changes(self, old: Entry | None, new: Entry) -> list[Delta]:
        if old and old.uid != new.uid:
            # Re-created unseen. As one update, a predicate on the generation could swallow it.
            return [(old, None, True), (None, new, False)]
        return [(old, new, not self.loaded)]

    def _heard(self) -> None:
        self.last_contact, self.last_error = asyncio.get_running_loop().time(), None

    def _report(self, error: Exception) -> None:
        self.last_error = error
        self._on_error(error)
