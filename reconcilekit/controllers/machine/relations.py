"""Which object belongs to which."""

from typing import TypeAlias, TypeVar

from reconcilekit import ObjectKey, Reader, Resource, controller_of
from reconcilekit.controllers.machine.api import (
    Cluster,
    Machine,
    MachineDeployment,
    MachineHealthCheck,
    MachineSet,
)

Member: TypeAlias = Machine | MachineSet | MachineDeployment | MachineHealthCheck

R = TypeVar("R", bound=Resource)


def cluster_key(obj: Member) -> ObjectKey:
    return ObjectKey(namespace=obj.metadata.namespace, name=obj.spec.cluster_name)


def controller_key(obj: Resource, kind: type[Resource]) -> ObjectKey | None:
    owner = controller_of(obj)
    if owner and owner.kind == kind.__name__ and owner.api_version.startswith("cluster.x-k8s.io/"):
        return ObjectKey(namespace=obj.metadata.namespace, name=owner.name)
    return None


def foreign_claim(obj: Resource, cluster: Cluster) -> str:
    """Says which other Cluster owns an object that this one does not; empty if none does."""
    holders = [
        owner.name
        for owner in obj.metadata.owner_references
        if owner.kind == "Cluster" and owner.api_version.startswith("cluster.x-k8s.io/")
    ]
    if not holders or cluster.metadata.name in holders:
        return ""
    return f"{obj.gvk.kind} {obj.metadata.name} belongs to Cluster {holders[0]}; refer to another"


async def find_controller(reader: Reader, obj: Resource, kind: type[R]) -> R | None:
    key = controller_key(obj, kind)
    return await reader.find(kind, key) if key else None


def class_key(cluster: Cluster) -> ObjectKey | None:
    if cluster.spec.topology is None:
        return None
    reference = cluster.spec.topology.class_ref
    return ObjectKey(namespace=reference.namespace or cluster.metadata.namespace, name=reference.name)
