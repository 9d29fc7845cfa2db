"""What the reconcilers ask of the management cluster. They run as one operator, so they declare one set."""

from collections.abc import Sequence

from reconcilekit import Manager
from reconcilekit.api.core.v1 import Secret
from reconcilekit.controllers.machine.api import (
    Cluster,
    ClusterClass,
    Machine,
    MachineDeployment,
    MachineDrainRule,
    MachineHealthCheck,
    MachinePool,
    MachineSet,
)

PROVIDER_GROUPS = tuple(
    f"{role}.cluster.x-k8s.io" for role in ("bootstrap", "controlplane", "infrastructure")
)


def declare_permissions(manager: Manager, provider_groups: Sequence[str]) -> None:
    if isinstance(provider_groups, str):
        raise TypeError(f"provider_groups must be a list, such as [{provider_groups!r}]")
    members = (Machine, MachineSet, MachineDeployment, MachinePool, MachineHealthCheck)
    for kind in (Cluster, ClusterClass, MachineDrainRule, *members):
        manager.permit(kind, "get", "list", "watch")
    for member in members:
        manager.permit(member, "create", "patch", "delete")
    for owner in (Cluster, Machine, MachineSet, MachineDeployment, MachinePool):
        manager.permit(owner, "update", subresource="finalizers")
    manager.permit(Cluster, "patch")
    manager.permit(ClusterClass, "patch")
    manager.permit(Machine, "patch", subresource="status")
    manager.permit(MachinePool, "patch", subresource="status")
    manager.permit(Secret, "get", "create", "patch")
    for group in provider_groups:
        manager.permit(f"*.{group}", "get", "list", "watch", "create", "patch", "delete")
