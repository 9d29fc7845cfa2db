"""The statuses that Kubernetes' own controllers and the kubelet would write, since a test cluster has neither."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, TypeAlias

from reconcilekit.client import Client, MergePatch
from reconcilekit.model import GroupVersionKind, Json, Resource
from reconcilekit.model.kinds import Kind, view_of
from reconcilekit.model.merge_patch import apply_merge_patch
from reconcilekit.testing.memory.kinds import value_at

Workloads: TypeAlias = Resource | Kind[Any]
"""One object, or a kind, which stands for all its objects."""

Statuses: TypeAlias = Mapping[str, Callable[[Json, str], Json | None]]
"""By `apiVersion/kind`, the status for an object at a time, or None if that object has nothing left to do."""


def _conditions(now: str, **conditions: tuple[bool, str]) -> list[Json]:
    return [
        {"type": name, "status": str(holds), "reason": reason, "lastTransitionTime": now}
        for name, (holds, reason) in conditions.items()
    ]


def _replicas(obj: Json, *, ready: bool) -> Json:
    count = obj["spec"]["replicas"]
    working = dict.fromkeys(["readyReplicas", "availableReplicas"], count if ready else 0)
    return {"observedGeneration": obj["metadata"]["generation"], "replicas": count, **working}


def _deployment(obj: Json, now: str, *, ready: bool = True) -> Json:
    count = obj["spec"]["replicas"]
    conditions = _conditions(
        now,
        Available=(ready, "MinimumReplicasAvailable" if ready else "MinimumReplicasUnavailable"),
        Progressing=(ready, "NewReplicaSetAvailable" if ready else "ProgressDeadlineExceeded"),
    )
    counts = {"updatedReplicas": count, "unavailableReplicas": 0 if ready else count}
    return _replicas(obj, ready=ready) | counts | {"conditions": conditions}


def _replica_set(obj: Json, now: str, *, ready: bool = True) -> Json:
    return _replicas(obj, ready=ready) | {"fullyLabeledReplicas": obj["spec"]["replicas"]}


def _stateful_set(obj: Json, now: str, *, ready: bool = True) -> Json:
    revision = f"{obj['metadata']['name']}-revision"
    counts = dict.fromkeys(["currentReplicas", "updatedReplicas"], obj["spec"]["replicas"])
    return _replicas(obj, ready=ready) | counts | {"currentRevision": revision, "updateRevision": revision}


def _daemon_set(obj: Json, now: str, *, ready: bool = True) -> Json:
    return {
        "observedGeneration": obj["metadata"]["generation"],
        **dict.fromkeys(["desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled"], 1),
        **dict.fromkeys(["numberReady", "numberAvailable"], int(ready)),
        "numberUnavailable": int(not ready),
    }


def _pod(pod: Json, phase: str, state: Json, now: str) -> Json | None:
    if value_at(pod, "status.phase") in ("Succeeded", "Failed"):
        return None
    ready = "running" in state
    verdict = ready, "" if ready else "PodCompleted" if phase == "Succeeded" else "ContainersNotReady"
    facts = {"imageID": "", "ready": ready, "restartCount": int("waiting" in state), "state": state}
    return {
        "phase": phase,
        "conditions": _conditions(
            now, PodScheduled=(True, ""), Initialized=(True, ""), ContainersReady=verdict, Ready=verdict
        ),
        "containerStatuses": [
            {"name": each["name"], "image": each["image"], **facts} for each in pod["spec"]["containers"]
        ],
    }


def _failed_pod(pod: Json, now: str) -> Json | None:
    if pod["spec"]["restartPolicy"] == "Never":
        return _pod(pod, "Failed", {"terminated": {"exitCode": 1, "reason": "Error"}}, now)
    return _pod(pod, "Running", {"waiting": {"reason": "CrashLoopBackOff"}}, now)


def _finished_pod(pod: Json, now: str) -> Json | None:
    return _pod(pod, "Succeeded", {"terminated": {"exitCode": 0, "reason": "Completed"}}, now)


def _job(job: Json, now: str, *, ready: bool = True) -> Json | None:
    conditions = value_at(job, "status.conditions") or ()
    if any(each["type"] in ("Complete", "Failed") and each["status"] == "True" for each in conditions):
        return None
    spec = job["spec"]
    status = {"startTime": value_at(job, "status.startTime") or now, "active": 0, "ready": 0}
    if not ready:
        verdict = True, "BackoffLimitExceeded"
        failures = min(spec["backoffLimit"], 100) + 1
        return status | {
            "failed": failures,
            "conditions": _conditions(now, FailureTarget=verdict, Failed=verdict),
        }
    verdict, count = (True, "CompletionsReached"), spec.get("completions", 1)
    if spec["completionMode"] == "Indexed" and count:
        status["completedIndexes"] = f"0-{count - 1}" if count > 1 else "0"
    conditions = _conditions(now, SuccessCriteriaMet=verdict, Complete=verdict)
    return status | {"succeeded": count, "completionTime": now, "conditions": conditions}


def _claim(claim: Json, now: str) -> Json:
    spec = claim["spec"]
    return {"phase": "Bound", "accessModes": spec["accessModes"], "capacity": spec["resources"]["requests"]}


def _service(service: Json, now: str) -> Json | None:
    if service["spec"]["type"] != "LoadBalancer":
        return None
    name = "{name}.{namespace}.example.com".format_map(service["metadata"])
    return {"loadBalancer": {"ingress": [{"hostname": name}]}}


def _failing(status: Callable[..., Json | None]) -> Callable[[Json, str], Json | None]:
    return lambda obj, now: status(obj, now, ready=False)


_SETS = {
    "apps/v1/Deployment": _deployment,
    "apps/v1/ReplicaSet": _replica_set,
    "apps/v1/StatefulSet": _stateful_set,
    "apps/v1/DaemonSet": _daemon_set,
}
ROLLED_OUT: Statuses = {
    **_SETS,
    "v1/Pod": lambda pod, now: _pod(pod, "Running", {"running": {"startedAt": now}}, now),
    "v1/PersistentVolumeClaim": _claim,
    "v1/Service": _service,
}
FAILED: Statuses = {
    **{kind: _failing(status) for kind, status in _SETS.items()},
    "batch/v1/Job": _failing(_job),
    "v1/Pod": _failed_pod,
}
FINISHED: Statuses = {"batch/v1/Job": _job, "v1/Pod": _finished_pod}


async def look_up(client: Client, workloads: Workloads | None, statuses: Statuses) -> list[Resource]:
    """The objects that are meant, as they are now. None means those of every kind that has a status here."""
    kinds = [GroupVersionKind.parse(*name.rsplit("/", 1)) for name in statuses]
    if workloads is None:
        return [obj for gvk in kinds for obj in await client.list(gvk)]
    gvk = workloads.gvk if isinstance(workloads, Resource) else view_of(workloads).gvk
    if gvk not in kinds:
        raise TypeError(f"this takes one of {', '.join(each.kind for each in kinds)}, and no {gvk.kind}")
    if isinstance(workloads, Resource):
        return [await client.get(gvk, workloads.key)]
    if not (found := await client.list(gvk)):
        raise AssertionError(f"there is no {gvk.kind} in the cluster")
    return list(found)


async def report(client: Client, obj: Resource, statuses: Statuses, now: datetime) -> bool:
    """Write the object's status, unless it has that already. Says whether it wrote."""
    if obj.metadata.deletion_timestamp:
        is_ending = statuses is not FAILED and bool(obj.metadata.deletion_grace_period_seconds)
        if is_ending:
            await client.delete(obj, grace_period=timedelta(), missing_ok=True)
        return is_ending
    wire, time = obj.to_dict(), f"{now.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    before, status = wire.get("status", {}), statuses[f"{obj.gvk.api_version}/{obj.gvk.kind}"](wire, time)
    if status is None or _essence(apply_merge_patch(before, status)) == _essence(before):
        return False
    await client.patch_status(obj, MergePatch({"status": status}))
    return True


def _essence(value: Any) -> Any:
    """Without times, and without the zeros that the server drops."""
    if isinstance(value, dict):
        return {k: _essence(each) for k, each in value.items() if each and not k.endswith(("Time", "At"))}
    return list(map(_essence, value)) if isinstance(value, list) else value
