"""Ends the eviction tasks of bindings, upon which Karmada removes the workload from the cluster that it left."""

from datetime import datetime, timedelta

from reconcilekit import Client, Clock, Controller, EventRecorder, Manager, Request, Result
from reconcilekit.controllers.cluster.api import (
    Binding,
    ClusterResourceBinding,
    GracefulEvictionTask,
    ResourceBinding,
)
from reconcilekit.controllers.cluster.bindings import index_field, workload_of
from reconcilekit.controllers.cluster.settings import require_positive
from reconcilekit.controllers.wiring import PackagedController


class GracefulEvictionController(PackagedController):
    """Dates each eviction task, and removes it once the workload is healthy elsewhere or its time is up.

    `graceful_eviction_timeout` is for a task without a `gracePeriodSeconds`. A task's `suppressDeletion` overrides
    all else: true keeps it, and false ends it at once.
    """

    name = "graceful-eviction-controller"
    _events_api = "v1"

    def __init__(
        self,
        client: Client,
        *,
        graceful_eviction_timeout: timedelta = timedelta(minutes=10),
        workers: int = 5,
        recorder: EventRecorder | None = None,
        clock: Clock | None = None,
    ) -> None:
        require_positive(graceful_eviction_timeout=graceful_eviction_timeout)
        super().__init__(client, workers=workers, recorder=recorder, clock=clock)
        self._timeout = graceful_eviction_timeout

    def _register(self, manager: Manager) -> Controller:
        index_field(manager)
        manager.permit(ResourceBinding, "patch")
        manager.permit(ClusterResourceBinding, "patch")
        return (
            manager.controller(ResourceBinding, name=self.name, predicates=[_has_tasks])
            .watches(ClusterResourceBinding, lambda binding: binding.key, predicates=[_has_tasks])
            .complete(self, workers=self.workers)
        )

    async def reconcile(self, request: Request, /) -> Result | None:
        """Judge the tasks of one binding. A key without a namespace is a ClusterResourceBinding's."""
        kind = ResourceBinding if request.key.namespace else ClusterResourceBinding
        binding: Binding | None = await self.client.find(kind, request.key)
        if binding is None or binding.metadata.deletion_timestamp:
            return None
        now, tasks = self.clock.now(), binding.spec.graceful_eviction_tasks
        ended = [task for task in tasks if self._is_over(task, binding, now)]
        tasks[:] = [task for task in tasks if task not in ended]
        for task in tasks:
            task.creation_timestamp = task.creation_timestamp or now
        await self.client.patch(binding, optimistic_lock=True)
        for task in ended:
            message = f"Evicted from cluster {task.from_cluster}"
            for obj in (binding, workload_of(binding)):
                self.recorder.normal(obj, "EvictWorkloadFromClusterSucceed", message)
        waits = (self._time_left(task, now) for task in tasks if task.suppress_deletion is None)
        return Result(requeue_after=min(filter(None, waits), default=None))

    def is_replaced(self, binding: Binding, /) -> bool:
        """Whether the workload can do without the clusters that it left: it is scheduled, and healthy in all others."""
        healthy = {one.cluster_name for one in binding.status.aggregated_status if one.health == "Healthy"}
        targets = {target.name for target in binding.spec.clusters}
        is_scheduled = binding.status.scheduler_observed_generation == binding.metadata.generation
        return is_scheduled and bool(targets) and targets <= healthy

    def _is_over(self, task: GracefulEvictionTask, binding: Binding, now: datetime) -> bool:
        if task.suppress_deletion is not None:
            return not task.suppress_deletion
        return bool(task.creation_timestamp) and (not self._time_left(task, now) or self.is_replaced(binding))

    def _time_left(self, task: GracefulEvictionTask, now: datetime) -> timedelta:
        seconds = task.grace_period_seconds
        period = self._timeout if seconds is None else timedelta(seconds=seconds)
        return max((task.creation_timestamp or now) + period - now, timedelta(0))


def _has_tasks(binding: Binding) -> bool:
    return bool(binding.spec.graceful_eviction_tasks)
