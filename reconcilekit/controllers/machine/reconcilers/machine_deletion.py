"""The steps of a Machine's deletion. Each reconcile walks them from the start, up to the first that must wait."""

from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta

import attrs

from reconcilekit import (
    ApiError,
    Client,
    EventRecorder,
    Reader,
    TransportError,
    find_condition,
    public_message,
)
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.machine.api import Cluster, Machine, keys
from reconcilekit.controllers.machine.base.lifecycle import Scope
from reconcilekit.controllers.machine.base.timers import Timers
from reconcilekit.controllers.machine.providers.reader import ProviderObjects
from reconcilekit.controllers.machine.reconcilers.draining import NodeDrain
from reconcilekit.controllers.machine.reconcilers.node_lookup import node_of
from reconcilekit.controllers.machine.remote import ClusterNotConnectedError, WorkloadClusters
from reconcilekit.controllers.machine.rules.conditions import listing
from reconcilekit.controllers.machine.rules.contract import Provided
from reconcilekit.controllers.machine.rules.nodes import is_node_unreachable
from reconcilekit.toolkit.drain import cordon

_REMOTE_FAILURES = (ClusterNotConnectedError, ApiError, TransportError)


@attrs.frozen(kw_only=True)
class Deletion:
    scope: Scope[Machine]
    bootstrap: Provided | None
    infrastructure: Provided | None
    client: Client
    live: Reader
    providers: ProviderObjects
    tracker: WorkloadClusters
    recorder: EventRecorder
    timers: Timers

    async def advance(self, cluster: Cluster | None) -> bool:
        """Take every step that can be taken now, and say whether that was the last."""
        if cluster and not await self._may_touch_node(cluster):
            cluster = None
        if cluster and self._has_yet_to_look(cluster):
            # Right after a restart, "not connected" would otherwise leave the Node undrained or behind.
            if not self._was_waiting_for("Waiting", "Draining", "DeletingNode"):
                self.scope.waits("Deleting", "Waiting for the connection to the workload cluster")
            self.scope.requeue(self.timers.connect_retry)
            return False
        if cluster and not await self._may_have_node(cluster):
            cluster = None
        if cluster and not (
            self._pre_drain_hooks() and await self._drain(cluster) and await self._detach(cluster)
        ):
            return False
        return (
            self._pre_terminate_hooks()
            and await self._remove(self.infrastructure, "WaitingForInfrastructureDeletion")
            and await self._remove(self.bootstrap, "WaitingForBootstrapDeletion")
            and (cluster is None or await self._delete_node(cluster))
        )

    @property
    def _machine(self) -> Machine:
        return self.scope.obj

    @property
    def _node_name(self) -> str:
        reference = self._machine.status.node_ref
        return reference.name if reference else self._machine.spec.provider_id or ""

    async def _may_have_node(self, cluster: Cluster) -> bool:
        machine = self._machine
        if machine.status.node_ref:
            return True
        if not machine.spec.provider_id or not cluster.status.initialization.control_plane_initialized:
            return False
        # One may have joined, and been given Pods, since the cluster was last seen.
        try:
            node = await node_of(await self.tracker.get_client(cluster.key), machine)
        except _REMOTE_FAILURES:
            return True
        return node is not None

    def _has_yet_to_look(self, cluster: Cluster) -> bool:
        is_tracked = cluster.status.initialization.infrastructure_provisioned
        return bool(is_tracked and self._node_name) and self.tracker.health(cluster.key).is_untried

    async def _may_touch_node(self, cluster: Cluster) -> bool:
        if cluster.metadata.deletion_timestamp:
            return False
        namespace, reference = cluster.metadata.namespace, cluster.spec.control_plane_ref
        if control_plane := reference and await self.providers.find(reference, namespace):
            if control_plane.is_deleting:
                return False
            if control_plane.obj.get("status", "externalManagedControlPlane"):
                return True
        labels = f"{keys.CLUSTER_NAME}={cluster.metadata.name},{keys.CONTROL_PLANE}"
        machines = await self.client.list(Machine, namespace=namespace, labels=labels)
        if any(not machine.metadata.deletion_timestamp for machine in machines):
            return True
        if keys.CONTROL_PLANE in self._machine.metadata.labels:
            return False  # The API server goes with it, and its Pods have nowhere to go.
        if control_plane and not machines:
            return True
        # The control plane may be gone for good, so there is no waiting for a connection to come back.
        return self.tracker.health(cluster.key).is_connected or self._has_yet_to_look(cluster)

    def _pre_drain_hooks(self) -> bool:
        if is_held := self._is_held(keys.PRE_DRAIN_HOOK, "WaitingForPreDrainHook"):
            progress = self._machine.status.deletion
            progress.wait_for_pre_drain_hook_start_time = (
                progress.wait_for_pre_drain_hook_start_time or self.scope.now
            )
        return not is_held

    def _pre_terminate_hooks(self) -> bool:
        if is_held := self._is_held(keys.PRE_TERMINATE_HOOK, "WaitingForPreTerminateHook"):
            progress = self._machine.status.deletion
            progress.wait_for_pre_terminate_hook_start_time = (
                progress.wait_for_pre_terminate_hook_start_time or self.scope.now
            )
        return not is_held

    def _is_held(self, prefix: str, reason: str) -> bool:
        if hooks := [key for key in self._machine.metadata.annotations if key.startswith(prefix)]:
            self.scope.waits(reason, f"Waiting for the removal of {listing(hooks)}")
        return bool(hooks)

    async def _drain(self, cluster: Cluster) -> bool:
        machine = self._machine
        if self._skips(keys.EXCLUDE_DRAINING):
            return True
        is_under_way = not machine.status.deletion.node_drain_start_time or self._was_waiting_for(
            "DrainingNode"
        )
        began = machine.status.deletion.node_drain_start_time = (
            machine.status.deletion.node_drain_start_time or self.scope.now
        )

        async def evict(workload: Client, node: Node) -> str:
            try:
                await cordon(workload, node)
                drain = await NodeDrain.survey(self.live, workload, node, machine, cluster)
                obstacle = await drain.evict_next(self.scope.now)
            except _REMOTE_FAILURES as error:
                self.recorder.warning(
                    machine, "FailedDrainNode", f"Node {self._node_name}: {public_message(error)}"
                )
                raise
            if is_under_way and not obstacle:
                self.recorder.normal(machine, "SuccessfulDrainNode", f"Node {self._node_name} is drained")
            return obstacle

        return await self._until_clear(
            cluster, "DrainingNode", _end(began, machine.spec.deletion.node_drain_timeout_seconds), evict
        )

    async def _detach(self, cluster: Cluster) -> bool:
        machine, progress = self._machine, self._machine.status.deletion
        if self._skips(keys.EXCLUDE_VOLUME_DETACH):
            return True
        is_under_way = not progress.wait_for_node_volume_detach_start_time or self._was_waiting_for(
            "WaitingForVolumeDetach"
        )
        began = progress.wait_for_node_volume_detach_start_time = (
            progress.wait_for_node_volume_detach_start_time or self.scope.now
        )

        async def look(workload: Client, node: Node) -> str:
            if is_node_unreachable(node):
                return ""
            drain = await NodeDrain.survey(self.live, workload, node, machine, cluster)
            if volumes := await drain.attached_volumes():
                return f"Still attached: {listing(volumes)}"
            if is_under_way:
                self.recorder.normal(
                    machine, "NodeVolumesDetached", f"The volumes of Node {self._node_name} are detached"
                )
            return ""

        end = _end(began, machine.spec.deletion.node_volume_detach_timeout_seconds)
        return await self._until_clear(cluster, "WaitingForVolumeDetach", end, look)

    def _skips(self, annotation: str) -> bool:
        return (
            annotation in self._machine.metadata.annotations
            or self._machine.status.deletion.wait_for_pre_terminate_hook_start_time is not None
            or self.infrastructure is None
            or self.infrastructure.is_deleting
        )

    async def _until_clear(
        self,
        cluster: Cluster,
        reason: str,
        end: datetime | None,
        work: Callable[[Client, Node], Awaitable[str]],
    ) -> bool:
        """Whether a step is over: its time is up, the Node is gone, or `work` names no obstacle."""
        if end and self.scope.now >= end:
            return True
        try:
            workload = await self.tracker.get_client(cluster.key)
            node = await node_of(workload, self._machine)
            obstacle = await work(workload, node) if node else ""
        except _REMOTE_FAILURES as error:
            obstacle = f"Node {self._node_name}: {public_message(error)}"
        if obstacle:
            self.scope.waits(reason, obstacle)
            self.scope.requeue(self.timers.drain_retry)
            self.scope.requeue(end)
        return not obstacle

    async def _remove(self, provided: Provided | None, reason: str) -> bool:
        if provided:
            self.scope.waits(
                reason, f"Waiting for {provided.obj.gvk.kind} {provided.obj.metadata.name} to go"
            )
            if not provided.is_deleting:
                await self.client.delete(provided.obj, missing_ok=True)
        return provided is None

    async def _delete_node(self, cluster: Cluster) -> bool:
        machine, name = self._machine, self._node_name
        try:
            workload = await self.tracker.get_client(cluster.key)
            if node := await node_of(workload, machine):
                await workload.delete(node, missing_ok=True)
        except _REMOTE_FAILURES as error:
            self.recorder.warning(machine, "FailedDeleteNode", f"Node {name}: {public_message(error)}")
            end = _end(
                machine.metadata.deletion_timestamp or self.scope.now,
                machine.spec.deletion.node_deletion_timeout_seconds,
            )
            if end is None or self.scope.now < end:
                self.scope.waits("DeletingNode", f"Node {name}: {public_message(error)}")
                self.scope.requeue(self.timers.delete_retry)
                self.scope.requeue(end)
                return False
        return True

    def _was_waiting_for(self, *reasons: str) -> bool:
        deleting = find_condition(self._machine.status.conditions, "Deleting")
        return deleting is not None and deleting.reason.startswith(reasons)


def _end(began: datetime, timeout_seconds: int | None) -> datetime | None:
    return began + timedelta(seconds=timeout_seconds) if timeout_seconds else None
