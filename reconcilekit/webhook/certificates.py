"""Keeps the serving certificate current, as cert-manager or a kubelet replaces its files."""

import asyncio
import ssl
from datetime import timedelta
from pathlib import Path

from reconcilekit.client import ConfigError
from reconcilekit.logs import get_logger
from reconcilekit.metrics import Metrics

log = get_logger(__name__)


class ServingContext:
    """Each handshake goes on with the pair that was loaded last."""

    def __init__(self, client_ca: Path | None) -> None:
        self._client_ca = client_ca
        self._current: ssl.SSLContext | None = None

    @property
    def for_the_listener(self) -> ssl.SSLContext | None:
        return self._current

    def load(self, certificate: Path, key: Path) -> None:
        # A new context, because a failed load would leave the old one with half a pair.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # Without a password, an encrypted key would have OpenSSL ask at the terminal.
        context.load_cert_chain(certificate, key, password="")
        if self._client_ca:
            context.load_verify_locations(self._client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
        context.sni_callback = self._use_current
        self._current = context

    def _use_current(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        connection.context = self._current or connection.context


class CertificateWatcher:
    problem: str | None = None
    """Files that can be loaded are taken to be trusted."""

    def __init__(self, folder: Path, client_ca: Path | None, metrics: Metrics) -> None:
        self._files = [folder / "tls.crt", folder / "tls.key", *([client_ca] if client_ca else [])]
        self._metrics = metrics
        self._loaded: list[bytes] = []
        self.context = ServingContext(client_ca)

    async def start(self) -> None:
        self._reload()

    async def run(self, interval: timedelta) -> None:
        while True:
            await asyncio.sleep(interval.total_seconds())
            try:
                if self._reload():
                    log.info("serving a new webhook certificate")
            except ConfigError as error:
                log.warning("keeping the old webhook certificate", error=str(error))

    def _reload(self) -> bool:
        self._metrics.certificate_reads.inc()
        try:
            contents = [file.read_bytes() for file in self._files]
            if contents == self._loaded:
                return False
            self.context.load(*self._files[:2])
        except OSError as error:
            self._metrics.certificate_errors.inc()
            raise ConfigError(
                f"cannot load the webhook certificate from {', '.join(map(str, self._files))}: {error}; "
                "put a matching, unencrypted PEM pair there, or pass --webhook-cert-dir or --webhook-service"
            ) from None
        self._loaded = contents
        return True
