"""The kinds of rbac.authorization.k8s.io/v1. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from reconcilekit.model import LabelSelector, Model, Resource, field, model, resource

__all__ = [
    "AggregationRule",
    "ClusterRole",
    "ClusterRoleBinding",
    "PolicyRule",
    "Role",
    "RoleBinding",
    "RoleRef",
    "Subject",
]


@model
class AggregationRule(Model):
    cluster_role_selectors: list[LabelSelector] = field(factory=list)


@model
class PolicyRule(Model):
    api_groups: list[str] = field(factory=list)
    non_resource_urls: list[str] = field(factory=list, name="nonResourceURLs")
    resource_names: list[str] = field(factory=list)
    resources: list[str] = field(factory=list)
    verbs: list[str] = field(factory=list, required=True)


@resource("rbac.authorization.k8s.io/v1", plural="clusterroles", namespaced=False)
class ClusterRole(Resource):
    aggregation_rule: AggregationRule | None = None
    rules: list[PolicyRule] = field(factory=list)


@model
class RoleRef(Model):
    api_group: str = ""
    kind: str
    name: str


@model
class Subject(Model):
    api_group: str | None = None
    kind: str
    name: str
    namespace: str | None = None


@resource("rbac.authorization.k8s.io/v1", plural="clusterrolebindings", namespaced=False)
class ClusterRoleBinding(Resource):
    role_ref: RoleRef = field(factory=RoleRef, required=True)
    subjects: list[Subject] = field(factory=list)


@resource("rbac.authorization.k8s.io/v1", plural="roles")
class Role(Resource):
    rules: list[PolicyRule] = field(factory=list)


@resource("rbac.authorization.k8s.io/v1", plural="rolebindings")
class RoleBinding(Resource):
    role_ref: RoleRef = field(factory=RoleRef, required=True)
    subjects: list[Subject] = field(factory=list)
