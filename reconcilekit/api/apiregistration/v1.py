"""The kinds of apiregistration.k8s.io/v1. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from datetime import datetime

from reconcilekit.model import Model, Resource, field, model, resource

__all__ = [
    "APIService",
    "APIServiceCondition",
    "APIServiceSpec",
    "APIServiceStatus",
    "ServiceReference",
]


@model
class ServiceReference(Model):
    name: str | None = None
    namespace: str | None = None
    port: int | None = None


@model
class APIServiceSpec(Model):
    ca_bundle: bytes | None = None
    group: str | None = None
    group_priority_minimum: int
    insecure_skip_tls_verify: bool | None = field(default=None, name="insecureSkipTLSVerify")
    service: ServiceReference | None = None
    version: str | None = None
    version_priority: int


@model
class APIServiceCondition(Model):
    last_transition_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str
    type: str


@model
class APIServiceStatus(Model):
    conditions: list[APIServiceCondition] = field(factory=list, list_map_keys=["type"])


@resource("apiregistration.k8s.io/v1", plural="apiservices", namespaced=False)
class APIService(Resource):
    spec: APIServiceSpec = field(factory=APIServiceSpec)
    status: APIServiceStatus = field(factory=APIServiceStatus)
