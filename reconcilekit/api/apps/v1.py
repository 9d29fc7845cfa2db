"""The kinds of apps/v1. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any

from reconcilekit.api.deferred import DeferredModule
from reconcilekit.model import LabelSelector, Model, Resource, field, model, resource

if TYPE_CHECKING:
    import reconcilekit.api.core.v1 as core_v1
else:
    core_v1 = DeferredModule("reconcilekit.api.core.v1")

__all__ = [
    "ControllerRevision",
    "DaemonSet",
    "DaemonSetCondition",
    "DaemonSetSpec",
    "DaemonSetStatus",
    "DaemonSetUpdateStrategy",
    "Deployment",
    "DeploymentCondition",
    "DeploymentSpec",
    "DeploymentStatus",
    "DeploymentStrategy",
    "ReplicaSet",
    "ReplicaSetCondition",
    "ReplicaSetSpec",
    "ReplicaSetStatus",
    "RollingUpdateDaemonSet",
    "RollingUpdateDeployment",
    "RollingUpdateStatefulSetStrategy",
    "StatefulSet",
    "StatefulSetCondition",
    "StatefulSetOrdinals",
    "StatefulSetPersistentVolumeClaimRetentionPolicy",
    "StatefulSetSpec",
    "StatefulSetStatus",
    "StatefulSetUpdateStrategy",
]


@resource("apps/v1", plural="controllerrevisions")
class ControllerRevision(Resource):
    data: dict[str, Any] = field(factory=dict)
    revision: int


@model
class RollingUpdateDaemonSet(Model):
    max_surge: int | str | None = None
    max_unavailable: int | str | None = None


@model
class DaemonSetUpdateStrategy(Model):
    rolling_update: RollingUpdateDaemonSet | None = None
    type: str | None = None


@model
class DaemonSetSpec(Model):
    min_ready_seconds: int | None = None
    revision_history_limit: int | None = None
    selector: LabelSelector = field(factory=LabelSelector, required=True)
    template: core_v1.PodTemplateSpec = field(
        factory=lambda: core_v1.PodTemplateSpec.from_dict({}),
        required=True,
    )
    update_strategy: DaemonSetUpdateStrategy = field(factory=DaemonSetUpdateStrategy)


@model
class DaemonSetCondition(Model):
    last_transition_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str
    type: str


@model
class DaemonSetStatus(Model):
    collision_count: int | None = None
    conditions: list[DaemonSetCondition] = field(factory=list, list_map_keys=["type"])
    current_number_scheduled: int = field(default=0, required=True)
    desired_number_scheduled: int = field(default=0, required=True)
    number_available: int | None = None
    number_misscheduled: int = field(default=0, required=True)
    number_ready: int = field(default=0, required=True)
    number_unavailable: int | None = None
    observed_generation: int | None = None
    updated_number_scheduled: int | None = None


@resource("apps/v1", plural="daemonsets")
class DaemonSet(Resource):
    spec: DaemonSetSpec = field(factory=DaemonSetSpec)
    status: DaemonSetStatus = field(factory=DaemonSetStatus)


@model
class RollingUpdateDeployment(Model):
    max_surge: int | str | None = None
    max_unavailable: int | str | None = None


@model
class DeploymentStrategy(Model):
    rolling_update: RollingUpdateDeployment | None = None
    type: str | None = None


@model
class DeploymentSpec(Model):
    min_ready_seconds: int | None = None
    paused: bool | None = None
    progress_deadline_seconds: int | None = None
    replicas: int | None = None
    revision_history_limit: int | None = None
    selector: LabelSelector = field(factory=LabelSelector, required=True)
    strategy: DeploymentStrategy = field(factory=DeploymentStrategy)
    template: core_v1.PodTemplateSpec = field(
        factory=lambda: core_v1.PodTemplateSpec.from_dict({}),
        required=True,
    )


@model
class DeploymentCondition(Model):
    last_transition_time: datetime | None = None
    last_update_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str
    type: str


@model
class DeploymentStatus(Model):
    available_replicas: int | None = None
    collision_count: int | None = None
    conditions: list[DeploymentCondition] = field(factory=list, list_map_keys=["type"])
    observed_generation: int | None = None
    ready_replicas: int | None = None
    replicas: int | None = None
    terminating_replicas: int | None = None
    unavailable_replicas: int | None = None
    updated_replicas: int | None = None


@resource("apps/v1", plural="deployments")
class Deployment(Resource):
    spec: DeploymentSpec = field(factory=DeploymentSpec)
    status: DeploymentStatus = field(factory=DeploymentStatus)


@model
class ReplicaSetSpec(Model):
    min_ready_seconds: int | None = None
    replicas: int | None = None
    selector: LabelSelector = field(factory=LabelSelector, required=True)
    template: core_v1.PodTemplateSpec = field(factory=lambda: core_v1.PodTemplateSpec.from_dict({}))


@model
class ReplicaSetCondition(Model):
    last_transition_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str
    type: str


@model
class ReplicaSetStatus(Model):
    available_replicas: int | None = None
    conditions: list[ReplicaSetCondition] = field(factory=list, list_map_keys=["type"])
    fully_labeled_replicas: int | None = None
    observed_generation: int | None = None
    ready_replicas: int | None = None
    replicas: int = field(default=0, required=True)
    terminating_replicas: int | None = None


@resource("apps/v1", plural="replicasets")
class ReplicaSet(Resource):
    spec: ReplicaSetSpec = field(factory=ReplicaSetSpec)
    status: ReplicaSetStatus = field(factory=ReplicaSetStatus)


@model
class RollingUpdateStatefulSetStrategy(Model):
    max_unavailable: int | str | None = None
    partition: int | None = None


@model
class StatefulSetOrdinals(Model):
    start: int = 0


@model
class StatefulSetPersistentVolumeClaimRetentionPolicy(Model):
    when_deleted: str | None = None
    when_scaled: str | None = None


@model
class StatefulSetUpdateStrategy(Model):
    rolling_update: RollingUpdateStatefulSetStrategy | None = None
    type: str | None = None


@model
class StatefulSetSpec(Model):
    min_ready_seconds: int | None = None
    ordinals: StatefulSetOrdinals | None = None
    persistent_volume_claim_retention_policy: StatefulSetPersistentVolumeClaimRetentionPolicy | None = None
    pod_management_policy: str | None = None
    replicas: int | None = None
    revision_history_limit: int | None = None
    selector: LabelSelector = field(factory=LabelSelector, required=True)
    service_name: str = ""
    template: core_v1.PodTemplateSpec = field(
        factory=lambda: core_v1.PodTemplateSpec.from_dict({}),
        required=True,
    )
    update_strategy: StatefulSetUpdateStrategy = field(factory=StatefulSetUpdateStrategy)
    volume_claim_templates: list[core_v1.PersistentVolumeClaim] = field(factory=list)


@model
class StatefulSetCondition(Model):
    last_transition_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str
    type: str


@model
class StatefulSetStatus(Model):
    available_replicas: int = 0
    collision_count: int | None = None
    conditions: list[StatefulSetCondition] = field(factory=list, list_map_keys=["type"])
    current_replicas: int | None = None
    current_revision: str | None = None
    observed_generation: int | None = None
    ready_replicas: int | None = None
    replicas: int = field(default=0, required=True)
    update_revision: str | None = None
    updated_replicas: int | None = None


@resource("apps/v1", plural="statefulsets")
class StatefulSet(Resource):
    spec: StatefulSetSpec = field(factory=StatefulSetSpec)
    status: StatefulSetStatus = field(factory=StatefulSetStatus)
