"""Whether an object has reached the state that its spec asks for, judged as kstatus judges it."""

from collections.abc import Callable, Sequence

import attrs

from reconcilekit.model import PartialObjectMetadata, Resource
from reconcilekit.model.merge_patch import Json
from reconcilekit.reconcile.outcome import NotReady
from reconcilekit.toolkit.findings import condition_in

_NO_PROGRESS_DEADLINE = 2**31 - 1


@attrs.frozen(kw_only=True)
class Readiness:
    """What `readiness` finds. It is true if the object is ready."""

    ready: bool
    failed: bool
    """Whether waiting is unlikely to help."""
    message: str
    """A sentence that names the object, such as `StatefulSet shop/db has 1 of 3 replicas ready`."""

    def __bool__(self) -> bool:
        return self.ready


class _Failed(str):
    """An obstacle that waiting will not remove."""


def readiness(obj: Resource, /) -> Readiness:
    """Judge an object by what it holds; this sends no request."""
    if isinstance(obj, PartialObjectMetadata):
        raise TypeError(f"{obj.gvk.kind} {obj.key} is only metadata, which says nothing of its readiness")
    wire = obj._wire()
    judge = _JUDGES.get(obj.gvk.group_kind) or _GROUP_JUDGES.get(obj.gvk.group, _by_ready_condition)
    obstacle = _of_any_kind(wire) or judge(wire)
    if not obstacle and _awaits_conditions(obj):
        obstacle = "has no conditions yet"
    if not obstacle and _with(wire, "Paused", "True") and len(_status(wire)["conditions"]) == 1:
        obstacle = "was paused before it was first reconciled"
    return Readiness(
        ready=not obstacle,
        failed=isinstance(obstacle, _Failed),
        message=f"{obj.gvk.kind} {obj.key} {obstacle or 'is ready'}",
    )


def require_ready(*objects: Resource) -> None:
    """Raise `NotReady`, with the reason `ChildNotReady` or `ChildFailed`, for the first that is not ready."""
    for state in map(readiness, objects):
        if not state.ready:
            raise NotReady("ChildFailed" if state.failed else "ChildNotReady", state.message)


def _awaits_conditions(obj: Resource) -> bool:
    # Built-in kinds, such as Namespace and Service, declare conditions and are well without any.
    if type(obj).__module__.startswith("reconcilekit.api.") or "status" not in obj._fields:
        return False
    if (obj._wire().get("status") or {}).get("conditions"):
        return False
    return hasattr(type(getattr(obj._wrap({"status": {}}), "status")), "conditions")  # noqa: B009


_UNSEEN = "has a change that its controller has not seen yet"


def _of_any_kind(wire: Json) -> str | None:
    if (wire.get("metadata") or {}).get("deletionTimestamp"):
        return "is being deleted"
    if _is_stale(_status(wire), wire):
        return _UNSEEN
    for type_ in ("Ready", "Reconciling", "Stalled"):
        # A kubelet leaves a Pod's conditions as they are after a change that does not concern them.
        if _is_stale(condition_in(wire, type_) or {}, wire) and wire.get("kind") != "Pod":
            return _UNSEEN
    if stalled := _with(wire, "Stalled", "True"):
        return _Failed(f"is stalled{_because(stalled)}")
    if reconciling := _with(wire, "Reconciling", "True"):
        return f"is still being reconciled{_because(reconciling)}"
    return None


def _is_stale(report: Json, wire: Json) -> bool:
    observed, generation = report.get("observedGeneration"), (wire.get("metadata") or {}).get("generation")
    # Some kinds keep text there, which may be a hash.
    return str(observed).isdigit() and generation is not None and int(str(observed)) < generation


def _status(wire: Json) -> Json:
    return wire.get("status") or {}


def _spec(wire: Json) -> Json:
    return wire.get("spec") or {}


def _with(wire: Json, type_: str, status: str) -> Json | None:
    condition = condition_in(wire, type_)
    return condition if condition and condition.get("status") == status else None


def _because(condition: Json) -> str:
    cause = condition.get("message") or condition.get("reason")
    return f": {cause}" if cause else ""


def _by_ready_condition(wire: Json) -> str | None:
    ready = condition_in(wire, "Ready")
    return f"is not ready{_because(ready)}" if ready and ready.get("status") != "True" else None


def _short_of(wire: Json, wanted: int, noun: str = "replicas", **words: str) -> str | None:
    """Names the first of these counts in the status that has not reached `wanted`."""
    status = _status(wire)
    if "observedGeneration" not in status:
        return _UNSEEN
    short = (
        f"has {status.get(key, 0)} of {wanted} {noun} {word}"
        for key, word in words.items()
        if status.get(key, 0) < wanted
    )
    return next(short, None)


def _surplus(wire: Json, wanted: int) -> str | None:
    extra = _status(wire).get("replicas", 0) - wanted
    return f"has {extra} old replicas still to stop" if extra > 0 else None


def _deployment(wire: Json) -> str | None:
    wanted, progressing = _spec(wire).get("replicas", 1), condition_in(wire, "Progressing") or {}
    if progressing.get("reason") == "ProgressDeadlineExceeded":
        return _Failed("has exceeded its progress deadline")
    counts = {
        "readyReplicas": "ready",
        "updatedReplicas": "updated",
        "availableReplicas": "available",
        "replicas": "created",
    }
    if obstacle := _short_of(wire, wanted, **counts) or _surplus(wire, wanted):
        return obstacle
    has_deadline = _spec(wire).get("progressDeadlineSeconds", _NO_PROGRESS_DEADLINE) != _NO_PROGRESS_DEADLINE
    if has_deadline and (progressing.get("status"), progressing.get("reason")) != (
        "True",
        "NewReplicaSetAvailable",
    ):
        return "is still rolling out"
    return None if _with(wire, "Available", "True") else "is not available"


def _stateful_set(wire: Json) -> str | None:
    wanted, strategy = _spec(wire).get("replicas", 1), _spec(wire).get("updateStrategy") or {}
    if strategy.get("type") == "OnDelete":
        return _short_of(wire, wanted)
    if obstacle := _short_of(wire, wanted, readyReplicas="ready", replicas="created") or _surplus(
        wire, wanted
    ):
        return obstacle
    if (partition := (strategy.get("rollingUpdate") or {}).get("partition")) is not None:
        return _short_of(wire, wanted - partition, updatedReplicas="updated")
    if _status(wire).get("currentRevision") != _status(wire).get("updateRevision"):
        return "is still rolling out"
    return _short_of(wire, wanted, currentReplicas="updated")


def _daemon_set(wire: Json) -> str | None:
    counts = {
        "numberReady": "ready",
        "currentNumberScheduled": "scheduled",
        "updatedNumberScheduled": "updated",
        "numberAvailable": "available",
    }
    return _short_of(wire, _status(wire).get("desiredNumberScheduled", 0), "Pods", **counts)


def _replica_set(wire: Json) -> str | None:
    if failure := _with(wire, "ReplicaFailure", "True"):
        return f"cannot create or delete a replica{_because(failure)}"
    wanted = _spec(wire).get("replicas", 1)
    counts = {"readyReplicas": "ready", "availableReplicas": "available", "fullyLabeledReplicas": "labelled"}
    return _short_of(wire, wanted, **counts) or _surplus(wire, wanted)


def _job(wire: Json) -> str | None:
    if failed := _with(wire, "Failed", "True"):
        return _Failed(f"has failed{_because(failed)}")
    return None if _with(wire, "Complete", "True") else "has not completed"


def _pod(wire: Json) -> str | None:
    status = _status(wire)
    phase = status.get("phase", "Pending")
    if phase == "Failed":  # kstatus calls it current, as it does any Pod that has ended.
        return _Failed(f"has failed{_because(status)}")
    if phase == "Succeeded" or (phase == "Running" and _with(wire, "Ready", "True")):
        return None
    for container in status.get("containerStatuses") or ():
        if ((container.get("state") or {}).get("waiting") or {}).get("reason") == "CrashLoopBackOff":
            return _Failed(f"has container {container.get('name')} in CrashLoopBackOff")
    if unscheduled := _with(wire, "PodScheduled", "False"):
        return f"is not scheduled{_because(unscheduled)}"
    return "is not ready" if phase == "Running" else f"is {phase}"


def _claim(wire: Json) -> str | None:
    return None if _status(wire).get("phase") == "Bound" else "is not bound"


def _service(wire: Json) -> str | None:
    spec = _spec(wire)
    return "has no cluster IP" if spec.get("type") == "LoadBalancer" and not spec.get("clusterIP") else None


def _crd(wire: Json) -> str | None:
    if refused := _with(wire, "NamesAccepted", "False"):
        return _Failed(f"has names that were refused{_because(refused)}")
    if (refused := _with(wire, "Established", "False")) and refused.get("reason") != "Installing":
        return _Failed(f"is not established{_because(refused)}")
    return None if _with(wire, "Established", "True") else "is not established yet"


def _accepted(report: Json, wire: Json, *also: str, by: str = "") -> str | None:
    """Judges one list of the Gateway API's conditions, which has no `Ready` to sum it up."""
    conditions = {each.get("type"): each for each in report.get("conditions") or ()}
    for type_ in ("Accepted", *also):
        if type_ not in conditions:
            return f"is not {type_.lower()}{by} yet"
        if _is_stale(conditions[type_], wire):
            return _UNSEEN
        if conditions[type_].get("status") != "True":
            return f"is not {type_.lower()}{by}{_because(conditions[type_])}"
    for type_, status, words in (
        ("ResolvedRefs", "False", "has a reference that is not resolved"),
        ("PartiallyInvalid", "True", "has a rule that is not accepted"),
    ):
        if conditions.get(type_, {}).get("status") == status:
            return f"{words}{by}{_because(conditions[type_])}"
    return None


def _accepted_by_all(wire: Json, role: str, wanted: Sequence[Json] = ()) -> str | None:
    """Asks the parents or ancestors that are `wanted`, or else those that have reported."""

    def name(ref: Json) -> str:
        namespace = ref.get("namespace") or (wire.get("metadata") or {}).get("namespace")
        return f"{ref.get('kind') or 'Gateway'} {namespace}/{ref.get('name')}"

    reports: dict[str, list[Json]] = {}
    for report in _status(wire).get(f"{role}s") or ():
        reports.setdefault(name(report.get(f"{role}Ref") or {}), []).append(report)
    if not (asked := [*map(name, wanted)] or [*reports]):
        return "is not accepted yet"
    obstacles = (_accepted(each, wire, by=f" by {who}") for who in asked for each in reports.get(who, [{}]))
    return next(filter(None, obstacles), None)


def _gateway_api(wire: Json) -> str | None:
    kind, status = wire["kind"], _status(wire)
    if kind.endswith("Route"):
        return _accepted_by_all(wire, "parent", _spec(wire).get("parentRefs") or ())
    if kind.endswith("Policy"):
        return _accepted_by_all(wire, "ancestor")
    if kind in ("Gateway", "ListenerSet"):
        return _accepted(status, wire, "Programmed")
    return _accepted(status, wire) if kind == "GatewayClass" else _by_ready_condition(wire)


_GROUP_JUDGES = {"gateway.networking.k8s.io": _gateway_api}
_JUDGES: dict[str, Callable[[Json], str | None]] = {
    "CustomResourceDefinition.apiextensions.k8s.io": _crd,
    "DaemonSet.apps": _daemon_set,
    "Deployment.apps": _deployment,
    "Job.batch": _job,
    "PersistentVolumeClaim": _claim,
    "Pod": _pod,
    "ReplicaSet.apps": _replica_set,
    "Service": _service,
    "StatefulSet.apps": _stateful_set,
}
