"""One HTTP request to an outside service. A URL can be a secret, so no error shows it."""

import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple, TypeVar

import aiohttp
import msgspec
from yarl import URL

from reconcilekit import Clock
from reconcilekit.client import choose_proxy
from reconcilekit.controllers.maintenance.plugin import PluginError

T = TypeVar("T")

TIME_LIMIT = 30
_LARGEST_REPLY = 64 * 2**20
_LONGEST_PAUSE = timedelta(days=1)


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
    """Raises `PluginError` unless there is a reply."""
    if not is_web_address(url):
        raise PluginError(f"the address of {service} is not an http or https URL")
    try:
        async with (
            # Not `trust_env`, which would also send the passwords of ~/.netrc.
            aiohttp.ClientSession(
                timeout=aiohttp.ClientTimeout(total=seconds), proxy=choose_proxy(URL(url)) if proxy else None
            ) as session,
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


class Service:
    """An outside service that is left alone for as long as its `Retry-After` asks."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._paused_until: datetime | None = None

    async def call(self, clock: Clock, method: str, url: str, **content: Any) -> Reply:
        if self._paused_until and clock.now() < self._paused_until:
            raise PluginError(f"{self._name} asked for a pause until {self._paused_until:%F %T %Z}")
        reply = await call(self._name, method, url, **content)
        if reply.status in (429, 503) and (asked := reply.headers.get("Retry-After")):
            with suppress(ValueError, OverflowError):
                self._paused_until = min(_retry_time(asked, clock.now()), clock.now() + _LONGEST_PAUSE)
        return reply


def _retry_time(header: str, now: datetime) -> datetime:
    if header.isdecimal():
        return now + timedelta(seconds=int(header))
    return parsedate_to_datetime(header).replace(tzinfo=UTC)
