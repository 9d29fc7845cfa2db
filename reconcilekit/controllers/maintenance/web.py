"""One HTTP request to an outside service. A URL can be a secret, so no error shows it."""

import ipaddress
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import aiohttp
import msgspec
from yarl import URL

from reconcilekit.controllers.maintenance.plugin import PluginError

T = TypeVar("T")

TIME_LIMIT = 30
_LARGEST_REPLY = 64 * 2**20


class Reply(NamedTuple):
    service: str
    status: int
    headers: Mapping[str, str]
    body: bytes

    def successful(self) -> "Reply":
        if not 200 <= self.status < 300:
            raise PluginError(f"{self.service} answered with HTTP status {self.status}")
        return self

    def json(self, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(self.body, type=shape)
        except msgspec.DecodeError as error:
            self.successful()
            raise PluginError(f"{self.service} gave an answer that cannot be read: {error}") from None


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def is_web_address(url: str) -> bool:
    try:
        return URL(url).scheme in ("http", "https") and bool(URL(url).host)
    except ValueError:
        return False


async def call(
    service: str, method: str, url: str, *, seconds: float = TIME_LIMIT, proxy: bool = True, **content: Any
) -> Reply:
    """Raises `PluginError` unless there is a reply. As in Go, the environment's proxy is not for loopback."""
    if not is_web_address(url):
        raise PluginError(f"the address of {service} is not an http or https URL")
    proxy = proxy and not is_loopback(URL(url).host or "")
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=seconds), trust_env=proxy) as session,
            # Headers carry tokens, which must not follow a redirect.
            session.request(method, url, allow_redirects="headers" not in content, **content) as response,
        ):
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > _LARGEST_REPLY:
                    raise PluginError(f"{service} answered with more than 64 MiB")
            return Reply(service, response.status, response.headers, bytes(body))
    except TimeoutError:
        raise PluginError(f"{service} did not answer within {seconds} s") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise PluginError(f"{service} cannot be reached: {type(error).__name__}") from None
