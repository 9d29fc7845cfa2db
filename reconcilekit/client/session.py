"""What every request to one server goes through: retries, the concurrency limit, errors, metrics, warnings."""

import asyncio
import functools
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import TypeAlias

from cachetools import LRUCache

from reconcilekit.client.connection.config import Config
from reconcilekit.client.discovery import Discovery
from reconcilekit.client.dry_run_log import DryRunLog
from reconcilekit.client.errors import ApiError, ConnectionLostError, TransportError, error_from_reply
from reconcilekit.client.own_writes import OwnWrites
from reconcilekit.client.transport import ApiRequest, ApiResponse, ApiStream, Transport
from reconcilekit.client.transport.http import HttpTransport
from reconcilekit.client.writes import Write
from reconcilekit.expiring import expiring
from reconcilekit.logs import get_logger
from reconcilekit.metrics import Metrics
from reconcilekit.model import ObjectKey, Resource

Connection: TypeAlias = Config | Transport | None
"""Where a cluster is. None is `Config()`. A transport stays its caller's to close."""

log = get_logger(__name__)

SEND: ContextVar[Callable[[Transport, ApiRequest], Awaitable[ApiResponse]] | None] = ContextVar(
    "send", default=None
)
"""If set, the current task's requests go through this, which traces them."""

ANSWER_LIFETIME = timedelta(hours=1)
"""How long the server is taken to treat a write as it last did. Its CRDs and webhooks can change unseen."""

_PAUSE_AFTER_CUT = 1.0
# Over HTTP/1.1 each request in flight is a connection. Watches are not counted.
_MOST_IN_FLIGHT = 64
_WARNING_TEXT = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')
_SECRETS_PATH = re.compile(r"/api/v1/(namespaces/[^/]+/)?secrets(/|$)")


class Session:
    """Shared by the clients and the cache of one cluster."""

    def __init__(self, connection: Connection, metrics: Metrics | None = None, *, retries: int = 10) -> None:
        self.http: HttpTransport | None = None
        if connection is None or isinstance(connection, Config):
            connection = self.http = HttpTransport(connection or Config())
        self.transport: Transport = connection
        self.discovery = Discovery(self.request)
        self.before_write: Callable[[], None] = lambda: None
        """Raises to stop a write, at the last moment before each attempt."""
        self.amend: Callable[[Resource, ObjectKey], None] | None = None
        """Edits each object before it is written."""
        self.write_observers: list[Callable[[Write], None]] = []
        self.own_writes = OwnWrites()
        self.dry_run: DryRunLog | None = None
        """If set, every write is a dry run, whatever its options say."""
        self.edits_without_effect = expiring(ANSWER_LIFETIME, most=100_000)
        """Digests of the writes that changed nothing, as when the server undid them with its defaults."""
        self._retries = retries
        self._counter_for = functools.cache(metrics.requests.labels) if metrics else None
        self._in_flight = asyncio.Semaphore(_MOST_IN_FLIGHT)
        self._warned: LRUCache[str, None] = LRUCache(maxsize=256)

    @property
    def default_namespace(self) -> str:
        """For an object that names none: that of the kubeconfig's context, as with kubectl."""
        return self.transport.namespace if isinstance(self.transport, HttpTransport) else ""

    async def open(self) -> None:
        """Load the configuration now, so that a mistake in it shows at once."""
        if self.http:
            await self.http.open()

    async def aclose(self) -> None:
        if self.http:
            await self.http.aclose()

    def announce(self, write: Write) -> None:
        for observe in self.write_observers:
            observe(write)

    async def request(self, request: ApiRequest, *, retry: bool = True) -> bytes:
        """The body of a successful reply. A write is repeated only if the server asks for that."""
        retries = self._retries if retry else 0
        while True:
            try:
                reply = await self._attempt(request)
            except ConnectionLostError:
                if request.method != "GET" or not retries:
                    raise
                pause = _PAUSE_AFTER_CUT
            else:
                if reply.status < 300:
                    return reply.body
                asked = _whole_seconds(reply.retry_after)
                if asked is None or not retries or not (reply.status == 429 or reply.status >= 500):
                    raise _refusal(request, reply, reply.body)
                pause = asked
            retries -= 1
            await asyncio.sleep(pause)

    async def _attempt(self, request: ApiRequest) -> ApiResponse:
        async with self._in_flight:
            if request.method != "GET":
                self.before_write()
            try:
                send = SEND.get()
                reply = await (send(self.transport, request) if send else self.transport.request(request))
            except TransportError:
                self._note(request, None)
                raise
        self._note(request, reply)
        return reply

    @asynccontextmanager
    async def stream(self, request: ApiRequest) -> AsyncIterator[AsyncIterator[bytes]]:
        """The chunks of a successful reply."""
        reply = None
        try:
            async with self.transport.stream(request) as reply:
                self._note(request, reply)
                if reply.status >= 300:
                    raise _refusal(request, reply, b"".join([chunk async for chunk in reply.chunks]))
                yield reply.chunks
        except TransportError:
            if reply is None:
                self._note(request, None)
            raise

    def _note(self, request: ApiRequest, reply: ApiResponse | ApiStream | None) -> None:
        if self._counter_for:
            self._counter_for(reply.status if reply else "<error>", request.method, self.transport.host).inc()
        for header in reply.warnings if reply else ():
            for quoted in _WARNING_TEXT.findall(header):
                if quoted not in self._warned:
                    self._warned[quoted] = None
                    log.warning("the API server warns", warning=re.sub(r"\\(.)", r"\1", quoted))


def _whole_seconds(header: str | None) -> int | None:
    return int(header) if header and re.fullmatch("[0-9]{1,9}", header) else None


def _refusal(request: ApiRequest, reply: ApiResponse | ApiStream, body: bytes) -> ApiError:
    return error_from_reply(
        reply.status,
        body,
        retry_after=_whole_seconds(reply.retry_after),
        hide_values=bool(_SECRETS_PATH.match(request.path)),
    )
