"""TLS contexts that accept what kubectl accepts, made from PEM held in memory."""

import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs

from reconcilekit.client.connection.secrecy import Confidential
from reconcilekit.client.errors import ConfigError


@attrs.frozen(kw_only=True, repr=False)
class Pems(Confidential):
    """Without an `authority`, the system's are trusted."""

    authority: bytes | None = None
    certificate: bytes | None = None
    key: bytes | None = None


class _NamingContext(ssl.SSLContext):
    """Expects one name of every server, for connectors that do not pass `server_hostname` on."""

    server_name: str

    def wrap_bio(self, incoming: ssl.MemoryBIO, outgoing: ssl.MemoryBIO, *_: Any, **__: Any) -> ssl.SSLObject:
        return super().wrap_bio(incoming, outgoing, server_hostname=self.server_name)


def make_context(
    pems: Pems, *, insecure: bool, origin: str, server_name: str | None = None
) -> ssl.SSLContext:
    # Not create_default_context: since Python 3.13 its strict flag rejects the CAs of many older clusters.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if server_name:
        context = _NamingContext(ssl.PROTOCOL_TLS_CLIENT)
        context.server_name = server_name
    # A kubeconfig may name an intermediate, or the server's own certificate, as its authority.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif pems.authority is None:
        context.load_default_certs()
    else:
        try:
            context.load_verify_locations(cadata=pems.authority.decode("ascii", errors="ignore"))
        except (ssl.SSLError, ValueError):
            raise ConfigError(
                f"{origin}: the certificate authority holds no valid certificate; give it in PEM form"
            ) from None
    if pems.certificate is not None:
        try:
            with _briefly_as_file(pems.certificate + b"\n" + (pems.key or b"")) as path:
                # Without a password, OpenSSL would prompt on the terminal for an encrypted key.
                context.load_cert_chain(path, password="")
        except ssl.SSLError:
            raise ConfigError(
                f"{origin}: the client certificate and key cannot be used; "
                "give a matching pair in PEM form, with the key not encrypted"
            ) from None
    return context


@contextmanager
def _briefly_as_file(content: bytes) -> Iterator[Path]:
    """The ssl module takes a key only from a file, and many pods have no writable folder."""
    if hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("client-key"), "wb") as file:
            file.write(content)
            file.flush()
            yield Path(f"/proc/self/fd/{file.fileno()}")
    else:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "client.pem")
            path.write_bytes(content)
            yield path
