"""Connections through a SOCKS5 proxy, such as `ssh -D` gives. It is imported only where one is configured."""

from typing import Any

import aiohttp_socks
from aiohttp.connector import Connection
from yarl import URL

_DEFAULT_PORT = 1080


class SocksError(OSError):
    """Its `strerror` says what the proxy did."""


class SocksConnector(aiohttp_socks.ProxyConnector):
    """As with kubectl, it is the proxy that resolves the server's name."""

    def __init__(self, *, proxy: URL, **options: Any) -> None:
        port = proxy.explicit_port or _DEFAULT_PORT
        super().__init__(
            proxy.host or "", port, username=proxy.user, password=proxy.password, rdns=True, **options
        )

    async def connect(self, req: Any, traces: Any, timeout: Any) -> Connection:
        try:
            return await super().connect(req, traces, timeout)
        except (aiohttp_socks.ProxyConnectionError, aiohttp_socks.ProxyTimeoutError):
            cause = "the proxy cannot be reached"
        except aiohttp_socks.ProxyError as error:
            cause = f"the proxy refused ({error})"
        except EOFError:
            cause = "the proxy closed the connection"
        raise SocksError(0, cause)
