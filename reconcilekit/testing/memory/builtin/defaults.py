"""The defaults that the server gives to built-in kinds, by the name of the Go type that has them."""

import base64
from collections.abc import Callable
from typing import Any

from reconcilekit.model import Json
from reconcilekit.testing.memory.kinds import value_at

RBAC = "rbac.authorization.k8s.io"
TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"


def _pull_policy(container: Json) -> str:
    name, _, digest = container.get("image", "").partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or (name and not tag and not digest) else "IfNotPresent"


def _if_type(types: str, value: Any) -> Callable[[Json], Any]:
    return lambda part: value if part["type"] in types.split() else None


def is_reached_from_outside(service: Json) -> bool:
    kind = service["type"]
    return kind in ("NodePort", "LoadBalancer") or (kind == "ClusterIP" and "externalIPs" in service)


_CONTAINER = {
    "imagePullPolicy": _pull_policy,
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
}
_FILES = {"defaultMode": 0o644}
_ROLLING = {"type": "RollingUpdate", "rollingUpdate": _if_type("RollingUpdate", {})}

# A function sees the part with the defaults that come before it, and gives None for no default.
_DEFAULTS: dict[str, Json] = {
    "PodSpec": {
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "securityContext": {},
        "serviceAccountName": lambda spec: spec.get("serviceAccount"),
        "terminationGracePeriodSeconds": 30,
    },
    "Container": _CONTAINER,
    "EphemeralContainer": _CONTAINER,
    "Probe": {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3},
    "HTTPGetAction": {"path": "/", "scheme": "HTTP"},
    "ObjectFieldSelector": {"apiVersion": "v1"},
    "ResourceFieldSelector": {"divisor": "0"},
    "Volume": {"emptyDir": lambda volume: None if volume.keys() - {"name"} else {}},
    "ConfigMapVolumeSource": _FILES,
    "DownwardAPIVolumeSource": _FILES,
    "ProjectedVolumeSource": _FILES,
    "SecretVolumeSource": _FILES,
    "HostPathVolumeSource": {"type": ""},
    "ServiceAccountTokenProjection": {"expirationSeconds": 3600},
    "DeploymentSpec": {"replicas": 1, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600},
    "DeploymentStrategy": _ROLLING,
    "RollingUpdateDeployment": {"maxSurge": "25%", "maxUnavailable": "25%"},
    "ReplicaSetSpec": {"replicas": 1},
    "DaemonSetSpec": {"revisionHistoryLimit": 10},
    "DaemonSetUpdateStrategy": _ROLLING,
    "RollingUpdateDaemonSet": {"maxSurge": 0, "maxUnavailable": 1},
    "StatefulSetSpec": {
        "replicas": 1,
        "revisionHistoryLimit": 10,
        "podManagementPolicy": "OrderedReady",
        "persistentVolumeClaimRetentionPolicy": {},
    },
    "StatefulSetUpdateStrategy": {
        "rollingUpdate": lambda strategy: None if "type" in strategy else {},
        "type": "RollingUpdate",
    },
    "RollingUpdateStatefulSetStrategy": {"partition": 0},
    "StatefulSetPersistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"},
    "CronJobSpec": {
        "concurrencyPolicy": "Allow",
        "suspend": False,
        "successfulJobsHistoryLimit": 3,
        "failedJobsHistoryLimit": 1,
    },
    "ServiceSpec": {
        "type": "ClusterIP",
        "sessionAffinity": "None",
        "externalTrafficPolicy": lambda spec: "Cluster" if is_reached_from_outside(spec) else None,
        "internalTrafficPolicy": _if_type("ClusterIP NodePort LoadBalancer", "Cluster"),
        "allocateLoadBalancerNodePorts": _if_type("LoadBalancer", True),
        "sessionAffinityConfig": lambda spec: {} if spec["sessionAffinity"] == "ClientIP" else None,
    },
    "SessionAffinityConfig": {"clientIP": {}},
    "ClientIPConfig": {"timeoutSeconds": 10800},
    "ServicePort": {"targetPort": lambda port: port["port"]},
    "PersistentVolumeClaim": {"apiVersion": "v1", "kind": "PersistentVolumeClaim"},
    "PersistentVolumeClaimSpec": {"volumeMode": "Filesystem"},
    "PersistentVolumeClaimStatus": {"phase": "Pending"},
    "RoleRef": {"apiGroup": RBAC},
    "Subject": {"apiGroup": lambda subject: RBAC if subject["kind"] in ("User", "Group") else None},
    "NetworkPolicyPort": {"protocol": "TCP"},
    "NetworkPolicySpec": {"policyTypes": lambda spec: ["Ingress", *(["Egress"] if "egress" in spec else [])]},
    "NodeStatus": {"allocatable": lambda status: status.get("capacity")},
    "Secret": {"type": "Opaque"},
}
# A CronJob's template has the same type, but gets none of these.
_OF_A_JOB = {
    "completions": lambda spec: None if "parallelism" in spec else 1,
    "parallelism": 1,
    "backoffLimit": lambda spec: 2**31 - 1 if "backoffLimitPerIndex" in spec else 6,
    "completionMode": "NonIndexed",
    "manualSelector": False,
    "podReplacementPolicy": lambda spec: "Failed" if "podFailurePolicy" in spec else "TerminatingOrFailed",
    "suspend": False,
}


def fill_defaults(type_name: str, part: Json) -> None:
    """Edits `part`, but replaces what lies below it, which may be shared."""
    _fill(part, _DEFAULTS.get(type_name, {}))
    if adjust := _ADJUSTMENTS.get(type_name):
        adjust(part)


def _fill(part: Json, defaults: Json) -> Json:
    for name, default in defaults.items():
        if (
            part.get(name) in (None, "")
            and (value := default(part) if callable(default) else default) is not None
        ):
            part[name] = value
    return part


def _pod(pod: Json) -> None:
    def completed(container: Json) -> Json:
        resources = container.get("resources", {})
        requests = resources.get("limits", {}) | resources.get("requests", {})
        ports = container.get("ports", [])
        if spec.get("hostNetwork"):
            ports = [
                port | {"hostPort": port.get("hostPort") or port.get("containerPort", 0)} for port in ports
            ]
        return container | {"resources": resources | {"requests": requests}, "ports": ports}

    spec = pod["spec"] = {"enableServiceLinks": True, **pod["spec"]}
    for name in ("containers", "initContainers"):
        spec[name] = [completed(container) for container in spec.get(name, ())]


def _pod_spec(spec: Json) -> None:
    if "serviceAccountName" in spec:
        spec["serviceAccount"] = spec["serviceAccountName"]


def _job(job: Json) -> None:
    job["spec"] = _fill(dict(job["spec"]), _OF_A_JOB)
    if not job["metadata"].get("labels"):
        job["metadata"] = job["metadata"] | {"labels": value_at(job, "spec.template.metadata.labels")}


def _daemon_set(daemon_set: Json) -> None:
    annotations = {TEMPLATE_GENERATION: "0", **daemon_set["metadata"].get("annotations", {})}
    daemon_set["metadata"] = daemon_set["metadata"] | {"annotations": annotations}


def _service_spec(spec: Json) -> None:
    if spec["sessionAffinity"] == "None":
        spec.pop("sessionAffinityConfig", None)


def _secret(secret: Json) -> None:
    if texts := secret.pop("stringData", None):
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
        secret["data"] = secret.get("data", {}) | encoded


_ADJUSTMENTS: dict[str, Callable[[Json], None]] = {
    "DaemonSet": _daemon_set,
    "Job": _job,
    "Pod": _pod,
    "PodSpec": _pod_spec,
    "Secret": _secret,
    "ServiceSpec": _service_spec,
}
