"""Stands between the operator and all that it talks to, finds the fault points, and strikes at the chosen ones."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from typing import TypeVar

import attrs
import msgspec

from reconcilekit.client.errors import ConnectError, ConnectionLostError, InternalError
from reconcilekit.client.transport import ApiRequest, ApiResponse, ApiStream
from reconcilekit.testing.calls import Call, call_of, name_in
from reconcilekit.testing.exploration.faults import Fault, Schedule
from reconcilekit.testing.exploration.state import BOOKKEEPING
from reconcilekit.testing.exploration.timeline import Timeline
from reconcilekit.testing.memory.reads import expiry_line
from reconcilekit.testing.memory.refusals import as_reply
from reconcilekit.testing.memory.server import MemoryServer

T = TypeVar("T")

_POLL = 0.05
_LONGEST_HOLD = 5.0
_LONGEST_RELIST = 65.0


class Injector:
    """`on_crash` must stop the operator and start another. `on_write` checks the invariants."""

    def __init__(
        self,
        schedule: Schedule,
        timeline: Timeline,
        *,
        on_crash: Callable[[], None],
        on_write: Callable[[], None],
    ) -> None:
        self.timeline = timeline
        self.on_write = on_write
        self.points: list[Fault] = []
        self.struck: list[Fault] = []
        self.writes = 0
        self.is_armed = True
        self.is_down = False
        self.relisting: dict[tuple[str, str], float] = {}
        self._schedule = frozenset(schedule)
        self._on_crash = on_crash
        self._counts: Counter[str] = Counter()
        self._held: list[asyncio.Event] = []

    def reach(self, place: str, *types: str) -> set[str]:
        """Count a place at which these faults are possible, and say which of them strike."""
        if not self.is_armed:
            return set()
        self._counts[place] += 1
        points = [Fault(each, place, self._counts[place]) for each in types]
        striking = [point for point in points if point in self._schedule]
        self.points += points
        self.struck += striking
        return {point.type for point in striking}

    def crash(self, when: str) -> None:
        if not self.is_down:
            self.timeline.note("FAULT", f"the operator crashes {when}")
            self.is_down = True
            self.relisting.clear()
            self._on_crash()

    async def write(
        self,
        what: str,
        commit: Callable[[], Awaitable[T]],
        *,
        fail: Callable[[], T],
        lose: Callable[[], Exception],
        compete: Callable[[], None] | None = None,
    ) -> T:
        """One write of the operator, to a cluster or to an outside system."""
        faults = self.begin_write(what, compete)
        if "fail" in faults:
            return fail()
        try:
            result = await commit()
        finally:
            self.on_write()
        if not self.end_write(what, faults, lose):
            await asyncio.Future()
        return result

    def begin_write(self, what: str, compete: Callable[[], None] | None = None) -> set[str]:
        """The faults that strike this write."""
        self.writes += 1
        faults = self.reach("write", "crash", "fail", "lose", *(["conflict"] if compete else []))
        if "fail" in faults:
            self.timeline.note("FAULT", f"{what} fails, and has no effect")
        elif compete and "conflict" in faults:
            self.timeline.note("FAULT", f"another writer touches the object just before {what}")
            compete()
        return faults

    def end_write(self, what: str, faults: set[str], lose: Callable[[], Exception]) -> bool:
        """Whether the operator lives to hear the reply to a write that took effect."""
        if "crash" in faults:
            self.crash(f"before it hears the reply to {what}")
        elif "lose" in faults:
            self.timeline.note("FAULT", f"{what} takes effect, but its reply is lost")
            raise lose()
        return "crash" not in faults

    async def hold(self) -> None:
        """Wait until the operator has done all that it can without the events, or for a few seconds."""
        released = asyncio.Event()
        self._held.append(released)
        timer = asyncio.get_running_loop().call_later(_LONGEST_HOLD, released.set)
        try:
            await released.wait()
        finally:
            timer.cancel()
            self._held.remove(released)

    async def outwait_stale_caches(self) -> None:
        while self.release() or self.is_relisting():  # noqa: ASYNC110 (polls cost nothing in virtual time)
            await asyncio.sleep(_POLL)

    def is_relisting(self) -> bool:
        now = asyncio.get_running_loop().time()
        return any(now < deadline for deadline in self.relisting.values())

    def release(self) -> bool:
        """End the oldest hold, if there is one."""
        for released in self._held[:1]:
            released.set()
        return bool(self._held)


class FaultyTransport:
    """An operator's connection to one in-memory server. `prefix` names a cluster other than the main one."""

    def __init__(self, server: MemoryServer, injector: Injector, prefix: str = "") -> None:
        self.host = server.host
        self._server, self._injector, self._prefix = server, injector, prefix

    async def request(self, request: ApiRequest, /) -> ApiResponse:
        self._refuse_the_dead()
        call = call_of(request)
        if call is None:
            return await self._server.request(request)
        if not call.is_write or call.resource in BOOKKEEPING:
            return await self._send(request, call, "read")
        stored = self._server.store.get(call.resource, call.key.namespace, call.key.name)

        def touch() -> None:
            if stored:
                self._server.store.put(stored)

        response = await self._injector.write(
            f"{self._prefix}{call}",
            lambda: self._send(request, call, "operator"),
            fail=lambda: as_reply(InternalError("an injected failure")),
            lose=lambda: ConnectionLostError("an injected loss of the reply"),
            compete=touch if stored and call.verb != "create" else None,
        )
        if response.status == 201 and not call.subresource and not self._exists(call, name_in(response.body)):
            # It was made for an owner that only a stale cache still shows, and collected at once. Any operator
            # would now make it again and again, so the reply is slow enough for the cache to catch up.
            await self._injector.outwait_stale_caches()
        return response

    @asynccontextmanager
    async def stream(self, request: ApiRequest, /) -> AsyncIterator[ApiStream]:
        self._refuse_the_dead()
        self._injector.relisting.pop((self.host, request.path), None)
        call = call_of(request)
        async with self._server.stream(request) as stream:
            if call is None or stream.status != 200:
                yield stream
                return
            async with aclosing(self._events(stream.chunks, request.path, call.resource)) as events:
                yield attrs.evolve(stream, chunks=events)

    async def _events(
        self, lines: AsyncIterator[bytes], path: str, resource: str
    ) -> AsyncGenerator[bytes, None]:
        injector, note = self._injector, self._injector.timeline.note
        watch = self._prefix + resource.partition(".")[0]
        async for line in lines:
            event = msgspec.json.decode(line)
            if event["type"] in ("BOOKMARK", "ERROR") or injector.is_down:
                yield line
                continue
            what = f"{event['type']} {event['object']['metadata']['name']}"
            faults = injector.reach(watch, "hold", "miss")
            if "miss" in faults:
                note("FAULT", f"the watch of {watch} misses every event from {what} on")
                await injector.hold()
                note("kit", f"the watch of {watch} expires, which forces a relist")
                injector.relisting[self.host, path] = asyncio.get_running_loop().time() + _LONGEST_RELIST
                yield expiry_line("an injected expiry")
                return
            if "hold" in faults:
                note("FAULT", f"the watch of {watch} is held back from {what} on, so its cache is stale")
                await injector.hold()
                note("kit", f"the watch of {watch} catches up")
            note("watch", f"{watch} {what}")
            yield line

    async def _send(self, request: ApiRequest, call: Call, actor: str) -> ApiResponse:
        response = await self._server.request(request)
        # An Event's name holds nothing that a report needs, and may hold the real time.
        if not call.resource.startswith("events"):
            self._injector.timeline.note(actor, f"{self._prefix}{attrs.evolve(call, status=response.status)}")
        return response

    def _exists(self, call: Call, name: str) -> bool:
        return self._server.store.get(call.resource, call.key.namespace, name) is not None

    def _refuse_the_dead(self) -> None:
        # A crashed process runs no `finally` block, so whatever one tries while it unwinds must go nowhere.
        if self._injector.is_down:
            raise ConnectError("the operator has crashed")


class UserTransport:
    """The scenario's connection: no fault touches it, and no other task runs during its requests."""

    def __init__(self, server: MemoryServer, injector: Injector, prefix: str = "") -> None:
        self.host, self.stream = server.host, server.stream
        self._server, self._injector, self._prefix = server, injector, prefix

    async def request(self, request: ApiRequest, /) -> ApiResponse:
        response = await self._server.request(request)
        if (call := call_of(request)) and call.is_write:
            self._injector.timeline.note(
                "user", f"{self._prefix}{attrs.evolve(call, status=response.status)}"
            )
            self._injector.on_write()
        return response
