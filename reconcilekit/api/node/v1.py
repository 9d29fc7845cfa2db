"""The kinds of node.k8s.io/v1. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from reconcilekit.api.deferred import DeferredModule
from reconcilekit.model import Model, Quantity, Resource, field, model, resource

if TYPE_CHECKING:
    import reconcilekit.api.core.v1 as core_v1
else:
    core_v1 = DeferredModule("reconcilekit.api.core.v1")

__all__ = [
    "Overhead",
    "RuntimeClass",
    "Scheduling",
]


@model
class Overhead(Model):
    pod_fixed: dict[str, Quantity] = field(factory=dict)


@model
class Scheduling(Model):
    node_selector: dict[str, str] = field(factory=dict)
    tolerations: list[core_v1.Toleration] = field(factory=list)


@resource("node.k8s.io/v1", plural="runtimeclasses", namespaced=False)
class RuntimeClass(Resource):
    handler: str
    overhead: Overhead | None = None
    scheduling: Scheduling | None = None
