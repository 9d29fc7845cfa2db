"""The kinds of networking.k8s.io/v1. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from reconcilekit.api.deferred import DeferredModule
from reconcilekit.model import Condition, LabelSelector, Model, Resource, field, model, resource

if TYPE_CHECKING:
    import reconcilekit.api.core.v1 as core_v1
else:
    core_v1 = DeferredModule("reconcilekit.api.core.v1")

__all__ = [
    "HTTPIngressPath",
    "HTTPIngressRuleValue",
    "IPAddress",
    "IPAddressSpec",
    "IPBlock",
    "Ingress",
    "IngressBackend",
    "IngressClass",
    "IngressClassParametersReference",
    "IngressClassSpec",
    "IngressLoadBalancerIngress",
    "IngressLoadBalancerStatus",
    "IngressPortStatus",
    "IngressRule",
    "IngressServiceBackend",
    "IngressSpec",
    "IngressStatus",
    "IngressTLS",
    "NetworkPolicy",
    "NetworkPolicyEgressRule",
    "NetworkPolicyIngressRule",
    "NetworkPolicyPeer",
    "NetworkPolicyPort",
    "NetworkPolicySpec",
    "ParentReference",
    "ServiceBackendPort",
    "ServiceCIDR",
    "ServiceCIDRSpec",
    "ServiceCIDRStatus",
]


@model
class ServiceBackendPort(Model):
    name: str | None = None
    number: int | None = None


@model
class IngressServiceBackend(Model):
    name: str
    port: ServiceBackendPort = field(factory=ServiceBackendPort)


@model
class IngressBackend(Model):
    resource: core_v1.TypedLocalObjectReference | None = None
    service: IngressServiceBackend | None = None


@model
class HTTPIngressPath(Model):
    backend: IngressBackend = field(factory=IngressBackend, required=True)
    path: str | None = None
    path_type: str


@model
class HTTPIngressRuleValue(Model):
    paths: list[HTTPIngressPath] = field(factory=list, required=True)


@model
class ParentReference(Model):
    group: str | None = None
    name: str
    namespace: str | None = None
    resource: str


@model
class IPAddressSpec(Model):
    parent_ref: ParentReference = field(factory=ParentReference, required=True)


@resource("networking.k8s.io/v1", plural="ipaddresses", namespaced=False)
class IPAddress(Resource):
    spec: IPAddressSpec = field(factory=IPAddressSpec, required=True)


@model
class IPBlock(Model):
    cidr: str
    except_: list[str] = field(factory=list)


@model
class IngressRule(Model):
    host: str | None = None
    http: HTTPIngressRuleValue | None = None


@model
class IngressTLS(Model):
    hosts: list[str] = field(factory=list)
    secret_name: str | None = None


@model
class IngressSpec(Model):
    default_backend: IngressBackend | None = None
    ingress_class_name: str | None = None
    rules: list[IngressRule] = field(factory=list)
    tls: list[IngressTLS] = field(factory=list)


@model
class IngressPortStatus(Model):
    error: str | None = None
    port: int = field(default=0, required=True)
    protocol: str = field(default="", required=True)


@model
class IngressLoadBalancerIngress(Model):
    hostname: str | None = None
    ip: str | None = None
    ports: list[IngressPortStatus] = field(factory=list)


@model
class IngressLoadBalancerStatus(Model):
    ingress: list[IngressLoadBalancerIngress] = field(factory=list)


@model
class IngressStatus(Model):
    load_balancer: IngressLoadBalancerStatus = field(factory=IngressLoadBalancerStatus)


@resource("networking.k8s.io/v1", plural="ingresses")
class Ingress(Resource):
    spec: IngressSpec = field(factory=IngressSpec)
    status: IngressStatus = field(factory=IngressStatus)


@model
class IngressClassParametersReference(Model):
    api_group: str | None = None
    kind: str
    name: str
    namespace: str | None = None
    scope: str | None = None


@model
class IngressClassSpec(Model):
    controller: str | None = None
    parameters: IngressClassParametersReference | None = None


@resource("networking.k8s.io/v1", plural="ingressclasses", namespaced=False)
class IngressClass(Resource):
    spec: IngressClassSpec = field(factory=IngressClassSpec)


@model
class NetworkPolicyPort(Model):
    end_port: int | None = None
    port: int | str | None = None
    protocol: str | None = None


@model
class NetworkPolicyPeer(Model):
    ip_block: IPBlock | None = None
    namespace_selector: LabelSelector | None = None
    pod_selector: LabelSelector | None = None


@model
class NetworkPolicyEgressRule(Model):
    ports: list[NetworkPolicyPort] = field(factory=list)
    to: list[NetworkPolicyPeer] = field(factory=list)


@model
class NetworkPolicyIngressRule(Model):
    from_: list[NetworkPolicyPeer] = field(factory=list)
    ports: list[NetworkPolicyPort] = field(factory=list)


@model
class NetworkPolicySpec(Model):
    egress: list[NetworkPolicyEgressRule] = field(factory=list)
    ingress: list[NetworkPolicyIngressRule] = field(factory=list)
    pod_selector: LabelSelector = field(factory=LabelSelector)
    policy_types: list[str] = field(factory=list)


@resource("networking.k8s.io/v1", plural="networkpolicies")
class NetworkPolicy(Resource):
    spec: NetworkPolicySpec = field(factory=NetworkPolicySpec)


@model
class ServiceCIDRSpec(Model):
    cidrs: list[str] = field(factory=list)


@model
class ServiceCIDRStatus(Model):
    conditions: list[Condition] = field(factory=list, list_map_keys=["type"])


@resource("networking.k8s.io/v1", plural="servicecidrs", namespaced=False)
class ServiceCIDR(Resource):
    spec: ServiceCIDRSpec = field(factory=ServiceCIDRSpec)
    status: ServiceCIDRStatus = field(factory=ServiceCIDRStatus)
