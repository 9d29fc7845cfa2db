"""Finds a cluster's bindings, reads what they tolerate, and takes the cluster out of them."""

from typing import Any

import msgspec

from reconcilekit import FieldError, GroupVersionKind, Manager, ObjectMeta, Reader, Unstructured
from reconcilekit.api.core.v1 import Toleration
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

    A second call does nothing.
    """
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


def evict(binding: Binding, cluster_name: str, *, graceful: bool, purge_mode: str) -> None:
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
    spec.graceful_eviction_tasks.append(task)


def workload_of(binding: Binding) -> Unstructured:
    """Enough of the object that a binding places to record an Event on it."""
    named = binding.spec.resource
    metadata = ObjectMeta(name=named.name, namespace=named.namespace or "", uid=named.uid or "")
    return Unstructured(GroupVersionKind.parse(named.api_version, named.kind), metadata=metadata)
