"""The kinds of policy/v1. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from datetime import datetime

from reconcilekit.model import Condition, LabelSelector, Model, Resource, field, model, resource

__all__ = [
    "DeleteOptions",
    "Eviction",
    "PodDisruptionBudget",
    "PodDisruptionBudgetSpec",
    "PodDisruptionBudgetStatus",
    "Preconditions",
]


@model
class Preconditions(Model):
    resource_version: str | None = None
    uid: str | None = None


@model
class DeleteOptions(Model):
    api_version: str | None = None
    dry_run: list[str] = field(factory=list)
    grace_period_seconds: int | None = None
    ignore_store_read_error_with_cluster_breaking_potential: bool | None = None
    kind: str | None = None
    orphan_dependents: bool | None = None
    preconditions: Preconditions | None = None
    propagation_policy: str | None = None


@resource("policy/v1")
class Eviction(Resource):
    delete_options: DeleteOptions | None = None


@model
class PodDisruptionBudgetSpec(Model):
    max_unavailable: int | str | None = None
    min_available: int | str | None = None
    selector: LabelSelector | None = None
    unhealthy_pod_eviction_policy: str | None = None


@model
class PodDisruptionBudgetStatus(Model):
    conditions: list[Condition] = field(factory=list, list_map_keys=["type"])
    current_healthy: int = 0
    desired_healthy: int = 0
    disrupted_pods: dict[str, datetime] = field(factory=dict)
    disruptions_allowed: int = 0
    expected_pods: int = 0
    observed_generation: int | None = None


@resource("policy/v1", plural="poddisruptionbudgets")
class PodDisruptionBudget(Resource):
    spec: PodDisruptionBudgetSpec = field(factory=PodDisruptionBudgetSpec)
    status: PodDisruptionBudgetStatus = field(factory=PodDisruptionBudgetStatus)
