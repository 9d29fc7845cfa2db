"""The kinds of scheduling.k8s.io/v1. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from reconcilekit.model import Resource, resource

__all__ = [
    "PriorityClass",
]


@resource("scheduling.k8s.io/v1", plural="priorityclasses", namespaced=False)
class PriorityClass(Resource):
    description: str | None = None
    global_default: bool | None = None
    preemption_policy: str | None = None
    value: int = 0
