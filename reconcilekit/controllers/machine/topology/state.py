"""What a topology is worked out from. Each object of a cluster has a slot, by which plan and reality are matched."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple, TypeAlias

import attrs

from reconcilekit import Error, Resource, Unstructured
from reconcilekit.controllers.machine.api import (
    ClusterClass,
    Machine,
    MachineDeployment,
    MachinePool,
    PoolClass,
    PoolTopology,
    TemplateReference,
    Topology,
    WorkerClass,
    WorkerTopology,
    keys,
)
from reconcilekit.controllers.machine.rules.contract import Provided


class TopologyError(Error):
    """The Cluster or its class must be corrected. The message is the same each time, and shows no variable's value."""


class UnwatchedError(TopologyError):
    """What would put it right, such as a template's arrival, brings no event."""


class Role(StrEnum):
    INFRASTRUCTURE = "infrastructure cluster"
    CONTROL_PLANE = "control plane"
    DEPLOYMENT = "MachineDeployment"
    MACHINE_TEMPLATE = "infrastructure machine template"
    BOOTSTRAP_TEMPLATE = "bootstrap template"
    HEALTH_CHECK = "MachineHealthCheck"
    POOL = "MachinePool"
    POOL_INFRASTRUCTURE = "infrastructure machine pool"
    POOL_BOOTSTRAP = "bootstrap configuration"


_PROVIDED = {
    Role.DEPLOYMENT: (Role.MACHINE_TEMPLATE, Role.BOOTSTRAP_TEMPLATE),
    Role.POOL: (Role.POOL_INFRASTRUCTURE, Role.POOL_BOOTSTRAP),
}
ENTRY_LABELS = {Role.DEPLOYMENT: keys.ENTRY_NAME, Role.POOL: keys.POOL_ENTRY_NAME}
Workers: TypeAlias = MachineDeployment | MachinePool


class Slot(NamedTuple):
    role: Role
    entry: str = ""
    """The workers' name in the topology; empty for the control plane and the infrastructure."""

    @property
    def is_copy(self) -> bool:
        return self.role in (Role.MACHINE_TEMPLATE, Role.BOOTSTRAP_TEMPLATE)

    @property
    def part(self) -> "Slot":
        """The MachineDeployment or the MachinePool that it belongs to, or else the control plane."""
        if not self.entry:
            return CONTROL_PLANE
        return Slot(
            Role.POOL if self.role in (Role.POOL, *_PROVIDED[Role.POOL]) else Role.DEPLOYMENT, self.entry
        )

    @property
    def infrastructure(self) -> "Slot":
        """What the servers of its part are made from."""
        return Slot(_PROVIDED.get(self.part.role, (Role.MACHINE_TEMPLATE,))[0], self.entry)

    @property
    def bootstrap(self) -> "Slot":
        return Slot(_PROVIDED[self.part.role][1], self.entry)

    def __str__(self) -> str:
        return f"the {self.role}" + (f" of the workers {self.entry}" if self.entry else "")


INFRASTRUCTURE, CONTROL_PLANE = Slot(Role.INFRASTRUCTURE), Slot(Role.CONTROL_PLANE)


@attrs.frozen(kw_only=True)
class Blueprint:
    """A class, and its template for each slot of one cluster."""

    cluster_class: ClusterClass
    templates: Mapping[Slot, Unstructured]
    contract: str
    """The control plane's."""


@attrs.define(kw_only=True)
class Current:
    """What a cluster has now. A slot can have a name without an object."""

    objects: dict[Slot, Resource] = attrs.field(factory=dict)
    names: dict[Slot, str] = attrs.field(factory=dict)
    control_plane: Provided | None = None
    workers: dict[Slot, Workers] = attrs.field(factory=dict)
    machines: Sequence[Machine] = ()


def entries_of(topology: Topology) -> dict[Slot, WorkerTopology | PoolTopology]:
    return {
        **{Slot(Role.DEPLOYMENT, one.name): one for one in topology.workers.machine_deployments},
        **{Slot(Role.POOL, one.name): one for one in topology.workers.machine_pools},
    }


def _classes_of(cluster_class: ClusterClass) -> dict[Slot, WorkerClass | PoolClass]:
    return {
        **{Slot(Role.DEPLOYMENT, one.class_): one for one in cluster_class.spec.workers.machine_deployments},
        **{Slot(Role.POOL, one.class_): one for one in cluster_class.spec.workers.machine_pools},
    }


def worker_class(cluster_class: ClusterClass, topology: Topology, part: Slot) -> WorkerClass | PoolClass:
    name = entries_of(topology)[part].class_
    if found := _classes_of(cluster_class).get(Slot(part.role, name)):
        return found
    raise TopologyError(
        f"ClusterClass {cluster_class.metadata.name} has no worker class {name} for a {part.role}"
    )


def template_references(
    cluster_class: ClusterClass, topology: Topology | None = None
) -> dict[Slot, TemplateReference]:
    """The templates that a topology uses. Without one, all that the class names."""
    spec = cluster_class.spec
    references = {
        INFRASTRUCTURE: spec.infrastructure.template_ref,
        CONTROL_PLANE: spec.control_plane.template_ref,
    }
    if machines := spec.control_plane.machine_infrastructure:
        references[Slot(Role.MACHINE_TEMPLATE)] = machines.template_ref
    if topology:
        workers = {part: worker_class(cluster_class, topology, part) for part in entries_of(topology)}
    else:
        workers = _classes_of(cluster_class)
    for part, one in workers.items():
        references[part.infrastructure] = one.infrastructure.template_ref
        references[part.bootstrap] = one.bootstrap.template_ref
    return references
