"""The administrator's kubeconfig of a cluster that has no control-plane provider to make one."""

import asyncio
import base64
from datetime import datetime, timedelta
from typing import Protocol

from reconcilekit import Error, ObjectMeta, set_owner_reference
from reconcilekit.api.core.v1 import Secret
from reconcilekit.controllers.machine.api import Cluster, keys
from reconcilekit.controllers.machine.rules.names import inherited_labels
from reconcilekit.kube_yaml import dump_all, load

_LIFETIME = timedelta(days=365)
_CLOCK_SKEW = timedelta(minutes=5)


class KubeconfigIssuer(Protocol):
    """Makes a workload cluster's kubeconfig."""

    async def issue(
        self, *, cluster_name: str, server: str, ca_certificate: bytes, ca_key: bytes, now: datetime
    ) -> bytes:
        """The text of an administrator's kubeconfig. The authority's certificate and key are PEM."""
        ...


class CertificateIssuer:
    """Signs a client certificate for `kubernetes-admin`, which lasts a year."""

    async def issue(
        self, *, cluster_name: str, server: str, ca_certificate: bytes, ca_key: bytes, now: datetime
    ) -> bytes:
        certificate, key = await asyncio.to_thread(_sign, ca_certificate, ca_key, now)
        user = f"{cluster_name}-admin"
        context = f"{user}@{cluster_name}"
        cluster = {"server": server, "certificate-authority-data": _text(ca_certificate)}
        credentials = {"client-certificate-data": _text(certificate), "client-key-data": _text(key)}
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": cluster_name, "cluster": cluster}],
            "users": [{"name": user, "user": credentials}],
            "contexts": [{"name": context, "context": {"cluster": cluster_name, "user": user}}],
            "current-context": context,
        }
        return dump_all([document]).encode()


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _sign(ca_certificate: bytes, ca_key: bytes, now: datetime) -> tuple[bytes, bytes]:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec, rsa

    authority = x509.load_pem_x509_certificate(ca_certificate)
    signer = serialization.load_pem_private_key(ca_key, password=None)
    if not isinstance(signer, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey):
        raise ValueError("the certificate authority needs an RSA or an ECDSA key")
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string("CN=kubernetes-admin,O=system:masters"))
        .issuer_name(authority.subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.CLIENT_AUTH]), critical=False)
        .sign(signer, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem), private


def renewal_time(secret: Secret, cluster: Cluster) -> datetime | None:
    """Half-way through its client certificate's life. None if it has none, or someone else provided the Secret."""
    if all(owner.uid != cluster.metadata.uid for owner in secret.metadata.owner_references):
        return None
    try:
        [user] = load(secret.data["value"])["users"]
        pem = base64.b64decode(user["user"]["client-certificate-data"])
        from cryptography import x509

        certificate = x509.load_pem_x509_certificate(pem)
    except (LookupError, TypeError, ValueError):
        return None
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return start + (end - start) / 2


async def kubeconfig_secret(
    cluster: Cluster, authority: Secret, issuer: KubeconfigIssuer, now: datetime
) -> Secret:
    if not {"tls.crt", "tls.key"} <= authority.data.keys():
        raise Error(f"Secret {authority.key} needs the keys tls.crt and tls.key")
    name, endpoint = cluster.metadata.name, cluster.spec.control_plane_endpoint
    host = f"[{endpoint.host.strip('[]')}]" if ":" in endpoint.host else endpoint.host
    kubeconfig = await issuer.issue(
        cluster_name=name,
        server=f"https://{host}:{endpoint.port}",
        ca_certificate=authority.data["tls.crt"],
        ca_key=authority.data["tls.key"],
        now=now,
    )
    labels = {keys.CLUSTER_NAME: name, **inherited_labels(cluster)}
    metadata = ObjectMeta(name=f"{name}-kubeconfig", namespace=cluster.metadata.namespace, labels=labels)
    secret = Secret(metadata=metadata, type="cluster.x-k8s.io/secret", data={"value": kubeconfig})
    set_owner_reference(secret, owner=cluster)
    return secret
