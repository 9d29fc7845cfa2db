"""aiohttp's connection pool, made fit for months of use: dead sockets are found, and closed ones are gone."""

import asyncio
import socket
import ssl
from typing import Any

import aiohttp
from aiohttp.connector import Connection

from reconcilekit.client.connection.endpoint import Endpoint
from reconcilekit.client.errors import ConnectError, ConnectionLostError

# `sock_connect` covers the TCP and TLS handshakes with one address; `connect` covers DNS and all addresses.
TIMEOUTS = aiohttp.ClientTimeout(total=None, connect=30, sock_connect=10)
# Below the idle limits of the API server (90 s) and of common load balancers (60 s).
_IDLE_LIFETIME = 30.0
# A vanished peer is noticed after 45 s, as with client-go's HTTP/2 pings. Not every system has every option.
_TCP_OPTIONS = {
    "TCP_KEEPIDLE": 30,
    "TCP_KEEPALIVE": 30,
    "TCP_KEEPINTVL": 5,
    "TCP_KEEPCNT": 3,
    "TCP_USER_TIMEOUT": 45_000,
}


def keepalive_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    sock = socket.socket(*address[:3])
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _TCP_OPTIONS.items():
        if hasattr(socket, name):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return sock


class Pool(aiohttp.TCPConnector):
    """An unbounded pool, so that no number of watches can hold up a request."""

    def __init__(self, endpoint: Endpoint, **options: Any) -> None:
        super().__init__(
            limit=0, keepalive_timeout=_IDLE_LIFETIME, socket_factory=keepalive_socket, **options
        )
        self._endpoint = endpoint
        self._sockets: dict[asyncio.Transport, Any] = {}
        self._last_use: dict[asyncio.Transport, Connection] = {}

    async def connect(
        self, req: aiohttp.ClientRequest, traces: Any, timeout: aiohttp.ClientTimeout
    ) -> Connection:
        try:
            connection = await super().connect(req, traces, timeout)
        except (aiohttp.ClientError, OSError) as error:
            message = _why_unreachable(self._endpoint, error)
        else:
            if transport := connection.transport:
                if transport not in self._sockets:
                    self.sweep()
                    self._sockets[transport] = transport.get_extra_info("socket")
                self._last_use[transport] = connection
            return connection
        raise ConnectError(message)

    def sweep(self, *, idle: bool = False) -> None:
        """Cut the connections that are closing, which would wait for a dead peer's TLS farewell."""
        for transport, sock in list(self._sockets.items()):
            if transport.is_closing() or (idle and self._last_use[transport].closed):
                del self._sockets[transport], self._last_use[transport]
                if sock is not None and sock.fileno() != -1:
                    transport.abort()


def pool_for(endpoint: Endpoint) -> Pool:
    if not endpoint.socks_proxy:
        return Pool(endpoint)
    from reconcilekit.client.connection.socks import SocksConnector

    class SocksPool(Pool, SocksConnector):
        pass

    return SocksPool(endpoint, proxy=endpoint.socks_proxy)


async def send_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """A middleware that hides a dropped connection from aiohttp, which would repeat a PUT or a DELETE."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        cause = why_lost(error)
    raise ConnectionLostError(cause)


def why_lost(error: BaseException) -> str:
    """Words of our own, since aiohttp's errors can quote headers and bodies."""
    if isinstance(error, aiohttp.ClientResponseError):
        return "the reply was not valid HTTP"
    for link in (error, error.__cause__):
        if isinstance(link, ssl.SSLError):
            return f"TLS failed ({link.reason}); check the client certificate"
    return (error.strerror if isinstance(error, OSError) else None) or "it was closed before the reply ended"


def _why_unreachable(endpoint: Endpoint, error: Exception) -> str:
    remedy = f"check that the cluster is running and that the server of {endpoint.origin} is right"
    if isinstance(error, ssl.CertificateError):
        reason = getattr(getattr(error, "certificate_error", error), "verify_message", "rejected")
        cause = f"its TLS certificate could not be verified ({reason.rstrip('.')})"
        remedy = f"check the certificate authority of {endpoint.origin}"
        if "mismatch" in reason:
            remedy = f"set tls-server-name to a name in the certificate, for {endpoint.origin}"
    elif isinstance(error, aiohttp.ClientSSLError):
        cause = f"the TLS handshake failed ({getattr(error.os_error, 'reason', None)})"
    elif isinstance(error, aiohttp.ClientHttpProxyError):
        cause = f"the proxy answered {error.status}"
    elif isinstance(error, aiohttp.ClientConnectorDNSError):
        cause = f"the name {error.host} could not be resolved"
    elif isinstance(error, aiohttp.ClientConnectorError):
        refused = isinstance(error.os_error, ConnectionRefusedError)
        cause = "connection refused" if refused else str(error.os_error) or "the connection was closed"
    elif isinstance(error, TimeoutError):
        cause = "the connection or its TLS handshake timed out"
    else:
        cause = why_lost(error)
    route = ""
    if endpoint.proxy:
        route = f" through the proxy {endpoint.proxy.host_port_subcomponent}"
        remedy += ", and the proxy's settings (proxy-url, HTTPS_PROXY, NO_PROXY)"
    return f"cannot reach the API server {endpoint.server}{route}: {cause}; {remedy}"
