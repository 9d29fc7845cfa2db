"""One connection to each workload cluster, through the kubeconfig in its Secret."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, Unpack

from reconcilekit import (
    Cache,
    Client,
    Controller,
    Manager,
    ObjectKey,
    Reader,
    Request,
    Result,
    runtime,
)
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.machine.api import Cluster
from reconcilekit.controllers.machine.base.reconciler import BaseReconciler, Settings
from reconcilekit.controllers.machine.base.timers import Timers
from reconcilekit.controllers.machine.remote.access import (
    PROVIDER_ID_INDEX,
    SECRET,
    read_config,
)
from reconcilekit.model import Kind


class Index(NamedTuple):
    """An index in each workload cluster's cache, as `Cache.index` takes it. Its kind is cached."""

    kind: Kind[Any]
    name: str
    values: Callable[[Any], Iterable[str] | str | None]


class ClusterCacheTracker(runtime.RemoteClusters):
    """The connections that a `ClusterCacheReconciler` asks for. They last while `manager` runs.

    Nodes are cached, and so are the kinds of `indexes`; other kinds are read live, with a limit of 10 s.
    With `allow_local_credentials`, which is off by default, a kubeconfig Secret may run programs and read files in
    the operator's place. Allow that only if everyone who can write such a Secret may do so.
    """

    def __init__(
        self, manager: Manager, *, indexes: Sequence[Index] = (), allow_local_credentials: bool = False
    ) -> None:
        super().__init__(manager, configure=self._cache_indexed_kinds)
        self._manager, self._allow_local_credentials = manager, allow_local_credentials
        self._indexes = [Index(Node, PROVIDER_ID_INDEX, lambda node: node.spec.provider_id), *indexes]
        self._is_fed = False
        manager.add(self.run)

    async def get_client(self, key: ObjectKey) -> Client:
        """The cluster's client. Raises `ClusterNotConnectedError`, without waiting."""
        return self.get(key).client.with_options(field_validation="Warn")

    async def get_api_reader(self, key: ObjectKey) -> Reader:
        """Reads from the cluster past its cache. Raises as `get_client` does."""
        return self.get(key).api_reader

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

        if key in self._links or await self._manager.client.find(Cluster, key):
            self.on_connect(key, name, start)

    async def run(self) -> None:
        """Keep the connections going. The Manager calls this."""
        if not self._is_fed:
            raise ValueError(
                "a ClusterCacheTracker connects to nothing without a ClusterCacheReconciler; add one"
            )
        await super().run()

    def _follow(self, cluster: Cluster, timers: Timers) -> None:
        reader, is_trusted = self._manager.api_reader, self._allow_local_credentials
        self.connect(
            cluster.key,
            partial(read_config, reader, cluster.key, allow_local_credentials=is_trusted),
            revision=cluster.metadata.uid,
            probe_interval=timers.probe_interval,
            retry=timers.connect_retry,
        )

    def _cache_indexed_kinds(self, cache: Cache) -> None:
        cache.configure(live=True)
        for index in self._indexes:
            cache.configure(index.kind, live=False)
        for index in self._indexes:
            cache.index(*index)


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
            self.tracker.disconnect(request.key)
        elif cluster.status.initialization.infrastructure_provisioned:
            self.tracker._follow(cluster, self.timers)
        return Result()

    def _builder(self, manager: Manager) -> runtime.Builder[Any]:
        return manager.controller(Cluster, name=self.name)

    def _permit(self, manager: Manager) -> None:
        """Providers run this one alone, and must not get the rights of the others."""
        manager.permit(SECRET, "get")
