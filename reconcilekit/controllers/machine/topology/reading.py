"""Reads a class's templates and a cluster's objects, and refuses what a topology must not take over."""

from typing import Any

import attrs

from reconcilekit import (
    GroupVersionKind,
    KindNotServedError,
    ObjectKey,
    Reader,
    Resource,
    Unstructured,
    controller_of,
    is_controlled_by,
)
from reconcilekit.controllers.machine.api import (
    Cluster,
    ClusterClass,
    ContractReference,
    Machine,
    MachineDeployment,
    MachineHealthCheck,
    MachinePool,
    TemplateReference,
    keys,
)
from reconcilekit.controllers.machine.base.watching import pools_of
from reconcilekit.controllers.machine.providers.reader import ProviderObjects
from reconcilekit.controllers.machine.providers.references import get_object_reference
from reconcilekit.controllers.machine.rules.contract import Provided
from reconcilekit.controllers.machine.rules.relations import foreign_claim
from reconcilekit.controllers.machine.topology.state import (
    CONTROL_PLANE,
    ENTRY_LABELS,
    INFRASTRUCTURE,
    Blueprint,
    Current,
    Role,
    Slot,
    TopologyError,
    UnwatchedError,
    Workers,
    template_references,
)


def _to_cluster(obj: Resource) -> ObjectKey | None:
    """Only for an object in use. One that a failed reconcile made and removed must not cut its back-off short."""
    labels = obj.metadata.labels
    if controller_of(obj) and keys.CLUSTER_NAME in labels:
        return ObjectKey(namespace=obj.metadata.namespace, name=labels[keys.CLUSTER_NAME])
    return None


async def find_template(
    providers: ProviderObjects, reference: TemplateReference, namespace: str, handler: Any = None
) -> Unstructured | None:
    gvk = GroupVersionKind.parse(reference.api_version, reference.kind)
    try:
        return await providers.find_as(
            gvk, ObjectKey(namespace=namespace, name=reference.name), handler=handler
        )
    except KindNotServedError:
        return None


async def read_blueprint(
    providers: ProviderObjects, cluster_class: ClusterClass, cluster: Cluster, handler: Any
) -> Blueprint:
    templates = {}
    for slot, reference in template_references(cluster_class, cluster.spec.topology).items():
        template = await find_template(providers, reference, cluster_class.metadata.namespace, handler)
        if template is None:
            raise UnwatchedError(
                f"{reference.kind} {reference.name} of ClusterClass {cluster_class.metadata.name} does not exist"
            )
        templates[slot] = template
    contract = await providers.contract_at(kind_for(CONTROL_PLANE, templates[CONTROL_PLANE]))
    return Blueprint(cluster_class=cluster_class, templates=templates, contract=contract)


def kind_for(slot: Slot, template: Unstructured) -> GroupVersionKind:
    """Objects are read in their template's version, so that they compare with what is made from it."""
    return (
        template.gvk
        if slot.is_copy
        else attrs.evolve(template.gvk, kind=template.gvk.kind.removesuffix("Template"))
    )


def owned_labels(cluster: Cluster) -> dict[str, str]:
    return {keys.CLUSTER_NAME: cluster.metadata.name, keys.OWNED: ""}


def machine_template_of(control_plane: Unstructured | None) -> ContractReference | None:
    """The control plane's reference, under either contract."""
    machines = control_plane.get("spec", "machineTemplate", default={}) if control_plane else {}
    found = machines.get("spec", {}).get("infrastructureRef") or machines.get("infrastructureRef")
    if not found or not found.get("name"):
        return None
    group = found.get("apiGroup") or found.get("apiVersion", "").rpartition("/")[0]
    return ContractReference(api_group=group, kind=found.get("kind", ""), name=found["name"])


@attrs.frozen(kw_only=True)
class Survey:
    """One reading of one cluster, through the cache or past it."""

    cluster: Cluster
    blueprint: Blueprint
    reader: Reader
    providers: ProviderObjects
    current: Current = attrs.field(factory=Current)

    async def read(self) -> Current:
        cluster, current, done = self.cluster, self.current, self.cluster.status.initialization
        await self._referenced(
            INFRASTRUCTURE, cluster.spec.infrastructure_ref, latched=done.infrastructure_provisioned
        )
        plane = await self._referenced(
            CONTROL_PLANE, cluster.spec.control_plane_ref, latched=done.control_plane_initialized
        )
        current.control_plane = Provided(plane, self.blueprint.contract) if plane else None
        await self._referenced(Slot(Role.MACHINE_TEMPLATE), machine_template_of(plane))
        await self._health_check("", current.names.get(CONTROL_PLANE))
        namespace, labels = cluster.metadata.namespace, owned_labels(cluster)
        of_cluster = {keys.CLUSTER_NAME: cluster.metadata.name}
        deployments = await self.reader.list(MachineDeployment, namespace=namespace, labels=of_cluster)
        found: list[Workers] = [*deployments, *await pools_of(self.reader, cluster.key)]
        for workers in found:
            other = current.workers.get(part := self._part_of(workers))
            if other and not other.metadata.deletion_timestamp and not workers.metadata.deletion_timestamp:
                raise TopologyError(f"the workers {part.entry} have two {part.role}s; delete one")
            if part.entry and (other is None or other.metadata.deletion_timestamp):
                current.workers[part] = workers
        for part, workers in current.workers.items():
            if not workers.metadata.deletion_timestamp:
                self._note(part, workers)
                spec = workers.spec.template.spec
                await self._referenced(part.infrastructure, spec.infrastructure_ref)
                await self._referenced(part.bootstrap, spec.bootstrap.config_ref)
                if part.role == Role.DEPLOYMENT:
                    await self._health_check(part.entry, workers.metadata.name)
        current.machines = await self.reader.list(Machine, namespace=namespace, labels=labels)
        return current

    def _part_of(self, workers: Workers) -> Slot:
        """Without an entry if it is not the topology's. One that has lost a label must not get a twin."""
        if isinstance(workers, MachinePool):
            role, given = Role.POOL, workers.spec.template.metadata.labels
        else:
            role, given = Role.DEPLOYMENT, workers.spec.selector.match_labels
        made_for = Slot(role, given.get(ENTRY_LABELS[role], "") if keys.OWNED in given else "")
        if keys.OWNED in workers.metadata.labels:
            return Slot(role, workers.metadata.labels.get(ENTRY_LABELS[role], made_for.entry))
        return made_for if made_for.infrastructure in self.blueprint.templates else Slot(role)

    async def _forgotten(self, gvk: GroupVersionKind) -> ContractReference | None:
        """Replacing a Cluster with its manifest drops its references, and must not lead to second objects."""
        cluster = self.cluster
        found = await self.reader.list(
            gvk, namespace=cluster.metadata.namespace, labels=owned_labels(cluster)
        )
        return next(
            (get_object_reference(one) for one in found if is_controlled_by(one, owner=cluster)), None
        )

    async def _referenced(
        self, slot: Slot, reference: ContractReference | None, *, latched: bool | None = False
    ) -> Unstructured | None:
        if slot not in self.blueprint.templates:
            return None
        gvk = kind_for(slot, self.blueprint.templates[slot])
        await self.providers.follow(gvk, None if slot.is_copy else _to_cluster)
        if reference is None and slot in (INFRASTRUCTURE, CONTROL_PLANE):
            reference = await self._forgotten(gvk)
        if reference is None:
            return None
        if (gvk.group, gvk.kind) != (reference.api_group, reference.kind):
            if slot.role == Role.BOOTSTRAP_TEMPLATE:
                return None
            raise TopologyError(
                f"{slot} cannot change from {reference.kind}.{reference.api_group} to {gvk.group_kind}"
            )
        self.current.names[slot] = reference.name
        obj = await self.reader.find(gvk, reference.name, namespace=self.cluster.metadata.namespace)
        if obj is None and latched:
            raise TopologyError(f"{reference.kind} {reference.name} was deleted while in use")
        if obj:
            self._note(slot, obj)
        return obj

    async def _health_check(self, entry: str, name: str | None) -> None:
        cluster = self.cluster.metadata
        check = (
            await self.reader.find(MachineHealthCheck, name, namespace=cluster.namespace) if name else None
        )
        if check and check.spec.cluster_name == cluster.name:
            self.current.objects[Slot(Role.HEALTH_CHECK, entry)] = check

    def _note(self, slot: Slot, obj: Resource) -> None:
        require_owned(obj)
        if claim := foreign_claim(obj, self.cluster):
            raise TopologyError(claim)
        self.current.objects[slot], self.current.names[slot] = obj, obj.metadata.name


def require_owned(obj: Resource) -> None:
    if keys.OWNED not in obj.metadata.labels:
        raise UnwatchedError(
            f"{obj.gvk.kind} {obj.metadata.name} lacks the label {keys.OWNED}, so it is not the topology's"
        )
