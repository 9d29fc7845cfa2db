"""The endpoint that an embedding program's kubernetes-asyncio `Configuration` or `ApiClient` points at."""

from pathlib import Path
from typing import Any

from reconcilekit.client.connection.endpoint import Endpoint, Issued, parse_server
from reconcilekit.client.connection.proxy import choose_proxy
from reconcilekit.client.errors import ConnectError

_ORIGIN = "the kubernetes-asyncio configuration"
# Its hook says nothing of expiry, and expects to be asked often.
_HOOK_PERIOD = 1.0


def endpoint_of(source: Any) -> Endpoint:
    if not hasattr(source, "configuration"):
        return _from_configuration(source, {})
    # An ApiClient that we handed out keeps its credentials in its session.
    if isinstance(ours := getattr(source.rest_client.pool_manager, "endpoint", None), Endpoint):
        return ours
    headers = {name: value for name, value in source.default_headers.items() if name != "User-Agent"}
    return _from_configuration(source.configuration, headers)


def _from_configuration(settings: Any, headers: dict[str, str]) -> Endpoint:
    async def issue() -> Issued:
        try:
            value = await settings.get_api_key_with_prefix("BearerToken", alias="authorization")
        except Exception as error:
            # Its message may quote the token.
            failure = type(error).__name__
        else:
            return Issued(lifetime=_HOOK_PERIOD, authorization=(value or "").strip() or None)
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
