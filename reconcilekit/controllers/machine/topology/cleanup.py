"""Deletes a topology's copies of templates when their last user goes."""

from collections.abc import Iterable
from typing import Any, ClassVar, Generic

from reconcilekit import (
    Client,
    Manager,
    Reader,
    Request,
    Result,
    Unstructured,
    field_changed,
)
from reconcilekit.controllers.machine.api import (
    Cluster,
    MachineDeployment,
    MachineHealthCheck,
    MachinePool,
    MachineSet,
    keys,
)
from reconcilekit.controllers.machine.base.groups import G, references_of
from reconcilekit.controllers.machine.base.lifecycle import is_paused
from reconcilekit.controllers.machine.base.reconciler import BaseReconciler
from reconcilekit.controllers.machine.base.watching import cluster_facts, index_by_cluster
from reconcilekit.controllers.machine.rules.relations import cluster_key
from reconcilekit.controllers.machine.topology.reading import kind_for, machine_template_of, owned_labels
from reconcilekit.controllers.machine.topology.state import CONTROL_PLANE, Blueprint, Role
from reconcilekit.runtime import Builder
from reconcilekit.toolkit import with_finalizer


async def _groups_in(reader: Reader, namespace: str) -> list[MachineDeployment | MachineSet]:
    return [
        *await reader.list(MachineDeployment, namespace=namespace),
        *await reader.list(MachineSet, namespace=namespace),
    ]


def _used_by(groups: Iterable[MachineDeployment | MachineSet | MachinePool]) -> set[tuple[str, str]]:
    return {(one.kind, one.name) for group in groups for one in references_of(group).values()}


async def delete_unused_copies(
    client: Client, reader: Reader, live: Reader, cluster: Cluster, blueprint: Blueprint
) -> list[Unstructured]:
    """Delete and return the copies that nothing refers to: a control plane's former one, or what a failure left."""
    namespace = cluster.metadata.namespace
    kinds = dict.fromkeys(
        kind_for(slot, one) for slot, one in blueprint.templates.items() if slot.is_copy or slot.entry
    )
    unused = [
        copy
        for kind in kinds
        for copy in await reader.list(kind, namespace=namespace, labels=owned_labels(cluster))
        if not copy.metadata.deletion_timestamp
        and [owner.uid for owner in copy.metadata.owner_references] == [cluster.metadata.uid]
    ]
    for source in (client, live):
        if unused:
            used = _used_by(await _groups_in(source, namespace))
            if any(slot.role == Role.POOL_INFRASTRUCTURE for slot in blueprint.templates):
                used |= _used_by(await source.list(MachinePool, namespace=namespace))
            if reference := cluster.spec.control_plane_ref:
                kind = kind_for(CONTROL_PLANE, blueprint.templates[CONTROL_PLANE])
                if machines := machine_template_of(
                    await source.find(kind, reference.name, namespace=namespace)
                ):
                    used.add((machines.kind, machines.name))
            unused = [copy for copy in unused if (copy.gvk.kind, copy.metadata.name) not in used]
    return [copy for copy in unused if await client.delete(copy, missing_ok=True)]


class _Cleaner(BaseReconciler, Generic[G]):
    _kind: type[G]
    _finalizer: ClassVar[str]

    def _builder(self, manager: Manager) -> Builder[Any]:
        of_cluster = index_by_cluster(manager, self._kind)
        return manager.controller(self._kind, name=self.name).watches(
            Cluster, lambda cluster: of_cluster(cluster.key), predicates=[field_changed(cluster_facts)]
        )

    async def reconcile(self, request: Request, /) -> Result:
        """Add the finalizer to the object of `request.key` if a topology owns it, or clean up after it."""
        group: G | None = await self.client.find(self._kind, request.key)
        if (
            group is None
            or not self._is_mine(group)
            or is_paused(group, await self.client.find(Cluster, cluster_key(group)))
        ):
            return Result()
        if group.metadata.deletion_timestamp or keys.OWNED in group.metadata.labels:
            return await with_finalizer(self.client, group, self._finalizer, finalize=self._clean_up)
        return Result()

    async def _clean_up(self, group: G) -> None:
        namespace = group.metadata.namespace
        used = _used_by(
            one for one in await _groups_in(self.api_reader, namespace) if not one.metadata.deletion_timestamp
        )
        for reference in references_of(group).values():
            if (reference.kind, reference.name) not in used:
                template = await self._providers.find(reference, namespace)
                if template and keys.OWNED in template.obj.metadata.labels:
                    await self.client.delete(template.obj, missing_ok=True)


class MachineSetReconciler(_Cleaner[MachineSet]):
    """Deletes the templates of a topology's MachineSet with it, unless they are still in use."""

    _kind, name, _finalizer = MachineSet, "topology-machineset-controller", keys.TOPOLOGY_SET_FINALIZER


class MachineDeploymentReconciler(_Cleaner[MachineDeployment]):
    """Deletes the health check of a topology's MachineDeployment with it, and its templates unless still in use."""

    _kind, name = MachineDeployment, "topology-machinedeployment-controller"
    _finalizer = keys.TOPOLOGY_DEPLOYMENT_FINALIZER

    async def _clean_up(self, group: MachineDeployment) -> None:
        await super()._clean_up(group)
        check = await self.api_reader.find(MachineHealthCheck, group.key)
        if check and keys.OWNED in check.metadata.labels:
            await self.client.delete(check, missing_ok=True)
