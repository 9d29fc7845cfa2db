"""Empties a Node that is being deleted, ends its machine, and only then lets it go."""

from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from reconcilekit import (
    Controller,
    Manager,
    NotFoundError,
    ObjectReconciler,
    Result,
    public_message,
)
from reconcilekit.api.core.v1 import Node, PersistentVolumeClaim, Pod
from reconcilekit.api.storage.v1 import VolumeAttachment
from reconcilekit.controllers.disruption import ConditionSet, NodeClaim, NodeClaimNotFoundError
from reconcilekit.controllers.nodes import keys
from reconcilekit.controllers.nodes.parts.base import (
    NODE_NAME,
    Part,
    backoff,
    index_pods_by_node,
    see_all_namespaces,
)
from reconcilekit.controllers.nodes.rules import taints
from reconcilekit.controllers.nodes.rules.claims import deadline_of, is_ready
from reconcilekit.controllers.nodes.rules.draining import is_awaited, next_step
from reconcilekit.toolkit import with_finalizer
from reconcilekit.toolkit.drain import evict_pods, volume_claims_of

_POLL = timedelta(seconds=1)


def _is_ending(node: Node) -> bool:
    return node.metadata.deletion_timestamp is not None and keys.FINALIZER in node.metadata.finalizers


class Termination(Part, ObjectReconciler[Node]):
    """Drains each deleted Node that `Lifecycle` has registered, and reports the progress on its claim."""

    name = "node.termination"

    def _register(self, manager: Manager) -> Controller:
        self._index_by_provider_id(manager)
        index_pods_by_node(manager)
        see_all_namespaces(manager, PersistentVolumeClaim)
        if not manager.cache.informer(VolumeAttachment).has_index(NODE_NAME):
            manager.cache.index(VolumeAttachment, NODE_NAME, lambda one: one.spec.node_name)
        manager.cache.informer(PersistentVolumeClaim)
        manager.permit(Node, "patch")
        manager.permit(NodeClaim, "delete")
        manager.permit(NodeClaim, "patch", subresource="status")
        manager.permit(Pod, "delete", namespace="")
        manager.permit(Pod, "create", subresource="eviction", namespace="")
        builder = manager.controller(Node, name=self.name, predicates=[_is_ending])
        return builder.complete(self, workers=self.workers, rate_limiter=backoff(timedelta(seconds=10)))

    async def reconcile(self, node: Node, /) -> Result | None:
        """Take the next step towards the Node's end."""
        claims = await self._claims_of(node)
        class_labels = (keys.class_label(gvk.group, gvk.kind) for gvk in self.provider.node_classes)
        if not _is_ending(node) or not (claims or any(key in node.metadata.labels for key in class_labels)):
            return None
        return await with_finalizer(self.client, node, keys.FINALIZER, finalize=partial(self._end, claims))

    async def _end(self, claims: list[NodeClaim], node: Node) -> Result:
        claim = claims[0] if claims else None
        for one in claims:
            if not one.metadata.deletion_timestamp:
                await self.client.delete(one, missing_ok=True)
                claim = await self.api_reader.find(
                    NodeClaim, one.key
                )  # Its deadline counts from the stored time.
        # A machine that is gone runs no Pod, and has no kubelet to confirm an eviction.
        is_gone = not is_ready(node) and await self._machine_of(node) is None
        return Result(requeue_after=None if is_gone else await self._wind_down(node, claim))

    async def _wind_down(self, node: Node, claim: NodeClaim | None) -> timedelta | None:
        """How long to wait, or None once the machine is gone."""
        taints.add_taints(node, [taints.disrupted_taint()])
        node.metadata.labels[keys.NO_LOAD_BALANCERS] = "karpenter"
        await self.client.patch(node)
        # A Node may have lost its claim. Its conditions then go to one that is never stored.
        record = claim or NodeClaim.from_dict({"metadata": {}})
        conditions, deadline = ConditionSet(record, clock=self.clock), deadline_of(claim) if claim else None
        if conditions.get(keys.DRAINED) is None:
            conditions.set_unknown(keys.DRAINED, "Draining", "Draining")
        drained = conditions.get(keys.DRAINED)
        since = drained.last_transition_time if claim and drained else node.metadata.deletion_timestamp
        may_end = await self._drain(node, deadline) and (
            conditions.is_true(keys.DRAINED) or not since or self.clock.now() >= since + self.timers.min_drain
        )
        if may_end:
            conditions.set_true(keys.DRAINED)
            may_end = await self._volumes_let_go(node, deadline, conditions)
        await self._save(claim)
        if not may_end:
            return _POLL
        machine = claim or await self._machine_of(node)
        if machine is None or await self._end_machine(machine):
            return None
        conditions.set_true(keys.INSTANCE_TERMINATING)
        await self._save(claim)
        return self.timers.terminate_poll

    async def _save(self, claim: NodeClaim | None) -> None:
        if claim:
            with suppress(NotFoundError):
                await self.client.patch_status(claim)

    async def _drain(self, node: Node, deadline: datetime | None) -> bool:
        """Whether no Pod is left to wait for."""
        here, now = {NODE_NAME: node.metadata.name}, self.clock.now()
        step = next_step(await self.client.list(Pod, fields=here), deadline, now)
        if not step.awaited:
            # The cache may not have heard of a Pod that was bound just before the taint.
            step = next_step(await self.api_reader.list(Pod, fields=here), deadline, now)
        for pod in step.delete:
            await self.client.delete(pod, missing_ok=True, grace_period=step.grace_period)
        for key, refusal in (await evict_pods(self.client, step.evict)).items():
            self.recorder.warning(node, "FailedDraining", f"Pod {key} stays: {public_message(refusal)}")
        return not step.awaited

    async def _volumes_let_go(self, node: Node, deadline: datetime | None, conditions: ConditionSet) -> bool:
        """A volume that is still attached when its machine ends is slow to attach elsewhere."""
        here, now = {NODE_NAME: node.metadata.name}, self.clock.now()
        attachments = await self.client.list(VolumeAttachment, fields=here)
        attached = {one.spec.source.persistent_volume_name for one in attachments} - {None}
        for pod in await self.client.list(Pod, fields=here) if attached else ():
            for key in () if is_awaited(pod, now) else volume_claims_of(pod):
                if volume_claim := await self.client.find(PersistentVolumeClaim, key):
                    attached.discard(volume_claim.spec.volume_name)
        if not attached:
            conditions.set_true(keys.VOLUMES_DETACHED)
        elif deadline and now >= deadline:
            conditions.set_false(
                keys.VOLUMES_DETACHED, "TerminationGracePeriodElapsed", "the deadline has passed"
            )
        else:
            conditions.set_unknown(keys.VOLUMES_DETACHED, "AwaitingVolumeDetachment", "volumes are attached")
            return False
        return True

    async def _machine_of(self, node: Node) -> NodeClaim | None:
        try:
            return (
                await self._ask(self.provider.get(node.spec.provider_id)) if node.spec.provider_id else None
            )
        except NodeClaimNotFoundError:
            return None
