"""Which proxy leads to a server, by kubectl's rules.

Neither aiohttp nor urllib understands a CIDR in NO_PROXY, which is how clusters exempt their service network.
"""

import os
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

from reconcilekit.client.connection.endpoint import SOCKS, parse_url


def choose_proxy(server: URL, *, origin: str = "", configured: str | None = None) -> URL | None:
    """The proxy for any server, by Go's rules. Raises `ConfigError`, which for a `configured` one names `origin`."""
    if configured:
        return parse_url(configured, what=f"{origin}: the proxy", default_scheme="http", also=SOCKS)
    variable = f"{server.scheme.upper()}_PROXY"
    proxy = _environment(variable)
    address = _address(server.host or "")
    if not proxy or server.host == "localhost" or (address and address.is_loopback):
        return None
    if any(_exempts(entry.strip(), server) for entry in _environment("NO_PROXY").lower().split(",")):
        return None
    return parse_url(proxy, what=variable, default_scheme="http", also=SOCKS)


def _environment(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _exempts(entry: str, server: URL) -> bool:
    if entry == "*":
        return True
    address = _address(server.host or "")
    with suppress(ValueError):
        network = ip_network(entry, strict=False)
        return address is not None and address in network
    name, colon, port = entry.rpartition(":")
    if not colon:
        name = entry
    elif port != str(server.port):
        return False
    if address:
        return address == _address(name.strip("[]"))
    name = name.removeprefix("*") if name.startswith("*.") else name
    suffix = name if name.startswith(".") else f".{name}"
    return bool(name) and any(h and (h == name or h.endswith(suffix)) for h in (server.host, server.raw_host))
