"""What every source of configuration comes down to: a server, whom to trust, and what to present."""

from collections.abc import Awaitable, Callable
from pathlib import Path

import attrs
from yarl import URL

from reconcilekit.client.connection.secrecy import Confidential
from reconcilekit.client.errors import ConfigError

Headers = tuple[tuple[str, str], ...]
# The content itself, or a file that is read again from time to time.
Material = bytes | Path | None
SOCKS = ("socks5", "socks5h")


@attrs.frozen(kw_only=True, repr=False)
class Issued(Confidential):
    """A credential that a program or a hook gave out, and the seconds for which it may be used."""

    lifetime: float
    authorization: str | None = None
    certificate: bytes | None = None
    key: bytes | None = None


@attrs.frozen(kw_only=True, repr=False)
class Endpoint(Confidential):
    """One API server and one account on it. `origin` says in messages where this was configured."""

    origin: str
    server: URL
    namespace: str = ""
    authority: Material = None
    insecure: bool = False
    server_name: str | None = None
    proxy: URL | None = None
    proxy_headers: Headers = ()
    compression: bool = True
    headers: Headers = ()
    authorization: str | None = None
    token_file: Path | None = None
    certificate: Material = None
    key: Material = None
    issue: Callable[[], Awaitable[Issued]] | None = None

    def __attrs_post_init__(self) -> None:
        for name, value in (*self.headers, ("Authorization", self.authorization or "")):
            if not value.isprintable():
                raise ConfigError(
                    f"{self.origin}: the value for the {name} header has a line break or another control "
                    "character in it; write it on one line"
                )

    @property
    def host(self) -> str:
        return f"{self.server.host_subcomponent}:{self.server.port}"

    @property
    def socks_proxy(self) -> URL | None:
        return self.proxy if self.proxy and self.proxy.scheme in SOCKS else None

    @property
    def http_proxy(self) -> URL | None:
        return None if self.socks_proxy else self.proxy


def parse_url(text: str, *, what: str, default_scheme: str, also: tuple[str, ...] = ()) -> URL:
    """An HTTP URL, or one with a scheme in `also`. A bad one is not quoted, since it may hold a password."""
    try:
        url = URL(text.strip() if "://" in text else f"{default_scheme}://{text.strip()}")
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https", *also) or not url.host:
        raise ConfigError(f"{what} is not a valid address; write it as {default_scheme}://HOST:PORT")
    return url


def parse_server(text: str, *, origin: str, default_scheme: str = "https") -> URL:
    """The server's address, with any path prefix."""
    url = parse_url(text, what=f"{origin}: the server", default_scheme=default_scheme)
    if url.user or url.password:
        raise ConfigError(f"{origin}: the server's address has credentials in it; give them with the user")
    return url.with_query(None).with_fragment(None)
