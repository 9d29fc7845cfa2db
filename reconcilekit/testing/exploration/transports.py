"""The operator's connection to an in-memory server, on which faults strike its writes and its watches."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable
from contextlib import aclosing, asynccontextmanager

import attrs
import msgspec

from reconcilekit.client.errors import ConnectError, ConnectionLostError, InternalError
from reconcilekit.client.transport import ApiRequest, ApiResponse, ApiStream
from reconcilekit.testing.calls import Call, call_of, name_in
from reconcilekit.testing.exploration.injector import Injector
from reconcilekit.testing.exploration.state import BOOKKEEPING
from reconcilekit.testing.exploration.timeline import Timeline, effect
from reconcilekit.testing.memory.reads import expiry_line
from reconcilekit.testing.memory.refusals import as_reply
from reconcilekit.testing.memory.server import MemoryServer

_LONGEST_RELIST = 65.0


async def noted(
    sending: Awaitable[ApiResponse],
    call: Call,
    server: MemoryServer,
    timeline: Timeline,
    actor: str,
    prefix: str,
) -> ApiResponse:
    """Await a request, and put it on the timeline with what it changed."""
    place = call.resource, call.key.namespace, call.key.name
    old = server.store.get(*place)
    response = await sending
    changes = effect(old, server.store.get(*place)) if call.is_write and response.status < 300 else ""
    timeline.note(actor, f"{prefix}{attrs.evolve(call, status=response.status)}{changes}")
    return response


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
            lambda: self._write(request, call),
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
        sending = self._server.request(request)
        # An Event's name holds nothing that a report needs, and may hold the real time.
        if call.resource.startswith("events"):
            return await sending
        return await noted(sending, call, self._server, self._injector.timeline, actor, self._prefix)

    async def _write(self, request: ApiRequest, call: Call) -> ApiResponse:
        response, sent = await self._send(request, call, "operator"), self._injector.sent
        if response.status < 300 and not call.subresource and request.body:
            stored = self._server.store.get(call.resource, call.key.namespace, name_in(response.body))
            if stored and (response.status == 201 or stored.uid in sent):
                sent.setdefault(stored.uid, []).append(request.body)
        return response

    def _exists(self, call: Call, name: str) -> bool:
        return self._server.store.get(call.resource, call.key.namespace, name) is not None

    def _refuse_the_dead(self) -> None:
        # A crashed process runs no `finally` block, so whatever one tries while it unwinds must go nowhere.
        if self._injector.is_down:
            raise ConnectError("the operator has crashed")
