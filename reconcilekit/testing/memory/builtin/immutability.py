"""What may not change in a built-in object once it is stored."""

from collections.abc import Callable, Iterator
from typing import Any

from reconcilekit.client.errors import StatusCause
from reconcilekit.model import Json, Quantity
from reconcilekit.model.merge_patch import apply_merge_patch
from reconcilekit.testing.memory.kinds import value_at
from reconcilekit.testing.memory.refusals import bad_value, forbidden

_IMMUTABLE = {
    "ClusterRoleBinding": "roleRef",
    "DaemonSet": "spec.selector",
    "Deployment": "spec.selector",
    "Job": "spec.selector spec.completionMode spec.podFailurePolicy spec.backoffLimitPerIndex spec.managedBy",
    "ReplicaSet": "spec.selector",
    "RoleBinding": "roleRef",
    "Secret": "type",
}
_OF_A_STATEFUL_SET = (
    *("replicas", "ordinals", "template", "updateStrategy", "revisionHistoryLimit", "minReadySeconds"),
    "persistentVolumeClaimRetentionPolicy",
)
_OF_A_POD = ("activeDeadlineSeconds", "tolerations", "schedulingGates")
_SCHEDULING = dict.fromkeys(["affinity", "nodeSelector", "tolerations", "schedulingGates"])


def forbidden_changes(new: Json, old: Json) -> Iterator[StatusCause]:
    yield from _changed(new, old, *_IMMUTABLE.get(new["kind"], "").split())
    if check := _CHECKS.get(new["kind"]):
        yield from check(new, old)


def _changed(new: Json, old: Json, *paths: str) -> Iterator[StatusCause]:
    return (
        bad_value(path, "field is immutable") for path in paths if value_at(new, path) != value_at(old, path)
    )


def _less(part: Json, *names: str) -> Json:
    return {name: value for name, value in part.items() if name not in names}


def _only(new: Json, old: Json, *names: str) -> Iterator[StatusCause]:
    if _less(new, *names) != _less(old, *names):
        yield forbidden("spec", f"updates to fields other than {', '.join(names)} are forbidden")


def _data(new: Json, old: Json) -> Iterator[StatusCause]:
    for name in ("immutable", "data", "binaryData") if old.get("immutable") else ():
        if new.get(name) != old.get(name):
            yield forbidden(name, "field is immutable when `immutable` is set")


def _job(new: Json, old: Json) -> Iterator[StatusCause]:
    if new["spec"]["completionMode"] != "Indexed":
        yield from _changed(new, old, "spec.completions")
    if old["spec"]["suspend"] and "startTime" not in old["status"]:
        free = {"spec": {"template": {"metadata": None, "spec": _SCHEDULING}}}
        new, old = apply_merge_patch(new, free), apply_merge_patch(old, free)
    yield from _changed(new, old, "spec.template")


def _pod(new: Json, old: Json) -> Iterator[StatusCause]:
    def without_images(spec: Json) -> Json:
        groups = {name: spec.get(name, ()) for name in ("containers", "initContainers")}
        return spec | {name: [_less(each, "image") for each in group] for name, group in groups.items()}

    def tolerated(spec: Json) -> list[Any]:
        return [_less(each, "tolerationSeconds") for each in spec.get("tolerations", ())]

    now, before = without_images(new["spec"]), without_images(old["spec"])
    for name in ("containers", "initContainers"):
        if len(now[name]) != len(before[name]):
            yield forbidden(f"spec.{name}", "pod updates may not add or remove containers")
            return
    if any(each not in tolerated(now) for each in tolerated(before)):
        yield forbidden("spec.tolerations", "an existing toleration cannot be changed or removed")
    gated = ("nodeSelector", "affinity") if "schedulingGates" in before else ()
    yield from _only(now, before, "containers[*].image", *_OF_A_POD, *gated)


def _service(new: Json, old: Json) -> Iterator[StatusCause]:
    now, before = new["spec"].get("clusterIP"), old["spec"].get("clusterIP")
    if now and before and now != before and new["spec"]["type"] != "ExternalName":
        yield bad_value("spec.clusterIPs[0]", "may not change once set")


def _claim(new: Json, old: Json) -> Iterator[StatusCause]:
    """Nothing binds claims here, so each may grow as if it were bound to a volume that can."""
    now, before = (Quantity(value_at(each, "spec.resources.requests.storage") or 0) for each in (new, old))
    if now < before:
        yield forbidden("spec.resources.requests.storage", "field can not be less than previous value")
    may_change = ["volumeAttributesClassName", *(["resources"] if now >= before else [])]
    may_change += [name for name in ("volumeName", "storageClassName") if name not in old["spec"]]
    yield from _only(new["spec"], old["spec"], *may_change)
    yield from _changed(new["spec"], old["spec"], "volumeMode")


_CHECKS: dict[str, Callable[[Json, Json], Iterator[StatusCause]]] = {
    "ConfigMap": _data,
    "Job": _job,
    "PersistentVolumeClaim": _claim,
    "Pod": _pod,
    "Secret": _data,
    "Service": _service,
    "StatefulSet": lambda new, old: _only(new["spec"], old["spec"], *_OF_A_STATEFUL_SET),
}
