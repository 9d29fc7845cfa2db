"""One connection to each workload cluster, kept by a task of its own, so that no cluster waits for another."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple, Unpack

import attrs

from reconcilekit import (
    ApiError,
    Client,
    Config,
    Controller,
    Manager,
    ObjectKey,
    Reader,
    Request,
    Result,
    TransportError,
    get_logger,
    runtime,
)
from reconcilekit.api.core.v1 import Node
from reconcilekit.client import HttpTransport, Transport, UnauthorizedError
from reconcilekit.controllers.machine.api import Cluster
from reconcilekit.controllers.machine.base.reconciler import BaseReconciler, Settings
from reconcilekit.controllers.machine.base.timers import Timers
from reconcilekit.controllers.machine.remote.access import (
    PROVIDER_ID_INDEX,
    SECRET,
    ClusterNotConnectedError,
    Health,
    read_config,
)
from reconcilekit.controllers.machine.remote.guard import GuardedTransport
from reconcilekit.model import Kind

log = get_logger(__name__)

_MOST_FAILED_PROBES = 5


class Index(NamedTuple):
    """An index in each workload cluster's cache, as `Cache.index` takes it. Its kind is cached."""

    kind: Kind[Any]
    name: str
    values: Callable[[Any], Iterable[str] | str | None]


@attrs.define(eq=False)
class _Link:
    uid: str = ""
    timers: Timers | None = None
    """Set once the cluster is to be connected."""
    health: Health = attrs.field(factory=Health)
    connection: runtime.Cluster | None = None
    watches: dict[str, Callable[[runtime.Cluster], None]] = attrs.field(factory=dict)


class ClusterCacheTracker:
    """The connections that a `ClusterCacheReconciler` asks for. They last while `manager` runs.

    Nodes are cached, and so are the kinds of `indexes`; other kinds are read live, with a limit of 10 s.
    With `allow_local_credentials`, which is off by default, a kubeconfig Secret may run programs and read files in
    the operator's place. Allow that only if everyone who can write such a Secret may do so.
    """

    def __init__(
        self, manager: Manager, *, indexes: Sequence[Index] = (), allow_local_credentials: bool = False
    ) -> None:
        self._manager, self._allow_local_credentials = manager, allow_local_credentials
        self._indexes = [Index(Node, PROVIDER_ID_INDEX, lambda node: node.spec.provider_id), *indexes]
        self._links: dict[ObjectKey, _Link] = {}
        self._listeners: list[asyncio.Queue[ObjectKey]] = []
        self._changed: asyncio.Queue[ObjectKey] = asyncio.Queue()
        self._is_fed = False
        manager.add(self._run)

    async def get_client(self, key: ObjectKey) -> Client:
        """The cluster's client. Raises `ClusterNotConnectedError`, without waiting."""
        return self._connection(key).client.with_options(field_validation="Warn")

    async def get_api_reader(self, key: ObjectKey) -> Reader:
        """Reads from the cluster past its cache. Raises as `get_client` does."""
        return self._connection(key).api_reader

    async def watch(
        self,
        key: ObjectKey,
        name: str,
        controller: Controller,
        kind: Kind[Any],
        handler: Any,
        predicates: Sequence[Any] = (),
    ) -> None:
        """Have `controller` watch a kind there whenever it is connected. A `name` that is known does nothing."""

        def start(connection: runtime.Cluster) -> None:
            controller.watch(kind, handler, predicates=predicates, cache=connection.cache)

        if key not in self._links and await self._manager.client.find(Cluster, key) is None:
            return
        link = self._links.setdefault(key, _Link())
        if link.watches.setdefault(name, start) is start and link.connection:
            start(link.connection)

    def health(self, key: ObjectKey) -> Health:
        """How the connection is doing."""
        return self._links[key].health if key in self._links else Health()

    async def source(
        self, mapper: Callable[[ObjectKey], Awaitable[Iterable[ObjectKey]]]
    ) -> AsyncIterator[ObjectKey]:
        """A controller's source: what `mapper` gives for each cluster that connects, disconnects, fails or recovers."""
        news: asyncio.Queue[ObjectKey] = asyncio.Queue()
        self._listeners.append(news)
        try:
            while True:
                for key in await mapper(await news.get()):
                    yield key
        finally:
            self._listeners.remove(news)

    def open_transport(self, key: ObjectKey, config: Config) -> AbstractAsyncContextManager[Transport]:
        """The transport for one connection. Override it to reach clusters another way, such as through a tunnel."""
        return HttpTransport(config)

    def _connection(self, key: ObjectKey) -> runtime.Cluster:
        link = self._links.get(key)
        if link is None or link.connection is None:
            raise ClusterNotConnectedError(f"there is no connection to the workload cluster {key}")
        return link.connection

    def _follow(self, cluster: Cluster, timers: Timers) -> None:
        link = self._links.setdefault(cluster.key, _Link())
        if link.uid != cluster.metadata.uid:
            self._links[cluster.key] = _Link(cluster.metadata.uid, timers, watches=link.watches)
            self._changed.put_nowait(cluster.key)

    def _release(self, key: ObjectKey) -> None:
        if self._links.pop(key, None):
            self._changed.put_nowait(key)

    async def _run(self) -> None:
        if not self._is_fed:
            raise ValueError(
                "a ClusterCacheTracker connects to nothing without a ClusterCacheReconciler; add one"
            )
        tasks: dict[ObjectKey, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                key = await self._changed.get()
                if former := tasks.pop(key, None):
                    former.cancel()
                    await asyncio.wait([former])
                if (link := self._links.get(key)) and link.timers:
                    tasks[key] = group.create_task(self._keep_connected(key, link, link.timers))

    async def _keep_connected(self, key: ObjectKey, link: _Link, timers: Timers) -> None:
        while True:
            try:
                await self._stay_connected(key, link, timers)
            except Exception as error:
                # Credentials that worked have probably been rotated, so the Secret is worth a look at once.
                is_rotated = link.health.is_connected and isinstance(error, UnauthorizedError)
                log.warning("no connection to a workload cluster", cluster=str(key), error=str(error))
                self._note(key, link, passed=False)
                if not is_rotated:
                    await asyncio.sleep(timers.connect_retry.total_seconds())

    async def _stay_connected(self, key: ObjectKey, link: _Link, timers: Timers) -> None:
        manager = self._manager
        config = await read_config(
            manager.api_reader, key, allow_local_credentials=self._allow_local_credentials
        )
        async with self.open_transport(key, config) as inner:
            transport = GuardedTransport(inner)
            await transport.probe()
            connection = runtime.Cluster(manager, transport)
            connection.cache.configure(live=True)
            for index in self._indexes:
                connection.cache.configure(index.kind, live=False)
            for index in self._indexes:
                connection.cache.index(*index)
            async with connection.running():
                await connection.cache.wait_for_sync()
                link.connection = connection
                try:
                    for start in link.watches.values():
                        start(connection)
                    self._note(key, link, passed=True)
                    await self._probe_until_lost(key, link, transport, timers)
                finally:
                    link.connection = None

    async def _probe_until_lost(
        self, key: ObjectKey, link: _Link, transport: GuardedTransport, timers: Timers
    ) -> None:
        failures = 0
        while True:
            await asyncio.sleep(timers.probe_interval.total_seconds())
            try:
                await transport.probe()
                failures = 0
            except (ApiError, TransportError) as error:
                failures += 1
                if failures == _MOST_FAILED_PROBES or isinstance(error, UnauthorizedError):
                    raise
            self._note(key, link, passed=not failures)

    def _note(self, key: ObjectKey, link: _Link, *, passed: bool) -> None:
        before, now = link.health, self._manager.clock.now()
        link.health = Health(
            is_connected=link.connection is not None,
            last_success=now if passed else before.last_success,
            failing_since=None if passed else before.failing_since or now,
        )
        if (before.is_connected, before.failing_since) != (
            link.health.is_connected,
            link.health.failing_since,
        ):
            for news in self._listeners:
                news.put_nowait(key)


class ClusterCacheReconciler(BaseReconciler):
    """Has the tracker connect to each Cluster whose infrastructure is there, and let go of each that is gone."""

    name = "clustercache-controller"

    def __init__(self, client: Client, tracker: ClusterCacheTracker, **settings: Unpack[Settings]) -> None:
        super().__init__(client, **settings)
        self.tracker, tracker._is_fed = tracker, True

    async def reconcile(self, request: Request, /) -> Result:
        """Start or end the connection to one cluster. It never waits for the cluster."""
        cluster = await self.client.find(Cluster, request.key)
        if cluster is None or not self._is_mine(cluster):
            self.tracker._release(request.key)
        elif cluster.status.initialization.infrastructure_provisioned:
            self.tracker._follow(cluster, self.timers)
        return Result()

    def _builder(self, manager: Manager) -> runtime.Builder[Any]:
        return manager.controller(Cluster, name=self.name)

    def _permit(self, manager: Manager) -> None:
        """Providers run this one alone, and must not get the rights of the others."""
        manager.permit(SECRET, "get")
