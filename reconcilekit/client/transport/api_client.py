"""A kubernetes-asyncio `ApiClient` that uses our endpoint and live credentials. That package loads only on use."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import aiohttp

from reconcilekit.client.connection.credentials import Credentials, Identity
from reconcilekit.client.connection.endpoint import Endpoint
from reconcilekit.client.connection.secrecy import forget_locals
from reconcilekit.client.transport.pool import keepalive_socket

if TYPE_CHECKING:
    from kubernetes_asyncio.client import ApiClient


async def make_api_client(
    endpoint: Endpoint, credentials: Credentials, user_agent: str, *, websocket: bool
) -> "ApiClient":
    from kubernetes_asyncio.client import ApiClient, Configuration
    from kubernetes_asyncio.stream import WsApiClient

    configuration = Configuration(host=str(endpoint.server).rstrip("/"))
    client = WsApiClient(configuration) if websocket else ApiClient(configuration)
    theirs: Any = client
    theirs.user_agent = user_agent
    await theirs.rest_client.close()
    theirs.rest_client.pool_manager = _LiveSession(endpoint, credentials)
    return client


class _LiveSession:
    """Stands in for an ApiClient's aiohttp session.

    A `Configuration` cannot express a certificate that rotates, a key that is in no file, or several groups
    to impersonate, so all of that is added here, request by request.
    """

    def __init__(self, endpoint: Endpoint, credentials: Credentials) -> None:
        self.endpoint = endpoint
        self._credentials = credentials
        connector: aiohttp.TCPConnector
        if endpoint.socks_proxy:
            from reconcilekit.client.connection.socks import SocksConnector

            connector = SocksConnector(proxy=endpoint.socks_proxy, limit=0)
        else:
            connector = aiohttp.TCPConnector(limit=0, socket_factory=keepalive_socket)
        self._session = aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            # Their watch reads by lines, and aiohttp limits a line to twice this.
            read_bufsize=2**23,
        )

    async def request(self, **options: Any) -> aiohttp.ClientResponse:
        options["allow_redirects"] = False
        identity = await self._credentials.current()
        response = await self._send(identity, options)
        if response.status == 401:
            await response.read()
            if replacement := await self._credentials.replacement(identity):
                return await self._send(replacement, options)
        return response

    async def _send(self, identity: Identity, options: dict[str, Any]) -> aiohttp.ClientResponse:
        try:
            return await self._session.request(**self._as(identity, options))
        except BaseException as error:
            forget_locals(error)
            raise

    @asynccontextmanager
    async def ws_connect(self, url: str, **options: Any) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        identity = await self._credentials.current()
        try:
            websocket = await self._session.ws_connect(url, **self._as(identity, options))
        except aiohttp.WSServerHandshakeError as error:
            status = error.status
        except BaseException as error:
            forget_locals(error)
            raise
        else:
            async with websocket:
                yield websocket
            return
        from kubernetes_asyncio.client import ApiException

        if status == 401:
            await self._credentials.replacement(identity)
        # aiohttp's own error shows the token in its repr.
        refusal: Any = ApiException(status=status, reason="the API server refused the WebSocket")
        refusal.body = b""
        raise refusal

    async def close(self) -> None:
        await self._session.close()

    def _as(self, identity: Identity, options: dict[str, Any]) -> dict[str, Any]:
        return options | {
            "headers": (*identity.headers, *options.get("headers", {}).items()),
            "ssl": identity.tls,
            "server_hostname": self.endpoint.server_name,
            "proxy": self.endpoint.http_proxy,
            "proxy_headers": self.endpoint.proxy_headers,
        }
