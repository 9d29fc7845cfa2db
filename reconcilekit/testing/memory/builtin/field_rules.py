"""What the server demands of single fields of built-in kinds, by the name of the Go type that has them."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from reconcilekit.client.errors import StatusCause
from reconcilekit.model import Json
from reconcilekit.testing.memory import names
from reconcilekit.testing.memory.builtin.defaults import RBAC
from reconcilekit.testing.memory.refusals import bad_value, duplicate, missing, unsupported

Rule: TypeAlias = Callable[[Any, str], Iterator[StatusCause]]
"""Judges a field's value, given its path. Only `_required` sees one that is absent."""


def _required(value: Any, path: str) -> Iterator[StatusCause]:
    if not value:
        yield missing(path)


def _one_of(choices: str) -> Rule:
    def rule(value: Any, path: str) -> Iterator[StatusCause]:
        if not set(value if isinstance(value, list) else [value]) <= set(choices.split()):
            yield unsupported(path, choices.split())

    return rule


def _between(low: int, high: int = 2**63) -> Rule:
    def rule(value: int, path: str) -> Iterator[StatusCause]:
        if not low <= value <= high:
            bound = f"at least {low}" if high == 2**63 else f"between {low} and {high}"
            yield bad_value(path, f"{value}: must be {bound}")

    return rule


def _unique_names(items: list[Json], path: str) -> Iterator[StatusCause]:
    given = [item.get("name") for item in items]
    for index, name in enumerate(given):
        if name and name in given[:index]:
            yield duplicate(f"{path}[{index}].name", name)


def _port_or_its_name(value: int | str, path: str) -> Iterator[StatusCause]:
    return names.PORT_NAME.problems(value, path) if isinstance(value, str) else _PORT(value, path)


_COUNT, _PORT, _PROTOCOL = _between(0), _between(1, 65535), _one_of("SCTP TCP UDP")
_NAME: list[Rule] = [_required, names.LABEL.problems]
_FILES = {"defaultMode": [_between(0, 0o777)]}
_WORKLOAD = {"replicas": [_COUNT], "minReadySeconds": [_COUNT], "revisionHistoryLimit": [_COUNT]}
_KEY: dict[str, list[Rule]] = {
    "name": [names.SUBDOMAIN.problems],
    "key": [_required, names.DATA_KEY.problems],
}

_RULES: dict[str, dict[str, list[Rule]]] = {
    "LabelSelector": {"matchLabels": [names.label_problems]},
    "PodSpec": {
        "containers": [_required, _unique_names],
        "initContainers": [_unique_names],
        "volumes": [_unique_names],
        "restartPolicy": [_one_of("Always Never OnFailure")],
        "dnsPolicy": [_one_of("ClusterFirst ClusterFirstWithHostNet Default None")],
        "nodeSelector": [names.label_problems],
        "serviceAccountName": [names.SUBDOMAIN.problems],
        "hostname": [names.LABEL.problems],
        "subdomain": [names.LABEL.problems],
    },
    "Container": {
        "name": _NAME,
        "image": [_required],
        "imagePullPolicy": [_one_of("Always IfNotPresent Never")],
        "ports": [_unique_names],
    },
    "ContainerPort": {
        "name": [names.PORT_NAME.problems],
        "containerPort": [_required, _PORT],
        "hostPort": [_PORT],
        "protocol": [_PROTOCOL],
    },
    "EnvVar": {"name": [_required]},
    "ConfigMapKeySelector": _KEY,
    "SecretKeySelector": _KEY,
    "HTTPGetAction": {"port": [_port_or_its_name], "scheme": [_one_of("HTTP HTTPS")]},
    "TCPSocketAction": {"port": [_port_or_its_name]},
    "Volume": {"name": _NAME},
    "VolumeMount": {"name": [_required], "mountPath": [_required]},
    "ConfigMapVolumeSource": {"name": [_required], **_FILES},
    "SecretVolumeSource": {"secretName": [_required], **_FILES},
    "HostPathVolumeSource": {"path": [_required]},
    "PersistentVolumeClaimVolumeSource": {"claimName": [_required]},
    "DeploymentSpec": _WORKLOAD,
    "DaemonSetSpec": _WORKLOAD,
    "ReplicaSetSpec": _WORKLOAD,
    "StatefulSetSpec": {**_WORKLOAD, "serviceName": [names.LABEL.problems]},
    "JobSpec": {
        **{name: [_COUNT] for name in ("parallelism", "completions", "backoffLimit")},
        **{name: [_COUNT] for name in ("activeDeadlineSeconds", "ttlSecondsAfterFinished")},
        "completionMode": [_one_of("Indexed NonIndexed")],
    },
    "CronJobSpec": {
        "schedule": [_required],
        "concurrencyPolicy": [_one_of("Allow Forbid Replace")],
        **{name: [_COUNT] for name in ("successfulJobsHistoryLimit", "failedJobsHistoryLimit")},
    },
    "ServiceSpec": {
        "type": [_one_of("ClusterIP ExternalName LoadBalancer NodePort")],
        "sessionAffinity": [_one_of("ClientIP None")],
        "selector": [names.label_problems],
        "ports": [_unique_names],
    },
    "ServicePort": {
        "name": [names.LABEL.problems],
        "port": [_PORT],
        "targetPort": [_port_or_its_name],
        "protocol": [_PROTOCOL],
    },
    "PersistentVolumeClaimSpec": {
        "accessModes": [_required, _one_of("ReadOnlyMany ReadWriteMany ReadWriteOnce ReadWriteOncePod")],
        "volumeMode": [_one_of("Block Filesystem")],
    },
    "PolicyRule": {"verbs": [_required]},
    "RoleRef": {"name": [_required], "apiGroup": [_one_of(RBAC)], "kind": [_one_of("ClusterRole Role")]},
    "Subject": {"name": [_required], "kind": [_one_of("Group ServiceAccount User")]},
    "LeaseSpec": {"leaseDurationSeconds": [_between(1)], "leaseTransitions": [_COUNT]},
}


def field_problems(type_name: str, part: Json, path: str) -> Iterator[StatusCause]:
    for name, rules in _RULES.get(type_name, {}).items():
        for rule in rules[:1] if rules[0] is _required and not part.get(name) else rules:
            if part.get(name) not in (None, "") or rule is _required:
                yield from rule(part.get(name), f"{path}.{name}" if path else name)
