"""Finds a cluster's bindings, reads what they tolerate, and takes the cluster out of them."""

from contextlib import suppress
from typing import Any

import msgspec

from reconcilekit import Error, FieldError, GroupVersionKind, Manager, ObjectMeta, Reader, Unstructured
from reconcilekit.api.core.v1 import Toleration
from reconcilekit.cache import OTHER_NAMESPACES
from reconcilekit.controllers.cluster import json_path
from reconcilekit.controllers.cluster.api import (
    Binding,
    ClusterResourceBinding,
    GracefulEvictionTask,
    Placement,
    ResourceBinding,
)

APPLIED_PLACEMENT = "policy.karmada.io/applied-placement"
INDEXES: dict[type[Binding], str] = {
    ResourceBinding: "rbSpec.clusters",
    ClusterResourceBinding: "crbSpec.clusters",
}


class PlacementError(ValueError):
    """A binding does not say what it tolerates."""


def index_field(manager: Manager, /) -> None:
    """Index bindings by each name in `spec.clusters`, as `rbSpec.clusters` and `crbSpec.clusters`.

    They are cached in every namespace, whatever the Manager is limited to: a Cluster holds the workloads of all.
    A second call does nothing.
    """
    with suppress(RuntimeError):  # A second call in a running Manager.
        manager.cache.configure(ResourceBinding, namespaces=[OTHER_NAMESPACES])
    for kind, name in INDEXES.items():
        manager.cache.index(kind, name, cluster_names)


def cluster_names(binding: Binding) -> list[str]:
    return [target.name for target in binding.spec.clusters]


async def bindings_on(
    client: Reader, kind: type[Binding], cluster_name: str, *, limit: int | None = None
) -> list[Binding]:
    return await client.list(kind, fields={INDEXES[kind]: cluster_name}, limit=limit)


def tolerations_of(binding: Binding) -> list[Toleration]:
    text = binding.metadata.annotations.get(APPLIED_PLACEMENT)
    if not text:
        raise PlacementError(f"the annotation {APPLIED_PLACEMENT}, which the scheduler writes, is missing")
    try:
        tolerations = Placement.from_dict(msgspec.json.decode(text, type=dict[str, Any])).cluster_tolerations
        # Models convert lazily, and a fault must not depend on which fields a verdict happens to read.
        for one in tolerations:
            _ = one.key, one.operator, one.value, one.effect, one.toleration_seconds
    except (msgspec.DecodeError, FieldError, RecursionError) as error:
        raise PlacementError(f"the annotation {APPLIED_PLACEMENT} is not a placement: {error}") from error
    return tolerations


def state_to_preserve(binding: Binding, cluster_name: str) -> dict[str, str]:
    """The labels that the binding's rules ask for. Raises `Error` if one cannot be had, as the state would be lost."""
    settings = binding.spec.failover and binding.spec.failover.cluster
    rules = settings.state_preservation.rules if settings and settings.state_preservation else []
    reports = (one.status for one in binding.status.aggregated_status if one.cluster_name == cluster_name)
    status = next(reports, None)
    if rules and status is None:
        raise Error("its state is to be preserved, but the cluster has reported none")
    try:
        return {rule.alias_label_name: json_path.render(rule.json_path, status) for rule in rules}
    except ValueError as error:
        raise Error(f"its state cannot be preserved: {error}") from None


def evict(
    binding: Binding, cluster_name: str, *, graceful: bool, purge_mode: str, state: dict[str, str]
) -> None:
    """Edit a binding that lists the cluster so that it does not."""
    spec = binding.spec
    replicas = next(target.replicas for target in spec.clusters if target.name == cluster_name)
    spec.clusters = [target for target in spec.clusters if target.name != cluster_name]
    if not graceful or any(task.from_cluster == cluster_name for task in spec.graceful_eviction_tasks):
        return
    if spec.failover is not None and spec.failover.cluster is not None:
        purge_mode = spec.failover.cluster.purge_mode or "Gracefully"
    task = GracefulEvictionTask(
        from_cluster=cluster_name, reason="TaintUntolerated", producer="TaintManager", purge_mode=purge_mode
    )
    if replicas is not None and replicas > 0:
        task.replicas = replicas
    if state:
        task.preserved_label_state = state
    spec.graceful_eviction_tasks.append(task)


def workload_of(binding: Binding) -> Unstructured:
    """Enough of the object that a binding places to record an Event on it."""
    named = binding.spec.resource
    metadata = ObjectMeta(name=named.name, namespace=named.namespace or "", uid=named.uid or "")
    return Unstructured(GroupVersionKind.parse(named.api_version, named.kind), metadata=metadata)
