"""The one seam between the library and an API server.

HTTP, the in-memory server and fault injection all plug in here, so everything above runs unchanged on each.
"""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Protocol

import attrs


@attrs.frozen(kw_only=True)
class ApiRequest:
    """One HTTP request. `path` is percent-encoded, `query` is not, and header names are lower case."""

    method: str
    path: str
    query: Mapping[str, str] = attrs.field(factory=dict)
    headers: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    body: bytes | None = attrs.field(default=None, repr=False)


@attrs.frozen(kw_only=True)
class ApiResponse:
    """A whole reply, whatever its status. `retry_after` and `warnings` are those headers' raw values."""

    status: int
    body: bytes = attrs.field(repr=False)
    retry_after: str | None = None
    warnings: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class ApiStream:
    """A reply whose body arrives in chunks of any size, which need not end at line breaks."""

    status: int
    chunks: AsyncIterator[bytes]
    retry_after: str | None = None
    warnings: tuple[str, ...] = ()


class Transport(Protocol):
    """Carries requests to one API server. An error status is a reply; no reply is a `TransportError`."""

    @property
    def host(self) -> str:
        """The server's `host:port`, for metrics and messages."""
        ...

    async def request(self, request: ApiRequest, /) -> ApiResponse:
        """Send a request and read its whole reply."""
        ...

    def stream(self, request: ApiRequest, /) -> AbstractAsyncContextManager[ApiStream]:
        """Open a watch. Leaving the context closes it."""
        ...
