"""Writes recorded Events in the background, so that recording never waits for the server and never fails."""

import asyncio
from collections import deque
from contextlib import suppress
from random import Random

from reconcilekit.client import AlreadyExistsError, Client, MergePatch, NotFoundError, TransportError
from reconcilekit.logs import get_logger
from reconcilekit.model import Unstructured
from reconcilekit.runtime.events.core_api import CoreEvents
from reconcilekit.runtime.events.occurrence import EventWrite, Namer, Occurrence
from reconcilekit.runtime.events.series_api import SeriesEvents

log = get_logger(__name__)

_BUFFER = 1000
_TRIES = 12
_SECONDS_BETWEEN_TRIES = 10
_SECONDS_BETWEEN_SERIES_CHECKS = 60
_TIME_TO_FLUSH = 2


class EventSink:
    def __init__(self, client: Client, random: Random) -> None:
        self._client, self._random = client, random
        namer = Namer(random)
        self._core, self._series = CoreEvents(namer), SeriesEvents(namer)
        self._occurrences: deque[tuple[Occurrence, bool]] = deque()
        self._writes: deque[EventWrite] = deque()
        self._more = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None

    @property
    def backlog(self) -> int:
        return len(self._occurrences) + len(self._writes)

    def offer(self, occurrence: Occurrence, *, core_api: bool) -> None:
        if self._client.dry_run:
            log.debug("a dry run stores no Event", reason=occurrence.reason)
            return
        if len(self._occurrences) >= _BUFFER:
            log.debug("dropped an Event, since too many wait to be written", reason=occurrence.reason)
            return
        self._occurrences.append((occurrence, core_api))
        if self._loop:
            # A reconciler that runs in a thread records from there.
            self._loop.call_soon_threadsafe(self._more.set)

    async def run(self) -> None:
        loop = self._loop = asyncio.get_running_loop()
        next_check = loop.time()
        try:
            while True:
                self._more.clear()
                if loop.time() >= next_check:
                    self._writes += self._series.due(loop.time())
                    next_check = loop.time() + _SECONDS_BETWEEN_SERIES_CHECKS
                await self._drain(tries=_TRIES)
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(next_check if self._series else None):
                        await self._more.wait()
        finally:
            self._loop = None

    async def flush(self) -> None:
        """One short, last try at what is still unwritten."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_TIME_TO_FLUSH):
                await self._drain(tries=1)
                self._writes += self._series.due(asyncio.get_running_loop().time(), ending=True)
                await self._drain(tries=1)

    async def _drain(self, *, tries: int) -> None:
        while self.backlog:
            if self._writes:
                await self._write(self._writes[0], tries)
                self._writes.popleft()
                continue
            occurrence, core_api = self._occurrences.popleft()
            if write := (self._core if core_api else self._series).take(
                occurrence, asyncio.get_running_loop().time()
            ):
                self._writes.append(write)

    async def _write(self, write: EventWrite, tries: int) -> None:
        for attempt in range(1, tries + 1):
            try:
                await self._send(write)
                return
            except Exception as error:
                if attempt == tries or not isinstance(error, TransportError):
                    log.warning("could not write an Event", reason=write.event["reason"], error=str(error))
                    return
            # The first wait is random, so that the clients of a server that comes back do not all call at once.
            await asyncio.sleep(_SECONDS_BETWEEN_TRIES * (self._random.random() if attempt == 1 else 1))

    async def _send(self, write: EventWrite) -> None:
        event = Unstructured.from_dict(
            {"apiVersion": write.gvk.api_version, "kind": write.gvk.kind} | write.event
        )
        if write.patch:
            with suppress(NotFoundError):
                await self._client.patch(event, MergePatch(write.patch))
                return
        with suppress(AlreadyExistsError):  # An earlier try got through, and only its reply was lost.
            await self._client.create(event)
