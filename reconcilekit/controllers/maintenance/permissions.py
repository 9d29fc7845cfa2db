"""What the built-in plugins ask of the API server. The file can name any of them at any time, so all count."""

from reconcilekit import Manager
from reconcilekit.api.apps.v1 import DaemonSet, Deployment, ReplicaSet, StatefulSet
from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.api.core.v1 import Node, Pod


def declare_permissions(manager: Manager) -> None:
    """All but the Secret of `kubernikusCount`: whoever uses that permits it, in its own namespace."""
    manager.permit(Node, "patch")
    manager.permit(Pod, "get", "list", "watch", "delete", namespace="")
    manager.permit(Pod, "create", subresource="eviction", namespace="")
    manager.permit(Lease, "get", "create", "update", namespace="")
    manager.permit("hypervisors.kvm.cloud.sap", "get", "patch")
    for workload in (DaemonSet, Deployment, ReplicaSet, StatefulSet):
        manager.permit(workload, "list", "watch")
