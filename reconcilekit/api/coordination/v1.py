"""The kinds of coordination.k8s.io/v1. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from reconcilekit.model import MicroTime, Model, Resource, field, model, resource

__all__ = [
    "Lease",
    "LeaseSpec",
]


@model
class LeaseSpec(Model):
    acquire_time: MicroTime | None = None
    holder_identity: str | None = None
    lease_duration_seconds: int | None = None
    lease_transitions: int | None = None
    preferred_holder: str | None = None
    renew_time: MicroTime | None = None
    strategy: str | None = None


@resource("coordination.k8s.io/v1", plural="leases")
class Lease(Resource):
    spec: LeaseSpec = field(factory=LeaseSpec)
