"""The self-signed certificates that an operator's replicas share, and when one is added or dropped. No I/O.

As a Secret's data, which is stored and never changes its form: `ca.crt` has each certificate that the API server must
trust, and `SERIAL.key` the key of one that may be served.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta

import attrs

from reconcilekit.extras import needing_extra

with needing_extra("webhook"):
    from cryptography import x509
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_BUNDLE = "ca.crt"
# The API server's clock may be behind ours.
_BACKDATING = timedelta(hours=1)


@attrs.frozen
class Certificate:
    pem: bytes
    serial: str
    issued: datetime
    expires: datetime
    key: bytes | None = attrs.field(repr=False)


@attrs.frozen
class Keyring:
    """The oldest certificate comes first. One without a key is only trusted, for a replica that still serves it."""

    certificates: tuple[Certificate, ...] = ()

    @classmethod
    def of(cls, data: Mapping[str, bytes]) -> "Keyring":
        """What cannot be read is left out, and so gets replaced."""
        try:
            found = x509.load_pem_x509_certificates(data.get(_BUNDLE, b""))
        except ValueError:
            return cls()
        return cls(tuple(_described(each, data.get(f"{each.serial_number:x}.key")) for each in found))

    @property
    def bundle(self) -> bytes:
        return b"".join(each.pem for each in self.certificates)

    @property
    def servable(self) -> list[Certificate]:
        return [each for each in self.certificates if each.key]

    def to_data(self) -> dict[str, bytes]:
        return {_BUNDLE: self.bundle} | {
            f"{each.serial}.key": each.key for each in self.certificates if each.key
        }

    def renewed(
        self, host: str, now: datetime, *, lifetime: timedelta, overlap: timedelta, in_use: Certificate | None
    ) -> "Keyring":
        """With a new certificate once the newest has a third of its life left, and without those that are over.

        If all keys are lost, `in_use` stays trusted for `overlap`, in which the replicas change to the new one.
        """
        kept = [each for each in self.certificates if now < each.expires]
        newest = next((each for each in reversed(kept) if each.key), None)
        if newest is None and in_use and all(each.pem != in_use.pem for each in kept):
            kept.append(attrs.evolve(in_use, key=None))
        if newest is None or newest.expires - now < (newest.expires - newest.issued) / 3:
            kept.append(_issue(host, now, lifetime))
        elif now - newest.issued > overlap:
            kept = [each for each in kept if each.key]
        return Keyring(tuple(kept))


def _described(certificate: x509.Certificate, key: bytes | None) -> Certificate:
    matches = False
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        matches = (
            serialization.load_pem_private_key(key or b"", None).public_key() == certificate.public_key()
        )
    return Certificate(
        pem=certificate.public_bytes(serialization.Encoding.PEM),
        serial=f"{certificate.serial_number:x}",
        issued=certificate.not_valid_before_utc + _BACKDATING,
        expires=certificate.not_valid_after_utc,
        key=key if matches else None,
    )


def _issue(host: str, now: datetime, lifetime: timedelta) -> Certificate:
    key, serial = ec.generate_private_key(ec.SECP256R1()), x509.random_serial_number()
    # Verifiers look a trusted certificate up by its subject, so no two may share one.
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"webhooks-{serial:x}")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), serial, now - _BACKDATING, now + lifetime)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return _described(certificate, pem)
