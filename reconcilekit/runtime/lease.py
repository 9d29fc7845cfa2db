"""The Lease, as far as an election needs it. It is declared here so that importing the library loads no API group."""

from reconcilekit.model import MicroTime, Model, Resource, field, model, resource

__all__ = ["Lease"]


@model
class LeaseSpec(Model):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    acquire_time: MicroTime | None = None
    renew_time: MicroTime | None = None
    lease_transitions: int = 0


@resource("coordination.k8s.io/v1")
class Lease(Resource):
    spec: LeaseSpec = field(factory=LeaseSpec)
