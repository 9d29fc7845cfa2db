"""The kinds of autoscaling/v1. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from datetime import datetime

from reconcilekit.model import Model, Resource, field, model, resource

__all__ = [
    "CrossVersionObjectReference",
    "HorizontalPodAutoscaler",
    "HorizontalPodAutoscalerSpec",
    "HorizontalPodAutoscalerStatus",
    "Scale",
    "ScaleSpec",
    "ScaleStatus",
]


@model
class CrossVersionObjectReference(Model):
    api_version: str | None = None
    kind: str
    name: str


@model
class HorizontalPodAutoscalerSpec(Model):
    max_replicas: int
    min_replicas: int | None = None
    scale_target_ref: CrossVersionObjectReference = field(factory=CrossVersionObjectReference, required=True)
    target_cpu_utilization_percentage: int | None = field(default=None, name="targetCPUUtilizationPercentage")


@model
class HorizontalPodAutoscalerStatus(Model):
    current_cpu_utilization_percentage: int | None = field(
        default=None,
        name="currentCPUUtilizationPercentage",
    )
    current_replicas: int = field(default=0, required=True)
    desired_replicas: int = field(default=0, required=True)
    last_scale_time: datetime | None = None
    observed_generation: int | None = None


@resource("autoscaling/v1", plural="horizontalpodautoscalers")
class HorizontalPodAutoscaler(Resource):
    spec: HorizontalPodAutoscalerSpec = field(factory=HorizontalPodAutoscalerSpec, required=True)
    status: HorizontalPodAutoscalerStatus = field(factory=HorizontalPodAutoscalerStatus)


@model
class ScaleSpec(Model):
    replicas: int = 0


@model
class ScaleStatus(Model):
    replicas: int = field(default=0, required=True)
    selector: str | None = None


@resource("autoscaling/v1", status_subresource=False)
class Scale(Resource):
    spec: ScaleSpec = field(factory=ScaleSpec)
    status: ScaleStatus = field(factory=ScaleStatus)
