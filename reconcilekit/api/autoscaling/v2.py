"""The kinds of autoscaling/v2. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from datetime import datetime

from reconcilekit.model import LabelSelector, Model, Quantity, Resource, field, model, resource

__all__ = [
    "ContainerResourceMetricSource",
    "ContainerResourceMetricStatus",
    "CrossVersionObjectReference",
    "ExternalMetricSource",
    "ExternalMetricStatus",
    "HPAScalingPolicy",
    "HPAScalingRules",
    "HorizontalPodAutoscaler",
    "HorizontalPodAutoscalerBehavior",
    "HorizontalPodAutoscalerCondition",
    "HorizontalPodAutoscalerSpec",
    "HorizontalPodAutoscalerStatus",
    "MetricIdentifier",
    "MetricSpec",
    "MetricStatus",
    "MetricTarget",
    "MetricValueStatus",
    "ObjectMetricSource",
    "ObjectMetricStatus",
    "PodsMetricSource",
    "PodsMetricStatus",
    "ResourceMetricSource",
    "ResourceMetricStatus",
]


@model
class MetricTarget(Model):
    average_utilization: int | None = None
    average_value: Quantity | None = None
    type: str
    value: Quantity | None = None


@model
class ContainerResourceMetricSource(Model):
    container: str
    name: str
    target: MetricTarget = field(factory=MetricTarget, required=True)


@model
class MetricValueStatus(Model):
    average_utilization: int | None = None
    average_value: Quantity | None = None
    value: Quantity | None = None


@model
class ContainerResourceMetricStatus(Model):
    container: str = field(default="", required=True)
    current: MetricValueStatus = field(factory=MetricValueStatus, required=True)
    name: str = field(default="", required=True)


@model
class CrossVersionObjectReference(Model):
    api_version: str | None = None
    kind: str
    name: str


@model
class MetricIdentifier(Model):
    name: str
    selector: LabelSelector | None = None


@model
class ExternalMetricSource(Model):
    metric: MetricIdentifier = field(factory=MetricIdentifier, required=True)
    target: MetricTarget = field(factory=MetricTarget, required=True)


@model
class ExternalMetricStatus(Model):
    current: MetricValueStatus = field(factory=MetricValueStatus, required=True)
    metric: MetricIdentifier = field(factory=MetricIdentifier, required=True)


@model
class HPAScalingPolicy(Model):
    period_seconds: int
    type: str
    value: int


@model
class HPAScalingRules(Model):
    policies: list[HPAScalingPolicy] = field(factory=list)
    select_policy: str | None = None
    stabilization_window_seconds: int | None = None
    tolerance: Quantity | None = None


@model
class HorizontalPodAutoscalerBehavior(Model):
    scale_down: HPAScalingRules | None = None
    scale_up: HPAScalingRules | None = None


@model
class ObjectMetricSource(Model):
    described_object: CrossVersionObjectReference = field(factory=CrossVersionObjectReference, required=True)
    metric: MetricIdentifier = field(factory=MetricIdentifier, required=True)
    target: MetricTarget = field(factory=MetricTarget, required=True)


@model
class PodsMetricSource(Model):
    metric: MetricIdentifier = field(factory=MetricIdentifier, required=True)
    target: MetricTarget = field(factory=MetricTarget, required=True)


@model
class ResourceMetricSource(Model):
    name: str
    target: MetricTarget = field(factory=MetricTarget, required=True)


@model
class MetricSpec(Model):
    container_resource: ContainerResourceMetricSource | None = None
    external: ExternalMetricSource | None = None
    object: ObjectMetricSource | None = None
    pods: PodsMetricSource | None = None
    resource: ResourceMetricSource | None = None
    type: str


@model
class HorizontalPodAutoscalerSpec(Model):
    behavior: HorizontalPodAutoscalerBehavior | None = None
    max_replicas: int
    metrics: list[MetricSpec] = field(factory=list)
    min_replicas: int | None = None
    scale_target_ref: CrossVersionObjectReference = field(factory=CrossVersionObjectReference, required=True)


@model
class HorizontalPodAutoscalerCondition(Model):
    last_transition_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str
    type: str


@model
class ObjectMetricStatus(Model):
    current: MetricValueStatus = field(factory=MetricValueStatus, required=True)
    described_object: CrossVersionObjectReference = field(factory=CrossVersionObjectReference, required=True)
    metric: MetricIdentifier = field(factory=MetricIdentifier, required=True)


@model
class PodsMetricStatus(Model):
    current: MetricValueStatus = field(factory=MetricValueStatus, required=True)
    metric: MetricIdentifier = field(factory=MetricIdentifier, required=True)


@model
class ResourceMetricStatus(Model):
    current: MetricValueStatus = field(factory=MetricValueStatus, required=True)
    name: str = field(default="", required=True)


@model
class MetricStatus(Model):
    container_resource: ContainerResourceMetricStatus | None = None
    external: ExternalMetricStatus | None = None
    object: ObjectMetricStatus | None = None
    pods: PodsMetricStatus | None = None
    resource: ResourceMetricStatus | None = None
    type: str = field(default="", required=True)


@model
class HorizontalPodAutoscalerStatus(Model):
    conditions: list[HorizontalPodAutoscalerCondition] = field(factory=list, list_map_keys=["type"])
    current_metrics: list[MetricStatus] = field(factory=list)
    current_replicas: int | None = None
    desired_replicas: int = field(default=0, required=True)
    last_scale_time: datetime | None = None
    observed_generation: int | None = None


@resource("autoscaling/v2", plural="horizontalpodautoscalers")
class HorizontalPodAutoscaler(Resource):
    spec: HorizontalPodAutoscalerSpec = field(factory=HorizontalPodAutoscalerSpec, required=True)
    status: HorizontalPodAutoscalerStatus = field(factory=HorizontalPodAutoscalerStatus)
