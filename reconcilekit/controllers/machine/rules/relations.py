"""Which object belongs to which."""

import re
from typing import TypeAlias

from reconcilekit import ObjectKey, Resource, controller_of
from reconcilekit.controllers.machine.api import (
    Cluster,
    Machine,
    MachineDeployment,
    MachineHealthCheck,
    MachinePool,
    MachineSet,
    keys,
)

Member: TypeAlias = Machine | MachineSet | MachineDeployment | MachineHealthCheck | MachinePool


_SELECTED_CLUSTER = re.compile(rf"(?:^|,){re.escape(keys.CLUSTER_NAME)}=([^,]+)")


def cluster_name_of(obj: Member) -> str:
    """The Cluster that the object was reconciled in. No webhook need have kept `spec.clusterName` from changing."""
    name, observed = obj.spec.cluster_name, obj.status.observed_generation
    if observed in (None, obj.metadata.generation):
        return name
    # The status is the one record that `kubectl replace` spares.
    if isinstance(obj, MachineSet | MachineDeployment) and (
        selected := _SELECTED_CLUSTER.search(obj.status.selector)
    ):
        return selected[1]
    if holders := _owning_clusters(obj):
        return name if name in holders else holders[0]
    return obj.metadata.labels.get(keys.CLUSTER_NAME, name)


def is_moved(obj: Cluster | Member) -> bool:
    return not isinstance(obj, Cluster) and cluster_name_of(obj) != obj.spec.cluster_name


def cluster_key(obj: Member) -> ObjectKey:
    return ObjectKey(namespace=obj.metadata.namespace, name=cluster_name_of(obj))


def controller_key(obj: Resource, kind: type[Resource]) -> ObjectKey | None:
    owner = controller_of(obj)
    if owner and owner.kind == kind.__name__ and owner.api_version.startswith("cluster.x-k8s.io/"):
        return ObjectKey(namespace=obj.metadata.namespace, name=owner.name)
    return None


def _owning_clusters(obj: Resource) -> list[str]:
    return [
        owner.name
        for owner in obj.metadata.owner_references
        if owner.kind == "Cluster" and owner.api_version.startswith("cluster.x-k8s.io/")
    ]


def foreign_claim(obj: Resource, cluster: Cluster) -> str:
    """Says which other Cluster owns an object that this one does not; empty if none does."""
    holders = _owning_clusters(obj)
    if not holders or cluster.metadata.name in holders:
        return ""
    return f"{obj.gvk.kind} {obj.metadata.name} belongs to Cluster {holders[0]}; refer to another"


def class_key(cluster: Cluster) -> ObjectKey | None:
    if cluster.spec.topology is None:
        return None
    reference = cluster.spec.topology.class_ref
    return ObjectKey(namespace=reference.namespace or cluster.metadata.namespace, name=reference.name)
