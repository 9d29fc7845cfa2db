"""Keeping an endpoint's credentials current: files rotate, and what a plugin issued expires."""

import asyncio
import math
import ssl
from pathlib import Path

import attrs

from reconcilekit.client.connection.endpoint import Endpoint, Headers, Issued, Material
from reconcilekit.client.connection.secrecy import Confidential, shown_path
from reconcilekit.client.connection.tls import Pems, make_context
from reconcilekit.client.errors import ConfigError, ConnectError
from reconcilekit.logs import get_logger

_log = get_logger(__name__)

_REREAD_PERIOD = 50.0
_NOTHING_ISSUED = Issued(lifetime=0)


@attrs.frozen(repr=False)
class Identity(Confidential):
    """What a request presents. Connections are pooled by TLS context, so a new certificate gets new ones."""

    headers: Headers
    tls: ssl.SSLContext | bool


class Credentials:
    """Hands out the current identity. Making one reads files, so do it in a thread."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._authorization = endpoint.authorization
        self._issued = _NOTHING_ISSUED
        self._issued_until = -math.inf if endpoint.issue else math.inf
        self._fresh_until = -math.inf
        self._refresh: asyncio.Task[Identity] | None = None
        self._pems: Pems | None = None
        self._tls: ssl.SSLContext | bool = True
        try:
            self._read_token()
        except ConfigError:
            if endpoint.authorization is None:
                raise
        self._read_pems()
        self._identity = self._assemble()

    async def current(self) -> Identity:
        """Callers share one refresh, which goes on if one of them is cancelled."""
        if asyncio.get_running_loop().time() < self._fresh_until:
            return self._identity
        if self._refresh is None or self._refresh.done():
            self._refresh = asyncio.create_task(self._refreshed(), name="refresh credentials")
            # Everyone who waited may have been cancelled by the time that it fails.
            self._refresh.add_done_callback(lambda task: task.cancelled() or task.exception())
        refresh = self._refresh
        await asyncio.wait([refresh])
        if refresh.cancelled():
            raise ConnectError(f"the connection to {self._endpoint.host} was closed")
        if isinstance(error := refresh.exception(), ConnectError):
            # One for each caller, and without the frames whose locals hold the plugin's output.
            raise ConnectError(str(error))
        return refresh.result()

    async def replacement(self, rejected: Identity) -> Identity | None:
        """After a 401: a different identity, if one can be had."""
        if rejected == self._identity:
            self._fresh_until = -math.inf
            if self._endpoint.issue:
                self._issued_until = -math.inf
        identity = await self.current()
        return None if identity == rejected else identity

    def doubt_files(self) -> None:
        """Have the next request read the files again, in case that a failure came from their rotation."""
        self._fresh_until = -math.inf

    async def aclose(self) -> None:
        if self._refresh:
            self._refresh.cancel()
            await asyncio.wait([self._refresh])

    async def _refreshed(self) -> Identity:
        now = asyncio.get_running_loop().time
        await asyncio.to_thread(self._reread)
        # Checked last, so that a 401 that arrived in the meantime is not overlooked.
        if self._endpoint.issue and now() >= self._issued_until:
            issued = await self._endpoint.issue()
            issued_at = now()
            if (issued.certificate, issued.key) != (self._issued.certificate, self._issued.key):
                try:
                    await asyncio.to_thread(self._read_pems, issued)
                except ConfigError as error:
                    raise ConnectError(str(error)) from None
            self._issued, self._issued_until = issued, issued_at + issued.lifetime
        self._identity = self._assemble()
        self._fresh_until = min(now() + _REREAD_PERIOD, self._issued_until)
        return self._identity

    def _assemble(self) -> Identity:
        authorization = self._issued.authorization or self._authorization
        headers = (("Authorization", authorization),) if authorization else ()
        return Identity((*self._endpoint.headers, *headers), self._tls)

    def _reread(self) -> None:
        for read in (self._read_token, self._read_pems):
            try:
                read()
            except ConfigError as error:
                # A rotation may be half done.
                _log.warning("keeping the last good credentials", error=str(error))

    def _read_token(self) -> None:
        if path := self._endpoint.token_file:
            token = (self._read(path, "token file") or b"").decode("utf-8-sig", errors="replace").strip()
            if not token or not token.isprintable():
                raise ConfigError(f"{self._endpoint.origin}: {path} must hold a token, on one line")
            self._authorization = f"Bearer {token}"

    def _read_pems(self, issued: Issued | None = None) -> None:
        endpoint, issued = self._endpoint, issued or self._issued
        if endpoint.server.scheme != "https":
            return
        pems = Pems(
            authority=self._read(endpoint.authority, "certificate authority"),
            certificate=issued.certificate or self._read(endpoint.certificate, "client certificate"),
            key=issued.key or self._read(endpoint.key, "client key"),
        )
        if pems != self._pems:
            name = endpoint.server_name if endpoint.socks_proxy else None
            self._tls = make_context(
                pems, insecure=endpoint.insecure, origin=endpoint.origin, server_name=name
            )
            self._pems = pems

    def _read(self, material: Material, what: str) -> bytes | None:
        if not isinstance(material, Path):
            return material
        try:
            return material.read_bytes()
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", "not a file's name")
        # Raised out here so that the first error, which quotes the name, is not chained to it.
        raise ConfigError(
            f"{self._endpoint.origin}: cannot read the {what} {shown_path(material)}: {cause}; "
            "check the path and its permissions"
        )
