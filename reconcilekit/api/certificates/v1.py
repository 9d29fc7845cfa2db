"""The kinds of certificates.k8s.io/v1. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from datetime import datetime

from reconcilekit.model import Model, Resource, field, model, resource

__all__ = [
    "CertificateSigningRequest",
    "CertificateSigningRequestCondition",
    "CertificateSigningRequestSpec",
    "CertificateSigningRequestStatus",
]


@model
class CertificateSigningRequestSpec(Model):
    expiration_seconds: int | None = None
    extra: dict[str, list[str]] = field(factory=dict)
    groups: list[str] = field(factory=list)
    request: bytes
    signer_name: str
    uid: str | None = None
    usages: list[str] = field(factory=list)
    username: str | None = None


@model
class CertificateSigningRequestCondition(Model):
    last_transition_time: datetime | None = None
    last_update_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str
    type: str


@model
class CertificateSigningRequestStatus(Model):
    certificate: bytes | None = None
    conditions: list[CertificateSigningRequestCondition] = field(factory=list, list_map_keys=["type"])


@resource("certificates.k8s.io/v1", plural="certificatesigningrequests", namespaced=False)
class CertificateSigningRequest(Resource):
    spec: CertificateSigningRequestSpec = field(factory=CertificateSigningRequestSpec, required=True)
    status: CertificateSigningRequestStatus = field(factory=CertificateSigningRequestStatus)
