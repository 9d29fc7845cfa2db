"""Stands in for kube-scheduler: binds each Pod to the first Node that it fits."""

from contextlib import suppress

from reconcilekit import Client, ConflictError, Manager, NotFoundError, ObjectMeta, Request, Resource, Result
from reconcilekit.api.core.v1 import (
    Binding,
    Namespace,
    Node,
    ObjectReference,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    PodCondition,
)
from reconcilekit.api.storage.v1 import StorageClass
from reconcilekit.controllers.disruption import LabelScheme
from reconcilekit.controllers.nodes.fleet import members_of
from reconcilekit.controllers.nodes.parts.base import EVERYTHING, see_all_namespaces
from reconcilekit.controllers.nodes.scheduling.scheduler import Scheduler
from reconcilekit.toolkit.drain import is_finished

_WATCHED: tuple[type[Resource], ...] = (
    Pod,
    Node,
    PersistentVolumeClaim,
    PersistentVolume,
    StorageClass,
    Namespace,
)


def _is_waiting(pod: Pod) -> bool:
    return not (
        pod.spec.node_name or pod.metadata.deletion_timestamp or pod.spec.scheduling_gates or is_finished(pod)
    )


class Binder:
    def __init__(self, client: Client, labels: LabelScheme) -> None:
        self._client, self._labels = client, labels
        self._bound: dict[str, str] = {}
        """By UID, the bindings that the cache has yet to show."""

    def setup_with_manager(self, manager: Manager) -> None:
        see_all_namespaces(manager, Pod, PersistentVolumeClaim)
        manager.permit(Pod, "create", subresource="binding", namespace="")
        builder = manager.controller(name="sim.scheduler")
        for kind in _WATCHED:
            builder.watches(kind, lambda _: EVERYTHING)
        builder.complete(self, workers=1)

    async def reconcile(self, request: Request, /) -> Result | None:
        client, pods = self._client, await self._client.list(Pod)
        unbound = {pod.metadata.uid: pod for pod in pods if _is_waiting(pod)}
        self._bound = {uid: name for uid, name in self._bound.items() if uid in unbound}
        for uid, name in self._bound.items():
            unbound.pop(uid).spec.node_name = name
        if not unbound:
            return None
        members = members_of((), await client.list(Node), pods, ())
        scheduler = Scheduler(
            labels=self._labels,
            volume_claims=await client.list(PersistentVolumeClaim),
            volumes=await client.list(PersistentVolume),
            storage_classes=await client.list(StorageClass),
            namespaces=await client.list(Namespace),
        )
        plan = scheduler.solve(unbound.values(), [one.existing for one in members if one.is_ready], ())
        node_of = {pod.key: name for name, placed in plan.on_existing.items() for pod in placed}
        is_stale = False
        for pod in unbound.values():
            try:
                with suppress(NotFoundError):
                    await (self._bind(pod, node_of[pod.key]) if pod.key in node_of else self._give_up(pod))
            except ConflictError:
                is_stale = True
        return Result(requeue=is_stale)

    async def _bind(self, pod: Pod, node_name: str) -> None:
        metadata = ObjectMeta(name=pod.metadata.name, namespace=pod.metadata.namespace, uid=pod.metadata.uid)
        binding = Binding(metadata=metadata, target=ObjectReference(kind="Node", name=node_name))
        await self._client.subresource(pod, "binding").create(binding)
        self._bound[pod.metadata.uid] = node_name

    async def _give_up(self, pod: Pod) -> None:
        if not any(one.reason == "Unschedulable" for one in pod.status.conditions):
            others = [one for one in pod.status.conditions if one.type != "PodScheduled"]
            pod.status.conditions = [
                *others,
                PodCondition(type="PodScheduled", status="False", reason="Unschedulable"),
            ]
            await self._client.patch_status(pod)
