"""The subresources that are more than a part of their object: `scale`, `binding`, `eviction` and `finalize`."""

from datetime import timedelta
from typing import Any

import attrs

from reconcilekit.client.errors import (
    ApiError,
    BadRequestError,
    ConflictError,
    InternalError,
    StatusCause,
    TooManyRequestsError,
)
from reconcilekit.model import Json, LabelSelector, Selector
from reconcilekit.model.merge_patch import apply_merge_patch
from reconcilekit.testing.memory.kinds import value_at
from reconcilekit.testing.memory.ownership import FIRST_OWNER, after_scaling
from reconcilekit.testing.memory.refusals import NotModelledError, bad_value, invalid
from reconcilekit.testing.memory.store import Stored
from reconcilekit.testing.memory.writes import Target, Writer, place

_SCALE_METADATA = ("name", "namespace", "uid", "resourceVersion", "creationTimestamp")
_VIOLATES_BUDGET = "Cannot evict pod as it would violate the pod's disruption budget."


def scale_of(target: Target, stored: Stored, *, allow_unset: bool = False) -> Json:
    kind, paths = target.kind, target.kind.scale or {}
    replicas = value_at(stored.obj, paths["specReplicasPath"])
    if replicas is None and kind.custom and not allow_unset:
        raise InternalError(f"the spec replicas field {paths['specReplicasPath']} does not exist")
    if replicas is None and not kind.custom:
        replicas = 1
    status = {"replicas": value_at(stored.obj, paths["statusReplicasPath"]) or 0}
    if kind.custom:
        selector = value_at(stored.obj, paths.get("labelSelectorPath", "."))
    else:
        selector = str(_selector(value_at(stored.obj, "spec.selector") or {}))
    return {
        "apiVersion": "autoscaling/v1",
        "kind": "Scale",
        "metadata": {name: stored.metadata[name] for name in _SCALE_METADATA if name in stored.metadata},
        "spec": {"replicas": replicas} if replicas else {},
        "status": {**status, "selector": selector} if selector else status,
    }


async def rescale(writer: Writer, target: Target, current: Stored, scale: Json) -> Json:
    place(target, scale.setdefault("metadata", {}))
    change: Any
    change = replicas = value_at(scale, "spec.replicas") or 0
    if type(replicas) is not int:
        raise BadRequestError("spec.replicas of a Scale must be an integer")
    path = (target.kind.scale or {})["specReplicasPath"]
    if replicas < 0 and not target.kind.custom:
        raise invalid(target.kind.kind, current.name, [bad_value("spec.replicas", "must not be negative")])
    names, owners = path.lstrip(".").split("."), current.owners
    if any(owner.manager == FIRST_OWNER for owner in owners):
        # The real server splits that entry in two at each scaling, even one that changes nothing.
        raise NotModelledError("scaling an object that had no managedFields before its first apply")
    if replicas != value_at(current.obj, path):
        field = tuple(f"f:{name}" for name in names)
        owners = after_scaling(owners, writer.as_owner(target, "Update"), field, to_zero=not replicas)
    for name in reversed(names):
        change = {name: change}
    version = scale["metadata"].get("resourceVersion") or current.metadata["resourceVersion"]
    obj = apply_merge_patch(
        current.as_version(target.kind), {**change, "metadata": {"resourceVersion": version}}
    )
    return scale_of(
        target, await writer.in_version(await writer.update(target, current, obj, owners), target.kind)
    )


async def finalize_namespace(writer: Writer, target: Target, current: Stored, sent: Json) -> Stored:
    finalizers = value_at(sent, "spec.finalizers")
    obj = {
        **current.obj,
        "metadata": sent["metadata"],
        "spec": {"finalizers": finalizers} if finalizers else {},
    }
    return await writer.update(target, current, obj)


def bind(writer: Writer, target: Target, pod: Stored, binding: Json) -> None:
    metadata = binding.setdefault("metadata", {})
    place(target, metadata)
    if not (node_name := value_at(binding, "target.name")):
        raise InternalError("target.name: Required value")
    if (metadata.get("uid") or pod.metadata["uid"]) != pod.metadata["uid"]:
        raise ConflictError(f"pod {pod.name} has another UID")
    if pod.deleting or value_at(pod.obj, "spec.nodeName") or value_at(pod.obj, "spec.schedulingGates"):
        raise ConflictError(f"pod {pod.name} is being deleted, is gated, or is already assigned to a node")
    others = [one for one in value_at(pod.obj, "status.conditions") or [] if one["type"] != "PodScheduled"]
    scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": writer.timestamp()}
    change = {"spec": {"nodeName": node_name}, "status": {"conditions": [*others, scheduled]}}
    if not target.dry_run:
        writer.store.put(attrs.evolve(pod, obj=apply_merge_patch(pod.obj, change)))


def evict(writer: Writer, target: Target, pod: Stored, eviction: Json) -> None:
    """Delete a Pod if its disruption budget allows. Keeping the budget's status true is up to the test."""
    place(target, eviction.setdefault("metadata", {}))
    options = eviction.get("deleteOptions") or {}
    dry_run = target.dry_run or bool(options.get("dryRun"))
    if not pod.deleting and value_at(pod.obj, "status.phase") not in ("Succeeded", "Failed", "Pending"):
        _charge_budget(writer, pod, dry_run=dry_run)
    writer.delete(pod, options, dry_run=True)
    if dry_run:
        return
    conditions = value_at(pod.obj, "status.conditions") or []
    if not any(condition["type"] == "DisruptionTarget" for condition in conditions):
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "EvictionByEvictionAPI",
            "message": "Eviction API: evicting",
            "lastTransitionTime": writer.timestamp(),
        }
        marked = apply_merge_patch(pod.obj, {"status": {"conditions": [*conditions, condition]}})
        pod = writer.store.put(attrs.evolve(pod, obj=marked))
    writer.delete(pod, {**options, "preconditions": None})


def _charge_budget(writer: Writer, pod: Stored, *, dry_run: bool) -> None:
    budgets = [
        budget
        for budget in writer.store.of("poddisruptionbudgets.policy", pod.namespace)
        if (selector := value_at(budget.obj, "spec.selector")) is not None
        and _selector(selector).matches(pod.metadata.get("labels", {}))
    ]
    if len(budgets) > 1:
        raise ApiError("This pod has more than one PodDisruptionBudget, so it cannot be evicted.", code=500)
    if not budgets or _is_free_to_go(pod, budgets[0]):
        return
    budget = budgets[0]
    status = budget.obj.get("status", {})
    if status.get("observedGeneration", 0) < budget.metadata["generation"]:
        why = f"The disruption budget {budget.name} is still being processed by the server."
        cause = StatusCause(reason="DisruptionBudget", message=why)
        raise TooManyRequestsError(_VIOLATES_BUDGET, causes=(cause,), retry_after=timedelta(seconds=10))
    if status.get("disruptionsAllowed", 0) <= 0:
        needed, healthy = status.get("desiredHealthy", 0), status.get("currentHealthy", 0)
        why = f"The disruption budget {budget.name} needs {needed} healthy pods and has {healthy} currently"
        raise TooManyRequestsError(
            _VIOLATES_BUDGET, causes=(StatusCause(reason="DisruptionBudget", message=why),)
        )
    if not dry_run:
        charge = {
            "disruptionsAllowed": status["disruptionsAllowed"] - 1,
            "disruptedPods": {pod.name: writer.timestamp()},
        }
        writer.store.put(attrs.evolve(budget, obj=apply_merge_patch(budget.obj, {"status": charge})))


def _is_free_to_go(pod: Stored, budget: Stored) -> bool:
    """A Pod that is not ready does not count as healthy, so evicting it may cost the budget nothing."""
    conditions = value_at(pod.obj, "status.conditions") or ()
    if any((condition["type"], condition["status"]) == ("Ready", "True") for condition in conditions):
        return False
    if value_at(budget.obj, "spec.unhealthyPodEvictionPolicy") == "AlwaysAllow":
        return True
    status = budget.obj.get("status", {})
    return bool(status.get("currentHealthy", 0) >= status.get("desiredHealthy", 0) > 0)


def _selector(wire: Json) -> Selector:
    return Selector.of(LabelSelector.from_dict(wire))
