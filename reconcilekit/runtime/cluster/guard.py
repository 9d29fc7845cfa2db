"""Keeps a remote cluster that has fallen silent from tying up the workers that all clusters share."""

import asyncio
from contextlib import AbstractAsyncContextManager

from reconcilekit.client import (
    ApiError,
    ApiRequest,
    ApiResponse,
    ApiStream,
    ConnectError,
    SilentConnectionError,
    Transport,
    UnauthorizedError,
)

_REQUEST_TIMEOUT = 10
_PROBE_TIMEOUT = 5


class GuardedTransport:
    """Limits each request, though no watch. After one has timed out, others fail at once until a probe passes."""

    def __init__(self, inner: Transport) -> None:
        self._inner = inner
        self._is_silent = False

    @property
    def host(self) -> str:
        return self._inner.host

    async def request(self, request: ApiRequest, /) -> ApiResponse:
        if self._is_silent:
            raise ConnectError(f"{self.host} has stopped answering")
        return await self._within(_REQUEST_TIMEOUT, request)

    def stream(self, request: ApiRequest, /) -> AbstractAsyncContextManager[ApiStream]:
        return self._inner.stream(request)

    async def probe(self) -> None:
        reply = await self._within(_PROBE_TIMEOUT, ApiRequest(method="GET", path="/"))
        self._is_silent = False
        if reply.status == UnauthorizedError.code:
            raise UnauthorizedError(f"{self.host} does not accept the kubeconfig's credentials")
        if reply.status >= 300:
            raise ApiError(f"{self.host} answers a probe with {reply.status}", code=reply.status)

    async def _within(self, seconds: int, request: ApiRequest) -> ApiResponse:
        try:
            async with asyncio.timeout(seconds):
                return await self._inner.request(request)
        except TimeoutError:
            self._is_silent = True
            raise SilentConnectionError(f"{self.host} did not answer within {seconds} s") from None
