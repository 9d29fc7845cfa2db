"""Karmada's kinds, with only the fields that this package reads or writes. The others pass through."""

from datetime import datetime
from typing import Any

from reconcilekit import Condition, Model, Resource, field, find_condition, model, resource
from reconcilekit.api.core.v1 import Taint, Toleration

__all__ = [
    "AggregatedStatus",
    "Binding",
    "BindingSpec",
    "BindingStatus",
    "Cluster",
    "ClusterFailover",
    "ClusterResourceBinding",
    "ClusterSpec",
    "ClusterStatus",
    "Failover",
    "GracefulEvictionTask",
    "ObjectReference",
    "Placement",
    "ResourceBinding",
    "StatePreservation",
    "StatePreservationRule",
    "TargetCluster",
    "Work",
    "WorkSpec",
]


@model
class ClusterSpec(Model):
    """`sync_mode` is `Push` if the control plane calls the cluster, and `Pull` if an agent there calls in."""

    sync_mode: str
    taints: list[Taint] = field(factory=list)


@model
class ClusterStatus(Model):
    """What the agent or Karmada's status controller last reported."""

    conditions: list[Condition] = field(factory=list)


@resource("cluster.karmada.io/v1alpha1", namespaced=False)
class Cluster(Resource):
    """A member of the fleet."""

    spec: ClusterSpec
    status: ClusterStatus = field(factory=ClusterStatus)

    @property
    def ready(self) -> Condition | None:
        """The `Ready` condition, if it was ever reported."""
        return find_condition(self.status.conditions, "Ready")

    @property
    def ready_status(self) -> str | None:
        """`True`, `False` or `Unknown`, or None without the condition."""
        ready = self.ready
        return None if ready is None else ready.status

    @property
    def has_agent(self) -> bool:
        """Whether it is a `Pull` cluster, whose agent renews a Lease and cleans up its Works."""
        return self.spec.sync_mode == "Pull"


@model
class WorkSpec(Model):
    """Nothing in it matters here."""


@resource("work.karmada.io/v1alpha1")
class Work(Resource):
    """Manifests for one cluster, kept in its execution namespace."""

    spec: WorkSpec = field(factory=WorkSpec)


@model
class ObjectReference(Model):
    """The workload that a binding places."""

    api_version: str
    kind: str
    name: str
    namespace: str | None = None
    uid: str | None = None


@model
class TargetCluster(Model):
    """One cluster's share of a workload."""

    name: str
    replicas: int | None = None


@model
class GracefulEvictionTask(Model):
    """Asks Karmada to remove a workload from a cluster that its binding no longer lists."""

    from_cluster: str
    reason: str
    producer: str
    replicas: int | None = None
    purge_mode: str | None = None
    preserved_label_state: dict[str, str] = field(factory=dict)
    creation_timestamp: datetime | None = None
    grace_period_seconds: int | None = None
    suppress_deletion: bool | None = None


@model
class StatePreservationRule(Model):
    """A value in the workload's status, and the label under which its next cluster gets it."""

    alias_label_name: str
    json_path: str


@model
class StatePreservation(Model):
    """What a workload takes along when it fails over."""

    rules: list[StatePreservationRule] = field(factory=list)


@model
class ClusterFailover(Model):
    """A binding's own choice of how to leave a failed cluster."""

    purge_mode: str | None = None
    state_preservation: StatePreservation | None = None


@model
class Failover(Model):
    """A binding's failover settings."""

    cluster: ClusterFailover | None = None


@model
class BindingSpec(Model):
    """The spec of both kinds of binding."""

    resource: ObjectReference
    clusters: list[TargetCluster] = field(factory=list)
    graceful_eviction_tasks: list[GracefulEvictionTask] = field(factory=list)
    failover: Failover | None = None


@model
class AggregatedStatus(Model):
    """How a workload is doing in one cluster."""

    cluster_name: str
    health: str = ""
    status: dict[str, Any] | None = None


@model
class BindingStatus(Model):
    """What the scheduler and the clusters have reported."""

    scheduler_observed_generation: int | None = None
    aggregated_status: list[AggregatedStatus] = field(factory=list)


@model
class Binding(Resource):
    """The base of both kinds of binding."""

    spec: BindingSpec
    status: BindingStatus = field(factory=BindingStatus)


@resource("work.karmada.io/v1alpha2")
class ResourceBinding(Binding):
    """Where a namespaced workload runs."""


@resource("work.karmada.io/v1alpha2", namespaced=False)
class ClusterResourceBinding(Binding):
    """Where a cluster-scoped workload runs."""


@model
class Placement(Model):
    """The JSON in a binding's annotation `policy.karmada.io/applied-placement`."""

    cluster_tolerations: list[Toleration] = field(factory=list)
