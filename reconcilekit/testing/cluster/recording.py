"""The transport between an operator and a test cluster, where requests are recorded and can be intercepted."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager

import attrs

from reconcilekit.client.errors import ApiError
from reconcilekit.client.transport import ApiRequest, ApiResponse, ApiStream, Transport
from reconcilekit.testing.calls import Call, call_of
from reconcilekit.testing.memory.refusals import NotModelledError, as_reply, refused_stream

Interceptor = Callable[[Call], Awaitable[None] | None]


class RecordingTransport:
    """`on_unmodelled` hears of what a controller would otherwise log and retry for ever."""

    def __init__(self, inner: Transport, on_unmodelled: Callable[[Exception], None]) -> None:
        self.calls: list[Call] = []
        self.interceptors: list[Interceptor] = []
        self.in_flight = 0
        self._inner = inner
        self._on_unmodelled = on_unmodelled

    @property
    def host(self) -> str:
        return self._inner.host

    async def request(self, request: ApiRequest, /) -> ApiResponse:
        call, response = call_of(request), None
        self.in_flight += 1
        try:
            response = await self._intercept(call) or await self._inner.request(request)
            return response
        except NotModelledError as error:
            self._on_unmodelled(error)
            raise
        finally:
            self.in_flight -= 1
            self._record(call, response.status if response else None)

    @asynccontextmanager
    async def stream(self, request: ApiRequest, /) -> AsyncIterator[ApiStream]:
        call = call_of(request)
        if refusal := await self._intercept(call):
            self._record(call, refusal.status)
            yield refused_stream(refusal)
            return
        try:
            async with AsyncExitStack() as stack:
                self.in_flight += 1
                try:
                    stream = await stack.enter_async_context(self._inner.stream(request))
                finally:
                    self.in_flight -= 1
                self._record(call, stream.status)
                yield stream
        except NotModelledError as error:
            self._on_unmodelled(error)
            raise

    async def _intercept(self, call: Call | None) -> ApiResponse | None:
        # As over a network, other tasks run while a request is under way.
        await asyncio.sleep(0)
        try:
            for interceptor in list(self.interceptors):
                if call and inspect.isawaitable(pending := interceptor(call)):
                    await pending
        except ApiError as error:
            return as_reply(error)
        return None

    def _record(self, call: Call | None, status: int | None) -> None:
        if call:
            self.calls.append(attrs.evolve(call, status=status))
