"""Takes a tainted Cluster out of the bindings that do not tolerate it."""

import asyncio
from datetime import timedelta
from functools import partial
from typing import Literal

from reconcilekit import (
    Client,
    Clock,
    ConflictError,
    EventRecorder,
    FieldError,
    Manager,
    NotFoundError,
    ObjectKey,
    Reader,
    Request,
    Result,
    get_logger,
    public_message,
)
from reconcilekit import Controller as RuntimeController
from reconcilekit.controllers.cluster.api import Binding, Cluster, ClusterResourceBinding, ResourceBinding
from reconcilekit.controllers.cluster.backlog import Backlog, EvictionMetrics
from reconcilekit.controllers.cluster.bindings import (
    PlacementError,
    bindings_on,
    cluster_names,
    evict,
    index_field,
    state_to_preserve,
    tolerations_of,
    workload_of,
)
from reconcilekit.controllers.cluster.pacing import EvictionPacer, FixedRate
from reconcilekit.controllers.cluster.settings import require_at_least_one, require_positive
from reconcilekit.controllers.cluster.taints import NO_EXECUTE
from reconcilekit.controllers.cluster.tolerations import time_until_eviction
from reconcilekit.controllers.wiring import PackagedController

log = get_logger(__name__)

TAINT_MANAGER_NAME = "taint-manager"
"""The name of `NoExecuteTaintManager` in logs, metrics and Events."""

# Every other eviction waits behind this read.
_CONFIRMATION_TIMEOUT = timedelta(seconds=10)


class NoExecuteTaintManager(PackagedController):
    """Evicts for any `NoExecute` taint on a Cluster, whoever set it.

    `resource_eviction_rate` is per second and for all clusters together: None is no limit, and 0 suspends
    eviction. A `pacer` replaces it. `concurrent_reconciles` is the number of eviction workers for each kind of
    binding. With `stateful_failover_injection`, a task carries what the binding's `statePreservation` names.
    `api_reader` must bypass the cache; it, `recorder` and `clock` are the Manager's by default.
    """

    name = TAINT_MANAGER_NAME
    _events_api = "v1"

    def __init__(
        self,
        client: Client,
        *,
        recorder: EventRecorder | None = None,
        clock: Clock | None = None,
        api_reader: Reader | None = None,
        cluster_taint_eviction_retry_frequency: timedelta = timedelta(seconds=10),
        concurrent_reconciles: int = 3,
        graceful_eviction: bool = True,
        stateful_failover_injection: bool = False,
        purge_mode: Literal["Gracefully", "Directly"] = "Gracefully",
        resource_eviction_rate: float | None = 0.5,
        pacer: EvictionPacer | None = None,
        workers: int = 5,
    ) -> None:
        require_positive(cluster_taint_eviction_retry_frequency=cluster_taint_eviction_retry_frequency)
        require_at_least_one(concurrent_reconciles=concurrent_reconciles)
        if purge_mode not in ("Gracefully", "Directly"):
            raise ValueError(f"purge_mode must be 'Gracefully' or 'Directly', not {purge_mode!r}")
        if resource_eviction_rate is not None and not resource_eviction_rate >= 0:
            raise ValueError(
                f"resource_eviction_rate must be zero or more, or None for no limit, not {resource_eviction_rate}"
            )
        super().__init__(client, workers=workers, recorder=recorder, clock=clock, api_reader=api_reader)
        self._look_again = Result(requeue_after=cluster_taint_eviction_retry_frequency)
        self._evictors = concurrent_reconciles
        self._graceful, self._purge_mode = graceful_eviction, purge_mode
        self._preserves_state = stateful_failover_injection and graceful_eviction
        self._pacer = pacer
        self._rate = None if resource_eviction_rate is None else FixedRate(resource_eviction_rate)
        self._metrics = EvictionMetrics()
        self._backlogs = [
            Backlog(ResourceBinding, "binding-eviction", self._metrics),
            Backlog(ClusterResourceBinding, "cluster-binding-eviction", self._metrics),
        ]

    def _register(self, manager: Manager) -> RuntimeController:
        index_field(manager)
        self._metrics.register(manager.registry)
        manager.add(self.start)
        manager.permit(Cluster, "patch")
        for backlog in self._backlogs:
            manager.permit(backlog.kind, "patch")
        return manager.controller(Cluster, name=self.name).complete(self, workers=self.workers)

    async def start(self) -> None:
        """Run the eviction workers until cancelled, which drops what is still queued for good."""
        try:
            async with asyncio.TaskGroup() as workers:
                for backlog in self._backlogs * self._evictors:
                    workers.create_task(self._work(backlog))
        finally:
            for backlog in self._backlogs:
                backlog.queue.shut_down()

    async def reconcile(self, request: Request, /) -> Result | None:
        """Judge every binding on one Cluster, and queue each eviction for the moment at which it is due."""
        name = request.key.name
        cluster = await self.client.find(Cluster, name)
        if cluster is None:
            for backlog in self._backlogs:
                backlog.forget(name)
            return None
        evicting = [taint for taint in cluster.spec.taints if taint.effect == NO_EXECUTE]
        # Karmada's own API server dates a taint, but a CRD does not, and no toleration would ever run out.
        for taint in evicting:
            if taint.time_added is None:
                taint.time_added = self.clock.now()
        await self.client.patch(cluster, optimistic_lock=True)
        for backlog in self._backlogs:
            bindings = await bindings_on(self.client, backlog.kind, name) if evicting else []
            delays = {binding.key: self._delay(cluster, binding) for binding in bindings}
            backlog.plan(name, {key: delay for key, delay in delays.items() if delay is not None})
        return self._look_again if evicting else None

    def time_until_eviction(self, cluster: Cluster, binding: Binding, /) -> timedelta | None:
        """Zero if the binding must leave the Cluster now, and None if it may stay. Its tolerations decide."""
        return time_until_eviction(cluster.spec.taints, tolerations_of(binding), self.clock.now())

    def _delay(self, cluster: Cluster, binding: Binding) -> timedelta | None:
        try:
            if binding.metadata.deletion_timestamp or cluster.metadata.name not in cluster_names(binding):
                return None
            return self.time_until_eviction(cluster, binding)
        except (PlacementError, FieldError) as error:
            log.error("a binding cannot be judged, so it stays", binding=str(binding.key), error=str(error))
            return None

    async def _work(self, backlog: Backlog) -> None:
        queue = backlog.queue
        while True:
            work = (await queue.get()).key
            cluster_name, key = work
            try:
                await self._process(backlog, cluster_name, key)
            except Exception as error:
                backlog.errors.inc()
                report = log.debug if isinstance(error, ConflictError) else log.error
                report("an eviction failed", cluster=cluster_name, binding=str(key), error=repr(error))
                queue.add(work, rate_limited=True)
            else:
                queue.forget(work)
            finally:
                queue.done(work)

    async def _process(self, backlog: Backlog, cluster_name: str, key: ObjectKey) -> None:
        due = await self._if_due(backlog, cluster_name, key, self.client)
        if due is None:
            return
        # The write is locked on the binding's version but cannot be on the Cluster's, so ask the server for that.
        confirm = partial(self._if_due, backlog, cluster_name, key, self.api_reader)
        if self._pacer is not None:
            await self._pacer.wait(*due)
            due = await confirm()
        else:
            due = await (confirm() if self._rate is None else self._rate.turn(confirm))
        if due is not None:
            with backlog.latency.time():
                await self._evict(due[1], cluster_name)
            backlog.successes.inc()
            backlog.mark(cluster_name, key, due=False)

    async def _if_due(
        self, backlog: Backlog, cluster_name: str, key: ObjectKey, clusters: Reader
    ) -> tuple[Cluster, Binding] | None:
        """The two objects, if the eviction is due now. If it is due later, it is queued for then."""
        async with asyncio.timeout(_CONFIRMATION_TIMEOUT.total_seconds()):
            cluster = await clusters.find(Cluster, cluster_name)
        binding = await self.client.find(backlog.kind, key)
        if cluster is None or binding is None:
            backlog.mark(cluster_name, key, due=False)
            return None
        delay = self._delay(cluster, binding)
        backlog.mark(cluster_name, key, due=delay == timedelta(0))
        if delay:
            backlog.queue.add((cluster_name, key), after=delay)
        return (cluster, binding) if delay == timedelta(0) else None

    async def _evict(self, binding: Binding, cluster_name: str) -> None:
        try:
            state = state_to_preserve(binding, cluster_name) if self._preserves_state else {}
            evict(binding, cluster_name, graceful=self._graceful, purge_mode=self._purge_mode, state=state)
            await self.client.patch(binding, optimistic_lock=True)
        except NotFoundError:
            return
        except ConflictError:
            raise
        except Exception as error:
            message = f"Could not evict from cluster {cluster_name}: {public_message(error)}"
            for obj in (binding, workload_of(binding)):
                self.recorder.warning(obj, "EvictWorkloadFromClusterFailed", message)
            raise
        log.info("evicted", cluster=cluster_name, kind=binding.gvk.kind, binding=str(binding.key))
        # A task's success is reported by whoever finishes it.
        if not self._graceful:
            message = f"Evicted from cluster {cluster_name}, whose taints it does not tolerate"
            for obj in (binding, workload_of(binding)):
                self.recorder.normal(obj, "EvictWorkloadFromClusterSucceed", message)
