"""What a Manager serves over HTTP. This holds the settings; `servers.py`, with its costly import, serves them."""

import re
import ssl
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeAlias

import attrs

from reconcilekit.runtime.serving.probes import Probe

if TYPE_CHECKING:
    from aiohttp import web

Address: TypeAlias = tuple[str, int]
RouteHandler: TypeAlias = "Callable[[web.Request], Awaitable[web.StreamResponse]]"


def parse_address(text: str | None) -> Address | None:
    """The host (empty for every interface) and port of `host:port`; None if the server is off."""
    if text in (None, "", "0"):
        return None
    match = re.fullmatch(r"(?:\[(?P<v6>[^\]]+)\]|(?P<host>[^:]*)):(?P<port>[0-9]{1,5})", text or "")
    if not match or int(match["port"]) > 65535:
        raise ValueError(f"{text!r} is not an address to listen on; write one like :8080 or 127.0.0.1:8080")
    return match["v6"] or match["host"], int(match["port"])


@attrs.define(kw_only=True)
class Endpoints:
    metrics_address: Address | None
    probe_address: Address | None
    debug_route: bool
    health: Probe = attrs.field(factory=lambda: Probe("healthz"))
    readiness: Probe = attrs.field(factory=lambda: Probe("readyz"))
    routes: dict[tuple[str, str], RouteHandler] = attrs.field(factory=dict)
    ssl_context: ssl.SSLContext | None = None
    authorize: bool = False
