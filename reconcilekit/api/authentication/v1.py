"""The kinds of authentication.k8s.io/v1. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from datetime import datetime

from reconcilekit.model import Model, Resource, field, model, resource

__all__ = [
    "BoundObjectReference",
    "SelfSubjectReview",
    "SelfSubjectReviewStatus",
    "TokenRequest",
    "TokenRequestSpec",
    "TokenRequestStatus",
    "TokenReview",
    "TokenReviewSpec",
    "TokenReviewStatus",
    "UserInfo",
]


@model
class BoundObjectReference(Model):
    api_version: str | None = None
    kind: str | None = None
    name: str | None = None
    uid: str | None = None


@model
class UserInfo(Model):
    extra: dict[str, list[str]] = field(factory=dict)
    groups: list[str] = field(factory=list)
    uid: str | None = None
    username: str | None = None


@model
class SelfSubjectReviewStatus(Model):
    user_info: UserInfo = field(factory=UserInfo)


@resource(
    "authentication.k8s.io/v1",
    plural="selfsubjectreviews",
    namespaced=False,
    status_subresource=False,
)
class SelfSubjectReview(Resource):
    status: SelfSubjectReviewStatus = field(factory=SelfSubjectReviewStatus)


@model
class TokenRequestSpec(Model):
    audiences: list[str] = field(factory=list)
    bound_object_ref: BoundObjectReference | None = None
    expiration_seconds: int | None = None


@model
class TokenRequestStatus(Model):
    expiration_timestamp: datetime | None = None
    token: str = field(default="", repr=False)


@resource("authentication.k8s.io/v1", status_subresource=False)
class TokenRequest(Resource):
    spec: TokenRequestSpec = field(factory=TokenRequestSpec)
    status: TokenRequestStatus = field(factory=TokenRequestStatus)


@model
class TokenReviewSpec(Model):
    audiences: list[str] = field(factory=list)
    token: str = field(repr=False)


@model
class TokenReviewStatus(Model):
    audiences: list[str] = field(factory=list)
    authenticated: bool | None = None
    error: str | None = None
    user: UserInfo = field(factory=UserInfo)


@resource("authentication.k8s.io/v1", plural="tokenreviews", namespaced=False, status_subresource=False)
class TokenReview(Resource):
    spec: TokenReviewSpec = field(factory=TokenReviewSpec, required=True)
    status: TokenReviewStatus = field(factory=TokenReviewStatus)
