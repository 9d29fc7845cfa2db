"""The built-in kinds that the in-memory server serves."""

import re
from typing import Any

from reconcilekit.testing.memory.builtin.schemas import schema_of_kind
from reconcilekit.testing.memory.kinds import UNKNOWN, ServedKind

CRDS = "customresourcedefinitions.apiextensions.k8s.io"
LEASES = "leases.coordination.k8s.io"

_POD_FIELDS = "spec.nodeName spec.restartPolicy spec.schedulerName spec.serviceAccountName status.phase"
_EVENT_FIELDS = ("reason", "type", "reportingComponent") + tuple(  # noqa: RUF005
    f"involvedObject.{name}"
    for name in ("kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath")
)
_CLUSTER: dict[str, Any] = {"namespaced": False}
_STATUS: dict[str, Any] = {"has_status": True}
_WORKLOAD: dict[str, Any] = {"has_status": True, "has_generation": True}
_SCALED: dict[str, Any] = {
    **_WORKLOAD,
    "scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"},
}


def _kind(api_version: str, kind: str, **traits: Any) -> ServedKind:
    group, _, version = api_version.rpartition("/")
    plural = re.sub(r"y$", "ie", re.sub(r"ss$", "sse", kind.lower())).removesuffix("s") + "s"
    traits.setdefault("body_schema", schema_of_kind(group, version, kind))
    return ServedKind(group=group, version=version, kind=kind, plural=plural, **traits)


BUILT_IN_KINDS = (
    _kind("v1", "ConfigMap"),
    _kind("v1", "Endpoints", update_creates=True),
    _kind("v1", "Event", update_creates=True, selectable=_EVENT_FIELDS),
    _kind("v1", "LimitRange", update_creates=True),
    _kind("v1", "Namespace", **_CLUSTER, **_STATUS, selectable=("status.phase",)),
    _kind("v1", "Node", **_CLUSTER, **_STATUS, selectable=("spec.unschedulable",)),
    _kind("v1", "PersistentVolume", **_CLUSTER, **_STATUS),
    _kind("v1", "PersistentVolumeClaim", **_STATUS),
    _kind("v1", "Pod", **_WORKLOAD, selectable=(*_POD_FIELDS.split(), "status.podIP")),
    _kind("v1", "ResourceQuota", **_STATUS),
    _kind("v1", "Secret", selectable=("type",)),
    _kind("v1", "Service", **_STATUS, update_creates=True),
    _kind("v1", "ServiceAccount"),
    _kind("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", **_CLUSTER),
    _kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", **_CLUSTER),
    _kind(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        **_CLUSTER,
        **_WORKLOAD,
        body_schema=UNKNOWN,
        update_needs_version=True,
    ),
    _kind("apps/v1", "ControllerRevision"),
    _kind("apps/v1", "DaemonSet", **_WORKLOAD),
    _kind("apps/v1", "Deployment", **_SCALED),
    _kind("apps/v1", "ReplicaSet", **_SCALED),
    _kind("apps/v1", "StatefulSet", **_SCALED),
    _kind("autoscaling/v2", "HorizontalPodAutoscaler", **_STATUS),
    _kind("batch/v1", "CronJob", **_WORKLOAD),
    _kind("batch/v1", "Job", **_WORKLOAD),
    _kind("coordination.k8s.io/v1", "Lease", update_needs_version=True, update_creates=True),
    _kind("discovery.k8s.io/v1", "EndpointSlice"),
    _kind("events.k8s.io/v1", "Event", update_creates=True, selectable=("reason", "type")),
    _kind("networking.k8s.io/v1", "Ingress", **_WORKLOAD),
    _kind("networking.k8s.io/v1", "IngressClass", **_CLUSTER, has_generation=True),
    _kind("networking.k8s.io/v1", "NetworkPolicy", has_generation=True),
    _kind("policy/v1", "PodDisruptionBudget", **_WORKLOAD, update_needs_version=True),
    _kind("rbac.authorization.k8s.io/v1", "ClusterRole", **_CLUSTER, update_creates=True),
    _kind("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", **_CLUSTER, update_creates=True),
    _kind("rbac.authorization.k8s.io/v1", "Role", update_creates=True),
    _kind("rbac.authorization.k8s.io/v1", "RoleBinding", update_creates=True),
    _kind("scheduling.k8s.io/v1", "PriorityClass", **_CLUSTER),
    _kind("storage.k8s.io/v1", "CSINode", **_CLUSTER),
    _kind("storage.k8s.io/v1", "StorageClass", **_CLUSTER),
    _kind("storage.k8s.io/v1", "VolumeAttachment", **_CLUSTER, **_STATUS),
)
