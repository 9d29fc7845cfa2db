"""Clusters that come and go. Each connection is kept by a task of its own, so that no cluster waits for another."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from datetime import datetime, timedelta

import attrs

from reconcilekit.cache import Cache
from reconcilekit.client import ApiError, Config, HttpTransport, Transport, TransportError, UnauthorizedError
from reconcilekit.errors import Error
from reconcilekit.logs import get_logger
from reconcilekit.model import ObjectKey
from reconcilekit.runtime.cluster.cluster import Cluster, _HasServices
from reconcilekit.runtime.cluster.guard import GuardedTransport
from reconcilekit.runtime.services import Services

log = get_logger(__name__)

_MOST_FAILED_PROBES = 5


class ClusterNotConnectedError(Error):
    """There is no connection to the remote cluster now. One is being tried for."""


@attrs.frozen(kw_only=True)
class Health:
    """How the connection to a remote cluster is doing."""

    is_connected: bool = False
    """Whether there is a client. That outlasts four failed probes in a row."""
    last_success: datetime | None = None
    """When a probe last passed."""
    failing_since: datetime | None = None
    """When the failures in a row began; None if the last probe passed, or there has been none."""

    @property
    def is_untried(self) -> bool:
        """Whether the first attempt has yet to end."""
        return self.last_success is None and self.failing_since is None


@attrs.frozen
class _Plan:
    load_config: Callable[[], Awaitable[Config]] = attrs.field(eq=False)
    revision: str
    probe_interval: timedelta
    retry: timedelta


@attrs.define(eq=False)
class _Link:
    plan: _Plan | None = None
    health: Health = attrs.field(factory=Health)
    connection: Cluster | None = None
    callbacks: dict[str, Callable[[Cluster], object]] = attrs.field(factory=dict)


class RemoteClusters:
    """Connections that are probed, and made again when they are lost. They last while `run` does.

    `configure` is given the cache of each new connection before it starts. A request is limited to 10 s.
    """

    def __init__(
        self,
        manager: _HasServices | Services,
        /,
        *,
        configure: Callable[[Cache], object] = lambda cache: None,
    ) -> None:
        self._services = manager if isinstance(manager, Services) else manager.services
        self._configure = configure
        self._links: dict[ObjectKey, _Link] = {}
        self._listeners: list[asyncio.Queue[ObjectKey]] = []
        self._changed: asyncio.Queue[ObjectKey] = asyncio.Queue()

    def connect(
        self,
        key: ObjectKey,
        load_config: Callable[[], Awaitable[Config]],
        /,
        *,
        revision: str = "",
        probe_interval: timedelta = timedelta(seconds=10),
        retry: timedelta = timedelta(seconds=30),
    ) -> None:
        """Keep a cluster connected from now on, without waiting for it. `load_config` is called for each attempt.

        Calling this again does nothing, unless a keyword differs: then the connection is made afresh.
        """
        link, plan = self._links.get(key) or _Link(), _Plan(load_config, revision, probe_interval, retry)
        if link.plan != plan:
            self._links[key] = _Link(plan, callbacks=link.callbacks)
            self._changed.put_nowait(key)

    def disconnect(self, key: ObjectKey, /) -> None:
        """End a connection, and forget all about its cluster."""
        if self._links.pop(key, None):
            self._changed.put_nowait(key)

    def get(self, key: ObjectKey, /) -> Cluster:
        """A cluster's cache and clients. Raises `ClusterNotConnectedError`, without waiting."""
        link = self._links.get(key)
        if link is None or link.connection is None:
            raise ClusterNotConnectedError(f"there is no connection to the cluster {key}")
        return link.connection

    def on_connect(self, key: ObjectKey, name: str, callback: Callable[[Cluster], object], /) -> None:
        """Call back with each connection to a cluster, the present one too. A `name` that is known does nothing."""
        link = self._links.setdefault(key, _Link())
        if name not in link.callbacks:
            link.callbacks[name] = callback
            if link.connection:
                callback(link.connection)

    def health(self, key: ObjectKey) -> Health:
        """How the connection is doing."""
        return self._links[key].health if key in self._links else Health()

    async def source(
        self, mapper: Callable[[ObjectKey], Awaitable[Iterable[ObjectKey]]] | None = None
    ) -> AsyncIterator[ObjectKey]:
        """A controller's source: each cluster that connects, disconnects, fails or recovers, or what `mapper` gives."""
        news: asyncio.Queue[ObjectKey] = asyncio.Queue()
        self._listeners.append(news)
        try:
            while True:
                changed = await news.get()
                for key in await mapper(changed) if mapper else [changed]:
                    yield key
        finally:
            self._listeners.remove(news)

    def open_transport(self, key: ObjectKey, config: Config) -> AbstractAsyncContextManager[Transport]:
        """The transport for one connection. Override it to reach clusters another way, such as through a tunnel."""
        return HttpTransport(config)

    async def run(self) -> None:
        """Keep the connections going until cancelled. Pass this to `Manager.add`."""
        tasks: dict[ObjectKey, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                key = await self._changed.get()
                if former := tasks.pop(key, None):
                    former.cancel()
                    await asyncio.wait([former])
                if (link := self._links.get(key)) and link.plan:
                    tasks[key] = group.create_task(self._keep_connected(key, link, link.plan))

    async def _keep_connected(self, key: ObjectKey, link: _Link, plan: _Plan) -> None:
        while True:
            try:
                await self._stay_connected(key, link, plan)
            except Exception as error:
                # Credentials that worked have probably been rotated, so new ones are worth a look at once.
                is_rotated = link.health.is_connected and isinstance(error, UnauthorizedError)
                log.warning("no connection to a remote cluster", cluster=str(key), error=str(error))
                self._note(key, link, passed=False)
                if not is_rotated:
                    await asyncio.sleep(plan.retry.total_seconds())

    async def _stay_connected(self, key: ObjectKey, link: _Link, plan: _Plan) -> None:
        async with self.open_transport(key, await plan.load_config()) as inner:
            transport = GuardedTransport(inner)
            await transport.probe()
            connection = Cluster(self._services, transport)
            self._configure(connection.cache)
            async with connection.running():
                await connection.cache.wait_for_sync()
                link.connection = connection
                try:
                    for callback in list(link.callbacks.values()):
                        callback(connection)
                    self._note(key, link, passed=True)
                    await self._probe_until_lost(key, link, transport, plan.probe_interval)
                finally:
                    link.connection = None

    async def _probe_until_lost(
        self, key: ObjectKey, link: _Link, transport: GuardedTransport, interval: timedelta
    ) -> None:
        failures = 0
        while True:
            await asyncio.sleep(interval.total_seconds())
            try:
                await transport.probe()
                failures = 0
            except (ApiError, TransportError) as error:
                failures += 1
                if failures == _MOST_FAILED_PROBES or isinstance(error, UnauthorizedError):
                    raise
            self._note(key, link, passed=not failures)

    def _note(self, key: ObjectKey, link: _Link, *, passed: bool) -> None:
        before, now = link.health, self._services.clock.now()
        link.health = health = Health(
            is_connected=link.connection is not None,
            last_success=now if passed else before.last_success,
            failing_since=None if passed else before.failing_since or now,
        )
        if (before.is_connected, before.failing_since) != (health.is_connected, health.failing_since):
            for news in self._listeners:
                news.put_nowait(key)
