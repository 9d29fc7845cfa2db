"""To and from kubernetes-asyncio: its configuration, its client and its models.

Importing that package loads nearly a thousand modules, so this is the only module that does, and only on use.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import aiohttp

from reconcilekit.client.credentials import Credentials, Identity
from reconcilekit.client.endpoint import Endpoint, Issued, parse_server
from reconcilekit.client.errors import ConfigError, ConnectError
from reconcilekit.client.pool import keepalive_socket
from reconcilekit.client.proxy import choose_proxy

if TYPE_CHECKING:
    from kubernetes_asyncio.client import ApiClient, Configuration

_ORIGIN = "the kubernetes-asyncio configuration"
# Its hook says nothing of expiry, and expects to be asked often.
_HOOK_PERIOD = 1.0


def endpoint_of(source: "Configuration | ApiClient") -> Endpoint:
    from kubernetes_asyncio.client import ApiClient, Configuration

    headers = {}
    settings: Any = source
    if isinstance(source, ApiClient):
        theirs: Any = source
        if isinstance(session := theirs.rest_client.pool_manager, _LiveSession):
            return session.endpoint
        settings = theirs.configuration
        headers = {name: value for name, value in theirs.default_headers.items() if name != "User-Agent"}
    if not isinstance(settings, Configuration):
        raise ConfigError(f"expected kubernetes-asyncio's Configuration or ApiClient, not {type(source)}")
    return _from_configuration(settings, headers)


def _from_configuration(settings: Any, headers: dict[str, str]) -> Endpoint:
    async def issue() -> Issued:
        try:
            value = await settings.get_api_key_with_prefix("BearerToken", alias="authorization")
        except Exception as error:
            # Its message may quote the token.
            failure = type(error).__name__
        else:
            return Issued(lifetime=_HOOK_PERIOD, authorization=value.strip() if value else None)
        raise ConnectError(f"the refresh_api_key_hook of {_ORIGIN} raised {failure}; call it to see why")

    server = parse_server(settings.host, origin=_ORIGIN)
    proxied = settings.proxy or getattr(settings, "trust_env", True)
    return Endpoint(
        origin=_ORIGIN,
        server=server,
        authority=Path(settings.ssl_ca_cert) if settings.ssl_ca_cert else None,
        insecure=not settings.verify_ssl,
        server_name=settings.tls_server_name,
        proxy=choose_proxy(server, origin=_ORIGIN, configured=settings.proxy) if proxied else None,
        proxy_headers=tuple((settings.proxy_headers or {}).items()),
        headers=tuple(headers.items()),
        certificate=Path(settings.cert_file) if settings.cert_file else None,
        key=Path(settings.key_file) if settings.key_file else None,
        issue=issue,
    )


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
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, socket_factory=keepalive_socket),
            cookie_jar=aiohttp.DummyCookieJar(),
            # Their watch reads by lines, and aiohttp limits a line to twice this.
            read_bufsize=2**23,
        )

    async def request(self, **options: Any) -> aiohttp.ClientResponse:
        options["allow_redirects"] = False
        identity = await self._credentials.current()
        response = await self._session.request(**self._as(identity, options))
        if response.status == 401:
            await response.read()
            if replacement := await self._credentials.replacement(identity):
                return await self._session.request(**self._as(replacement, options))
        return response

    @asynccontextmanager
    async def ws_connect(self, url: str, **options: Any) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        identity = await self._credentials.current()
        try:
            websocket = await self._session.ws_connect(url, **self._as(identity, options))
        except aiohttp.WSServerHandshakeError as error:
            status = error.status
        else:
            async with websocket:
                yield websocket
            return
        from kubernetes_asyncio.client import ApiException

        if status == 401:
            await self._credentials.replacement(identity)
        # aiohttp's own error shows the token in its repr.
        raise ApiException(status=status, reason="the API server refused the WebSocket")

    async def close(self) -> None:
        await self._session.close()

    def _as(self, identity: Identity, options: dict[str, Any]) -> dict[str, Any]:
        return options | {
            "headers": (*identity.headers, *options.get("headers", {}).items()),
            "ssl": identity.tls,
            "server_hostname": self.endpoint.server_name,
            "proxy": self.endpoint.proxy,
            "proxy_headers": self.endpoint.proxy_headers,
        }
