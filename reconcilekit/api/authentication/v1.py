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
    audiences: list[str] = field(factory=list, required=True)
    bound_object_ref: BoundObjectReference | None = None
    expiration_seconds: int | None = None


@model
class TokenRequestStatus(Model):
    expiration_timestamp: datetime | None = field(default=None, required=True)
    token: str = field(default="", required=True, repr=False)


@resource("authentication.k8s.io/v1", status_subresource=False)
class TokenRequest(Resource):
    spec: TokenRequestSpec = field(factory=TokenRequestSpec, required=True)
    status: TokenRequestStatus = field(factory=TokenRequestStatus)


@model
class TokenReviewSpec(Model):
    audiences: list[str] = field(factory=list)
    token: str | None = field(default=None, repr=False)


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
