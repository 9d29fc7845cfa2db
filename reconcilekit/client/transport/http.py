"""The transport to a real API server: HTTP/1.1 through aiohttp, on which nothing waits for ever.

aiohttp's errors hold the request's headers, so ours are raised outside the `except` block, with no chain.
"""

import asyncio
import functools
import io
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Self
from urllib.parse import urlencode

import aiohttp
from yarl import URL

from reconcilekit.client.connection.config import Config
from reconcilekit.client.connection.credentials import Credentials, Identity
from reconcilekit.client.connection.endpoint import Endpoint
from reconcilekit.client.connection.loading import load_endpoint
from reconcilekit.client.connection.secrecy import forget_locals
from reconcilekit.client.errors import (
    ConfigError,
    ConnectError,
    ConnectionLostError,
    SilentConnectionError,
    TransportError,
)
from reconcilekit.client.transport import ApiRequest, ApiResponse, ApiStream
from reconcilekit.client.transport.api_client import make_api_client
from reconcilekit.client.transport.pacing import Paced
from reconcilekit.client.transport.pool import TIMEOUTS, pool_for, send_once, why_lost

if TYPE_CHECKING:
    from kubernetes_asyncio.client import ApiClient

# The server takes the default field manager from this, so it must not change between releases.
_USER_AGENT = "reconcilekit"
# The server itself gives up on a request after 60 s.
_REQUEST_SILENCE = 70.0
_WATCH_OVERTIME = 5.0
_LARGE_BODY = 2**20
# A reply has one header for each warning, and the server allows 256 Ki characters of them.
_LONGEST_HEADER = 2**20
_MOST_HEADERS = 2**14
_FAILURES = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, TransportError)


class HttpTransport:
    """A `Transport` to the cluster that a `Config` describes, which is loaded on first use."""

    def __init__(self, config: Config, /) -> None:
        self._config = config
        self._idle_timeout = config.watch_idle_timeout.total_seconds()
        self._opening = asyncio.Lock()
        self._link: _Link | None = None
        self._host = ""
        self._closed = False

    @property
    def host(self) -> str:
        """The server's `host:port`; empty until the configuration has been loaded."""
        return self._host

    @property
    def namespace(self) -> str:
        """The namespace of the kubeconfig's context; empty if it has none, or is not loaded."""
        return self._link.endpoint.namespace if self._link else ""

    async def open(self) -> None:
        """Load the configuration now, or raise `ConfigError`. This also reopens a closed transport."""
        self._closed = False
        await self._opened()

    async def aclose(self) -> None:
        """Close every connection. Requests in flight fail, and so do later ones."""
        self._closed = True
        link, self._link = self._link, None
        if link:
            await link.aclose()

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def request(self, request: ApiRequest, /) -> ApiResponse:
        """Send a request and read its whole reply. Only a 401 makes it go out a second time."""
        link = self._link or await self._opened()
        response = await link.send(request, _REQUEST_SILENCE)
        with _Chunks(link, response, _REQUEST_SILENCE) as chunks:
            body = await chunks.read()
        return ApiResponse(
            status=response.status,
            body=body,
            retry_after=response.headers.get("Retry-After"),
            warnings=tuple(response.headers.getall("Warning", ())),
        )

    @asynccontextmanager
    async def stream(self, request: ApiRequest, /) -> AsyncIterator[ApiStream]:
        """Open a watch. Idling, or outlasting its `timeoutSeconds`, is a `SilentConnectionError`."""
        link = self._link or await self._opened()
        seconds = int(request.query.get("timeoutSeconds", 0)) or math.inf
        response = await link.send(request, self._idle_timeout)
        lifetime = seconds + _WATCH_OVERTIME if response.status == 200 else math.inf
        with _Chunks(link, response, self._idle_timeout, lifetime) as chunks:
            yield ApiStream(
                status=response.status,
                chunks=Paced(chunks),
                retry_after=response.headers.get("Retry-After"),
                warnings=tuple(response.headers.getall("Warning", ())),
            )

    async def api_client(self, *, websocket: bool = False) -> "ApiClient":
        """A kubernetes-asyncio client with the same live credentials, for the caller to close.

        With `websocket`, it is a `WsApiClient`, which exec, attach and port-forward need.
        """
        link = self._link or await self._opened()
        return await make_api_client(link.endpoint, link.credentials, _USER_AGENT, websocket=websocket)

    async def _opened(self) -> "_Link":
        async with self._opening:
            if self._link is None and not self._closed:
                try:
                    endpoint = await asyncio.to_thread(load_endpoint, self._config)
                    credentials = await asyncio.to_thread(Credentials, endpoint)
                except ConfigError as error:
                    # Crash reporters show the locals of every frame, and the loader's hold the kubeconfig.
                    raise error.with_traceback(None) from None
                self._host = endpoint.host
                if not self._closed:
                    self._link = _Link(endpoint, credentials)
            if self._link is None:
                raise ConnectError(
                    "the client has been closed; use it only while it, or its manager, is open"
                )
            return self._link


@functools.lru_cache(maxsize=64)
def _query_text(*pairs: tuple[str, str]) -> str:
    """Nearly all writes have one of a few queries."""
    return f"?{urlencode(pairs)}" if pairs else ""


class _Link:
    """The connections to one server."""

    def __init__(self, endpoint: Endpoint, credentials: Credentials) -> None:
        self.endpoint = endpoint
        self.credentials = credentials
        self._base = str(endpoint.server).rstrip("/")
        self._pool = pool_for(endpoint)
        self._session = aiohttp.ClientSession(
            connector=self._pool,
            headers={
                "User-Agent": _USER_AGENT,
                "Accept-Encoding": "gzip" if endpoint.compression else "identity",
            },
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=TIMEOUTS,
            middlewares=(send_once,),
            max_field_size=_LONGEST_HEADER,
            max_headers=_MOST_HEADERS,
        )

    async def send(self, request: ApiRequest, patience: float) -> aiohttp.ClientResponse:
        identity = await self.credentials.current()
        response = await self._send_as(identity, request, patience)
        if response.status != 401:
            return response
        try:
            replacement = await self.credentials.replacement(identity)
        except BaseException:
            self.finish(response)
            raise
        if replacement is None:
            return response
        self.finish(response)
        return await self._send_as(replacement, request, patience)

    async def _send_as(
        self, identity: Identity, request: ApiRequest, patience: float
    ) -> aiohttp.ClientResponse:
        endpoint, body = self.endpoint, request.body
        if self._session.closed:
            raise ConnectError(f"the connection to {endpoint.host} was closed")
        query = _query_text(*request.query.items())
        try:
            async with asyncio.timeout(patience):
                return await self._session.request(
                    request.method,
                    URL(f"{self._base}{request.path}{query}", encoded=True),
                    headers=(*identity.headers, *request.headers.items()),
                    data=io.BytesIO(body) if body and len(body) > _LARGE_BODY else body,
                    allow_redirects=False,
                    ssl=identity.tls,
                    server_hostname=endpoint.server_name,
                    proxy=endpoint.http_proxy,
                    proxy_headers=endpoint.proxy_headers,
                )
        except _FAILURES as error:
            failure = self.failure(error)
        except BaseException as error:
            forget_locals(error)
            # This may be the caller's own, shorter timeout, whose next try must not meet a dead socket too.
            self._pool.sweep(idle=True)
            raise
        raise failure

    def failure(self, error: Exception) -> TransportError:
        """Our error for aiohttp's. Whatever broke one connection has probably broken the idle ones."""
        self._pool.sweep(idle=True)
        self.credentials.doubt_files()
        if isinstance(error, ConnectError):
            return ConnectError(str(error))
        if isinstance(error, TimeoutError):
            return SilentConnectionError(f"the API server {self.endpoint.host} did not answer in time")
        cause = str(error) if isinstance(error, TransportError) else why_lost(error)
        return ConnectionLostError(f"lost the connection to the API server {self.endpoint.host}: {cause}")

    def finish(self, response: aiohttp.ClientResponse) -> None:
        # A reply that arrived whole has given its connection back already.
        if response.connection is not None:
            response.close()
            self._pool.sweep()

    async def aclose(self) -> None:
        self._pool.sweep()
        try:
            await self._session.close()
        finally:
            await self.credentials.aclose()
        # An aborted transport closes its socket on the loop's next turn.
        await asyncio.sleep(0)


class _Chunks:
    """A reply's body as it arrives. Only time spent waiting for it counts as silence."""

    def __init__(
        self, link: _Link, response: aiohttp.ClientResponse, patience: float, lifetime: float = math.inf
    ) -> None:
        self._link, self._response, self._patience = link, response, patience
        self._loop = asyncio.get_running_loop()
        self._deadline = self._loop.time() + lifetime
        self._waiting_until: float | None = None
        self._alarm: asyncio.TimerHandle | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._link.finish(self._response)

    async def read(self) -> bytes:
        content = self._response.content
        if content.is_eof() and not content.exception():  # A short reply arrives with its headers.
            return content.read_nowait()
        body = io.BytesIO()  # Joining the chunks would hold a page of a list twice.
        async for chunk in self:
            body.write(chunk)
        return body.getvalue()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        content, chunk = self._response.content, b""
        try:
            while not chunk and (content.exception() or not content.at_eof()):
                self._waiting_until = until = min(self._loop.time() + self._patience, self._deadline)
                if self._alarm is None and not content.is_eof():
                    self._alarm = self._loop.call_at(until, self._on_alarm, until)
                chunk = await content.readany()
        except _FAILURES as error:
            failure = self._link.failure(error)
        else:
            if not chunk:
                raise StopAsyncIteration
            return chunk
        finally:
            self._waiting_until = None
        raise failure

    def _on_alarm(self, set_for: float) -> None:
        """One timer serves many waits, so that a busy watch does not set and cancel one for each event."""
        until, self._alarm = self._waiting_until, None
        if until == set_for:
            self._response.content.set_exception(TimeoutError())
        elif until is not None:
            self._alarm = self._loop.call_at(until, self._on_alarm, until)
