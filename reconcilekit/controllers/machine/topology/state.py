"""What a topology is worked out from. Each object of a cluster has a slot, by which plan and reality are matched."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

import attrs

from reconcilekit import Error, Resource, Unstructured
from reconcilekit.controllers.machine.api import (
    ClusterClass,
    Machine,
    MachineDeployment,
    TemplateReference,
    Topology,
    WorkerClass,
    WorkerTopology,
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


class Slot(NamedTuple):
    role: Role
    entry: str = ""
    """The workers' name in the topology; empty for the control plane and the infrastructure."""

    @property
    def is_copy(self) -> bool:
        return self.role in (Role.MACHINE_TEMPLATE, Role.BOOTSTRAP_TEMPLATE)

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
    deployments: dict[str, MachineDeployment] = attrs.field(factory=dict)
    machines: Sequence[Machine] = ()


def worker_class(cluster_class: ClusterClass, entry: WorkerTopology) -> WorkerClass:
    for candidate in cluster_class.spec.workers.machine_deployments:
        if candidate.class_ == entry.class_:
            return candidate
    raise TopologyError(f"ClusterClass {cluster_class.metadata.name} has no worker class {entry.class_}")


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
        workers = {
            entry.name: worker_class(cluster_class, entry) for entry in topology.workers.machine_deployments
        }
    else:
        workers = {one.class_: one for one in spec.workers.machine_deployments}
    for name, one in workers.items():
        references[Slot(Role.MACHINE_TEMPLATE, name)] = one.infrastructure.template_ref
        references[Slot(Role.BOOTSTRAP_TEMPLATE, name)] = one.bootstrap.template_ref
    return references
