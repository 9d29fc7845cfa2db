"""The built-in kinds that the in-memory server serves, and the few rules of their own that it keeps."""

import base64
import functools
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from reconcilekit.client.errors import BadRequestError, StatusCause
from reconcilekit.codegen.validity import schema_problems
from reconcilekit.model import Json
from reconcilekit.testing.memory.kinds import (
    BOOLEAN,
    INTEGER,
    STRING,
    STRING_MAP,
    ServedKind,
    kinds_of_crd,
    record,
    value_at,
)
from reconcilekit.testing.memory.refusals import bad_value, forbidden, missing

CRDS = "customresourcedefinitions.apiextensions.k8s.io"
LEASES = "leases.coordination.k8s.io"

_LEASE_SPEC = record(
    holderIdentity=STRING,
    leaseDurationSeconds=INTEGER,
    acquireTime=STRING,
    renewTime=STRING,
    leaseTransitions=INTEGER,
    strategy=STRING,
    preferredHolder=STRING,
)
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
    return ServedKind(group=group, version=version, kind=kind, plural=plural, **traits)


BUILT_IN_KINDS = (
    _kind("v1", "ConfigMap", body_schema=record(data=STRING_MAP, binaryData=STRING_MAP, immutable=BOOLEAN)),
    _kind("v1", "Endpoints", update_creates=True),
    _kind("v1", "Event", update_creates=True, selectable=_EVENT_FIELDS),
    _kind("v1", "LimitRange", update_creates=True),
    _kind("v1", "Namespace", **_CLUSTER, **_STATUS, selectable=("status.phase",)),
    _kind("v1", "Node", **_CLUSTER, **_STATUS, selectable=("spec.unschedulable",)),
    _kind("v1", "PersistentVolume", **_CLUSTER, **_STATUS),
    _kind("v1", "PersistentVolumeClaim", **_STATUS),
    _kind("v1", "Pod", **_WORKLOAD, selectable=(*_POD_FIELDS.split(), "status.podIP")),
    _kind("v1", "ResourceQuota", **_STATUS),
    _kind(
        "v1",
        "Secret",
        body_schema=record(data=STRING_MAP, stringData=STRING_MAP, type=STRING, immutable=BOOLEAN),
        selectable=("type",),
    ),
    _kind("v1", "Service", **_STATUS, update_creates=True),
    _kind("v1", "ServiceAccount"),
    _kind("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", **_CLUSTER),
    _kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", **_CLUSTER),
    _kind(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        **_CLUSTER,
        **_WORKLOAD,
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
    _kind(
        "coordination.k8s.io/v1",
        "Lease",
        body_schema=record(spec=_LEASE_SPEC),
        update_needs_version=True,
        update_creates=True,
    ),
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

_MICROSECOND_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}(Z|[+-]\d\d:\d\d)")
_DATA_KEY = re.compile(r"(?!\.$|\.\.)[-._a-zA-Z0-9]{1,253}")
_MAX_DATA_BYTES = 1 << 20


def normalise(kind: ServedKind, obj: Json) -> None:
    """Change a freshly decoded object as the trip through the server's Go types would."""
    if kind.resource == "secrets":
        for key, text in obj.pop("stringData", {}).items():
            obj.setdefault("data", {})[key] = base64.b64encode(text.encode()).decode()
        obj["type"] = obj.get("type") or "Opaque"
    if kind.resource in ("configmaps", "secrets"):
        for name in ("data", "binaryData"):
            if obj.get(name) == {}:
                del obj[name]
    elif kind.resource == LEASES:
        spec = obj.setdefault("spec", {})
        for name in ("acquireTime", "renewTime"):
            if name in spec and not _MICROSECOND_TIME.fullmatch(spec[name]):
                raise BadRequestError(f"spec.{name} of a Lease must be a time with six decimals")


def prepare(kind: ServedKind, obj: Json, old: Json | None) -> None:
    """Set what the server itself puts into an object of this kind that is created or updated."""
    if kind.resource == "namespaces":
        metadata = obj["metadata"]
        metadata["labels"] = {
            **metadata.get("labels", {}),
            "kubernetes.io/metadata.name": metadata.get("name"),
        }
        if old is None:
            finalizers = dict.fromkeys([*obj.get("spec", {}).get("finalizers", ()), "kubernetes"])
            obj.update(spec={"finalizers": list(finalizers)}, status={"phase": "Active"})
        else:
            obj["spec"] = old["spec"]
    elif kind.resource == "pods" and old is None:
        obj["status"] = {"phase": "Pending"}
    elif kind.resource == CRDS:
        obj["status"] = crd_status(obj)


def crd_status(crd: Json) -> Json:
    spec = crd.get("spec", {})
    return {
        "acceptedNames": spec.get("names", {}),
        "storedVersions": [v.get("name") for v in spec.get("versions", ()) if v.get("storage")],
        "conditions": [{"type": name, "status": "True"} for name in ("NamesAccepted", "Established")],
    }


def problems(kind: ServedKind, obj: Json, old: Json | None) -> Iterator[StatusCause]:
    if kind.resource in ("configmaps", "secrets"):
        yield from _data_problems(obj, old)
    elif kind.resource == LEASES:
        if obj["spec"].get("leaseDurationSeconds", 1) <= 0:
            yield bad_value("spec.leaseDurationSeconds", "must be greater than 0")
        if obj["spec"].get("leaseTransitions", 0) < 0:
            yield bad_value("spec.leaseTransitions", "must not be negative")
    elif kind.resource == CRDS:
        yield from crd_problems(obj)


def crd_problems(crd: Json) -> Iterator[StatusCause]:
    """What keeps a CRD from being served at all, and the usual mistakes in its schemas."""
    try:
        names = {kind.resource for kind in kinds_of_crd(crd)}
    except KeyError as error:
        yield missing(error.args[0])
    else:
        if names - {value_at(crd, "metadata.name")}:
            yield bad_value("metadata.name", 'must be spec.names.plural + "." + spec.group')
        for index, version in enumerate(crd["spec"]["versions"]):
            for problem in _schema_problems(msgspec.json.encode(version["schema"]["openAPIV3Schema"])):
                yield bad_value(f"spec.versions[{index}].schema.openAPIV3Schema", problem)


@functools.lru_cache(maxsize=64)
def _schema_problems(encoded: bytes) -> list[str]:
    """Remembered, as every test installs the same CRDs."""
    return list(schema_problems(msgspec.json.decode(encoded)))


def _data_problems(obj: Json, old: Json | None) -> Iterator[StatusCause]:
    if old is not None and old.get("immutable"):
        for name in ("immutable", "data", "binaryData"):
            if obj.get(name) != old.get(name):
                yield forbidden(name, "field is immutable when `immutable` is set")
    size = 0
    for name in ("data", "binaryData"):
        is_base64 = name == "binaryData" or obj["kind"] == "Secret"
        for key, value in obj.get(name, {}).items():
            size += len(value.rstrip("=")) * 3 // 4 if is_base64 else len(value.encode())
            if not _DATA_KEY.fullmatch(key):
                yield bad_value(f"{name}[{key}]", "a key holds only letters, digits, '-', '_' and '.'")
            if name == "data" and key in obj.get("binaryData", ()):
                yield bad_value(f"data[{key}]", "the same key is in binaryData")
    if size > _MAX_DATA_BYTES:
        yield StatusCause(reason="FieldValueTooLong", field="[]", message="Too long: the data exceeds 1 MiB")
