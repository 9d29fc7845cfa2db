"""The kinds of discovery.k8s.io/v1. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from reconcilekit.api.deferred import DeferredModule
from reconcilekit.model import Model, Resource, field, model, resource

if TYPE_CHECKING:
    import reconcilekit.api.core.v1 as core_v1
else:
    core_v1 = DeferredModule("reconcilekit.api.core.v1")

__all__ = [
    "Endpoint",
    "EndpointConditions",
    "EndpointHints",
    "EndpointPort",
    "EndpointSlice",
    "ForNode",
    "ForZone",
]


@model
class EndpointConditions(Model):
    ready: bool | None = None
    serving: bool | None = None
    terminating: bool | None = None


@model
class ForNode(Model):
    name: str


@model
class ForZone(Model):
    name: str


@model
class EndpointHints(Model):
    for_nodes: list[ForNode] = field(factory=list)
    for_zones: list[ForZone] = field(factory=list)


@model
class Endpoint(Model):
    addresses: list[str] = field(factory=list, required=True, list_type="set")
    conditions: EndpointConditions = field(factory=EndpointConditions)
    deprecated_topology: dict[str, str] = field(factory=dict)
    hints: EndpointHints | None = None
    hostname: str | None = None
    node_name: str | None = None
    target_ref: core_v1.ObjectReference | None = None
    zone: str | None = None


@model
class EndpointPort(Model):
    app_protocol: str | None = None
    name: str | None = None
    port: int | None = None
    protocol: str | None = None


@resource("discovery.k8s.io/v1", plural="endpointslices")
class EndpointSlice(Resource):
    address_type: str
    endpoints: list[Endpoint] = field(factory=list)
    ports: list[EndpointPort] = field(factory=list)
