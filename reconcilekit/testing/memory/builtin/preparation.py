"""What the server itself puts into a built-in object, after defaults and before checks. No manager owns it."""

from collections.abc import Callable

from reconcilekit.client.errors import ForbiddenError
from reconcilekit.model import Json, Quantity
from reconcilekit.testing.memory.builtin.defaults import TEMPLATE_GENERATION
from reconcilekit.testing.memory.builtin.kinds import CRDS
from reconcilekit.testing.memory.builtin.services import Objects, allocate
from reconcilekit.testing.memory.kinds import ServedKind, value_at

CLAIM_PROTECTION = "kubernetes.io/pvc-protection"

_TOLERATED_AWHILE = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


def prepare(kind: ServedKind, obj: Json, old: Json | None, objects: Objects) -> None:
    """Edits `obj` and its metadata, but replaces what lies deeper, which may be shared."""
    if step := _STEPS.get(kind.resource):
        step(obj, old, objects)


def is_stored_without_defaults(kind: ServedKind, new: Json) -> bool:
    """Such an object gets them on each read, so its first update is a change even if it seems to be none."""
    is_unlabelled_job = kind.resource == "jobs.batch" and not new["metadata"].get("labels")
    return is_unlabelled_job or kind.resource == "persistentvolumeclaims"


def crd_status(crd: Json) -> Json:
    spec = crd.get("spec", {})
    return {
        "acceptedNames": spec.get("names", {}),
        "storedVersions": [v.get("name") for v in spec.get("versions", ()) if v.get("storage")],
        "conditions": [{"type": name, "status": "True"} for name in ("NamesAccepted", "Established")],
    }


def _namespace(obj: Json, old: Json | None, objects: Objects) -> None:
    metadata = obj["metadata"]
    metadata["labels"] = {
        **metadata.get("labels", {}),
        "kubernetes.io/metadata.name": metadata.get("name", ""),
    }
    if old is None:
        finalizers = dict.fromkeys([*obj.get("spec", {}).get("finalizers", ()), "kubernetes"])
        obj.update(spec={"finalizers": list(finalizers)}, status={"phase": "Active"})
    else:
        obj["spec"] = old["spec"]


def _pod(pod: Json, old: Json | None, objects: Objects) -> None:
    spec = pod["spec"] = dict(pod["spec"])
    for key in _TOLERATED_AWHILE:
        tolerations = spec.get("tolerations", [])
        if not any(t.get("key", key) == key and t.get("effect") in (None, "NoExecute") for t in tolerations):
            awhile = {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
            spec["tolerations"] = [*tolerations, awhile]
    if old is None:
        known = {
            each["metadata"]["name"]: each["value"] for each in objects("priorityclasses.scheduling.k8s.io")
        }
        name = spec.get("priorityClassName", "")
        if (priority := ({"": 0} | _SYSTEM_PRIORITIES | known).get(name)) is None:
            raise ForbiddenError(f"the Pod is forbidden: no PriorityClass with name {name} was found")
        spec.setdefault("priority", priority)
        spec.setdefault("preemptionPolicy", "PreemptLowerPriority")
        pod["status"] = {"phase": "Pending", "qosClass": _quality_of_service(spec)}
    else:
        for name in ("priority", "preemptionPolicy"):
            spec.setdefault(name, old["spec"][name])


def _quality_of_service(spec: Json) -> str:
    amounts = [
        [Quantity(each["resources"].get(bound, {}).get(name, 0)) for bound in ("requests", "limits")]
        for each in (*spec.get("containers", ()), *spec.get("initContainers", ()))
        for name in ("cpu", "memory")
    ]
    if not any(map(any, amounts)):
        return "BestEffort"
    return "Guaranteed" if all(limit and request == limit for request, limit in amounts) else "Burstable"


def labels_of_a_job(metadata: Json) -> Json:
    facts = {"controller-uid": metadata["uid"], "job-name": metadata.get("name", "")}
    return facts | {f"batch.kubernetes.io/{name}": value for name, value in facts.items()}


def _job(job: Json, old: Json | None, objects: Objects) -> None:
    spec, metadata = job["spec"], job["metadata"]
    if old is not None or spec["manualSelector"]:
        return
    facts = labels_of_a_job(metadata)
    template = spec["template"]
    own = template["metadata"].get("labels")
    if metadata.get("labels") is own:  # It has none but those that it was given by default.
        metadata["labels"] = facts | (own or {})
    selector = spec.get("selector", {})
    wanted = {"batch.kubernetes.io/controller-uid": metadata["uid"]} | selector.get("matchLabels", {})
    job["spec"] = spec | {
        "selector": selector | {"matchLabels": wanted},
        "template": template | {"metadata": template["metadata"] | {"labels": facts | (own or {})}},
    }


def _daemon_set(obj: Json, old: Json | None, objects: Objects) -> None:
    annotations = obj["metadata"]["annotations"]
    count = int((old or obj)["metadata"]["annotations"][TEMPLATE_GENERATION])
    count = count + (obj["spec"]["template"] != value_at(old, "spec.template")) if old else max(count, 1)
    obj["metadata"]["annotations"] = annotations | {TEMPLATE_GENERATION: str(count)}


def _claim(claim: Json, old: Json | None, objects: Objects) -> None:
    if old is None and CLAIM_PROTECTION not in (finalizers := claim["metadata"].get("finalizers", [])):
        claim["metadata"]["finalizers"] = [*finalizers, CLAIM_PROTECTION]


_STEPS: dict[str, Callable[[Json, Json | None, Objects], None]] = {
    CRDS: lambda crd, old, objects: crd.update(status=crd_status(crd)),
    "daemonsets.apps": _daemon_set,
    "jobs.batch": _job,
    "namespaces": _namespace,
    "persistentvolumeclaims": _claim,
    "pods": _pod,
    "services": allocate,
}
