"""The kinds of authorization.k8s.io/v1. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from reconcilekit.model import LabelSelectorRequirement, Model, Resource, field, model, resource

__all__ = [
    "FieldSelectorAttributes",
    "FieldSelectorRequirement",
    "LabelSelectorAttributes",
    "LocalSubjectAccessReview",
    "NonResourceAttributes",
    "NonResourceRule",
    "ResourceAttributes",
    "ResourceRule",
    "SelfSubjectAccessReview",
    "SelfSubjectAccessReviewSpec",
    "SelfSubjectRulesReview",
    "SelfSubjectRulesReviewSpec",
    "SubjectAccessReview",
    "SubjectAccessReviewSpec",
    "SubjectAccessReviewStatus",
    "SubjectRulesReviewStatus",
]


@model
class FieldSelectorRequirement(Model):
    key: str
    operator: str
    values: list[str] = field(factory=list)


@model
class FieldSelectorAttributes(Model):
    raw_selector: str | None = None
    requirements: list[FieldSelectorRequirement] = field(factory=list)


@model
class LabelSelectorAttributes(Model):
    raw_selector: str | None = None
    requirements: list[LabelSelectorRequirement] = field(factory=list)


@model
class NonResourceAttributes(Model):
    path: str | None = None
    verb: str | None = None


@model
class ResourceAttributes(Model):
    field_selector: FieldSelectorAttributes | None = None
    group: str | None = None
    label_selector: LabelSelectorAttributes | None = None
    name: str | None = None
    namespace: str | None = None
    resource: str | None = None
    subresource: str | None = None
    verb: str | None = None
    version: str | None = None


@model
class SubjectAccessReviewSpec(Model):
    extra: dict[str, list[str]] = field(factory=dict)
    groups: list[str] = field(factory=list)
    non_resource_attributes: NonResourceAttributes | None = None
    resource_attributes: ResourceAttributes | None = None
    uid: str | None = None
    user: str | None = None


@model
class SubjectAccessReviewStatus(Model):
    allowed: bool = field(default=False, required=True)
    denied: bool | None = None
    evaluation_error: str | None = None
    reason: str | None = None


@resource("authorization.k8s.io/v1", plural="localsubjectaccessreviews", status_subresource=False)
class LocalSubjectAccessReview(Resource):
    spec: SubjectAccessReviewSpec = field(factory=SubjectAccessReviewSpec, required=True)
    status: SubjectAccessReviewStatus = field(factory=SubjectAccessReviewStatus)


@model
class NonResourceRule(Model):
    non_resource_urls: list[str] = field(factory=list, name="nonResourceURLs")
    verbs: list[str] = field(factory=list, required=True)


@model
class ResourceRule(Model):
    api_groups: list[str] = field(factory=list)
    resource_names: list[str] = field(factory=list)
    resources: list[str] = field(factory=list)
    verbs: list[str] = field(factory=list, required=True)


@model
class SelfSubjectAccessReviewSpec(Model):
    non_resource_attributes: NonResourceAttributes | None = None
    resource_attributes: ResourceAttributes | None = None


@resource(
    "authorization.k8s.io/v1",
    plural="selfsubjectaccessreviews",
    namespaced=False,
    status_subresource=False,
)
class SelfSubjectAccessReview(Resource):
    spec: SelfSubjectAccessReviewSpec = field(factory=SelfSubjectAccessReviewSpec, required=True)
    status: SubjectAccessReviewStatus = field(factory=SubjectAccessReviewStatus)


@model
class SelfSubjectRulesReviewSpec(Model):
    namespace: str | None = None


@model
class SubjectRulesReviewStatus(Model):
    evaluation_error: str | None = None
    incomplete: bool = field(default=False, required=True)
    non_resource_rules: list[NonResourceRule] = field(factory=list, required=True)
    resource_rules: list[ResourceRule] = field(factory=list, required=True)


@resource(
    "authorization.k8s.io/v1",
    plural="selfsubjectrulesreviews",
    namespaced=False,
    status_subresource=False,
)
class SelfSubjectRulesReview(Resource):
    spec: SelfSubjectRulesReviewSpec = field(factory=SelfSubjectRulesReviewSpec, required=True)
    status: SubjectRulesReviewStatus = field(factory=SubjectRulesReviewStatus)


@resource(
    "authorization.k8s.io/v1",
    plural="subjectaccessreviews",
    namespaced=False,
    status_subresource=False,
)
class SubjectAccessReview(Resource):
    spec: SubjectAccessReviewSpec = field(factory=SubjectAccessReviewSpec, required=True)
    status: SubjectAccessReviewStatus = field(factory=SubjectAccessReviewStatus)
