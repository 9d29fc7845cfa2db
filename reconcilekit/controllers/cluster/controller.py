"""Takes a Cluster from joining to leaving, and runs the health monitor."""

from datetime import timedelta

from reconcilekit import (
    Client,
    Clock,
    EventRecorder,
    Manager,
    NotFoundError,
    Reader,
    Request,
    Result,
    get_logger,
)
from reconcilekit import Controller as RuntimeController
from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.api.core.v1 import Namespace
from reconcilekit.controllers.cluster.api import Cluster, Work
from reconcilekit.controllers.cluster.bindings import INDEXES, bindings_on, index_field
from reconcilekit.controllers.cluster.execution_space import (
    cluster_of,
    ensure_space,
    remove_space,
    space_name,
)
from reconcilekit.controllers.cluster.health import HealthPolicy
from reconcilekit.controllers.cluster.monitor import LEASE_NAMESPACE, HealthMonitor
from reconcilekit.controllers.cluster.settings import require_positive
from reconcilekit.controllers.cluster.taints import (
    TERMINATING_TAINT_TEMPLATE,
    TaintChange,
    change_taints,
    scheduling_taints,
)
from reconcilekit.controllers.wiring import PackagedController
from reconcilekit.toolkit import Progress, with_finalizer

log = get_logger(__name__)

CONTROLLER_NAME = "cluster-controller"
"""The name of `Controller` in logs, metrics and Events."""

_FINALIZER = "karmada.io/cluster-controller"
_MOST_BINDINGS_NAMED = 3


class Controller(PackagedController):
    """Gives each Cluster an execution namespace, watches its heartbeat, and taints it when it fails or leaves.

    Only with `failover` does bad health lead to a `NoExecute` taint, and with `hold_on_total_outage` only while
    some other Cluster is ready. With `enable_taint_manager`, a deletion waits until no binding lists the Cluster.
    `api_reader` must bypass the cache; it, `recorder` and `clock` are the Manager's by default.

    A subclass may add steps, which run once the namespace is there. `Ready` stays the agent's to report.
    """

    name = CONTROLLER_NAME
    # The newer API would fold Events that differ only in their message, such as in the taints listed.
    _events_api = "v1"
    _runs_steps = True

    def __init__(
        self,
        client: Client,
        *,
        recorder: EventRecorder | None = None,
        clock: Clock | None = None,
        api_reader: Reader | None = None,
        enable_taint_manager: bool = True,
        cluster_monitor_period: timedelta = timedelta(seconds=5),
        cluster_monitor_grace_period: timedelta = timedelta(seconds=40),
        cluster_startup_grace_period: timedelta = timedelta(seconds=60),
        failover_eviction_timeout: timedelta = timedelta(minutes=5),
        cluster_taint_eviction_retry_frequency: timedelta = timedelta(seconds=10),
        execution_space_retry_frequency: timedelta = timedelta(seconds=10),
        failover: bool = False,
        hold_on_total_outage: bool = True,
        workers: int = 5,
    ) -> None:
        require_positive(
            cluster_monitor_period=cluster_monitor_period,
            cluster_monitor_grace_period=cluster_monitor_grace_period,
            cluster_startup_grace_period=cluster_startup_grace_period,
            cluster_taint_eviction_retry_frequency=cluster_taint_eviction_retry_frequency,
            execution_space_retry_frequency=execution_space_retry_frequency,
        )
        if failover_eviction_timeout < timedelta(0):
            raise ValueError("failover_eviction_timeout must not be negative; zero means no wait")
        if cluster_monitor_period >= cluster_monitor_grace_period:
            log.warning("cluster_monitor_period should be shorter than cluster_monitor_grace_period")
        super().__init__(client, workers=workers, recorder=recorder, clock=clock, api_reader=api_reader)
        self._policy = HealthPolicy(
            grace=cluster_monitor_grace_period,
            startup_grace=cluster_startup_grace_period,
            failover_timeout=failover_eviction_timeout if failover else None,
        )
        self._period, self._hold_on_total_outage = cluster_monitor_period, hold_on_total_outage
        self._waits_for_bindings = enable_taint_manager
        self._wait_for_space = Result(requeue_after=execution_space_retry_frequency)
        self._wait_for_bindings = Result(requeue_after=cluster_taint_eviction_retry_frequency)

    def _register(self, manager: Manager) -> RuntimeController:
        if self._waits_for_bindings:
            index_field(manager)
        builder = manager.controller(Cluster, name=self.name).watches(Namespace, cluster_of)
        manager.add(self.start)
        manager.permit(Cluster, "patch")
        manager.permit(Namespace, "create", "delete")
        manager.permit(Lease, "get", "list", "watch", namespace=LEASE_NAMESPACE)
        manager.permit(Work, "list", "patch", namespace="")
        return builder.complete(self, workers=self.workers)

    async def start(self) -> None:
        """Run the health monitor until cancelled."""
        monitor = HealthMonitor(
            self,
            self._policy,
            period=self._period,
            hold_on_total_outage=self._hold_on_total_outage,
        )
        await monitor.run(self.random)

    async def reconcile(self, request: Request, /) -> Result | None:
        """Keep one Cluster's namespace and `NoSchedule` taints in order, or take its deletion a step further."""
        cluster = await self.client.find(Cluster, request.key)
        if cluster is None:
            return None
        try:
            if cluster.metadata.deletion_timestamp and _FINALIZER not in cluster.metadata.finalizers:
                return await self._remove(cluster)  # It has a namespace to lose all the same.
            return await with_finalizer(
                self.client, cluster, _FINALIZER, reconcile=self._keep, finalize=self._remove
            )
        except NotFoundError:
            if await self.api_reader.find(Cluster, request.key) is None:
                return None
            raise

    async def execution_space_exist_for_cluster(self, cluster_name: str) -> bool:
        """Whether the API server has the cluster's execution namespace, terminating or not."""
        return await self.api_reader.find(Namespace, space_name(cluster_name)) is not None

    async def _keep(self, cluster: Cluster) -> Result | None:
        has_space = await ensure_space(self, cluster)
        await change_taints(self, cluster, scheduling_taints(cluster.ready_status))
        if not has_space:
            return self._wait_for_space
        progress = Progress(cluster, self.clock.now())
        await progress.run_steps(self)
        return await progress.finish(self.client)

    async def _remove(self, cluster: Cluster) -> Result | None:
        name = cluster.metadata.name
        await change_taints(self, cluster, TaintChange(add=TERMINATING_TAINT_TEMPLATE))
        # No lock ties these writes to the Cluster, and another may have joined under its name since.
        current = await self.api_reader.find(Cluster, name)
        if current is None or current.metadata.uid != cluster.metadata.uid:
            return self._wait_for_space
        await remove_space(self, current)
        if await self.execution_space_exist_for_cluster(name):
            return self._wait_for_space
        if self._waits_for_bindings and (holders := await self._some_bindings_on(name)):
            log.info("the deletion waits for bindings to leave the cluster", bindings=holders)
            return self._wait_for_bindings
        return None

    async def _some_bindings_on(self, cluster_name: str) -> list[str]:
        return [
            f"{binding.gvk.kind} {binding.key}"
            for kind in INDEXES
            for binding in await bindings_on(self.client, kind, cluster_name, limit=_MOST_BINDINGS_NAMED)
        ]
