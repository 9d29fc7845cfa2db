"""Logs why informers cannot list or watch, without repeating itself for every kind and every retry."""

import asyncio

from cachetools import TTLCache

from reconcilekit.client import ApiError, ConfigError, KindNotServedError, TransportError
from reconcilekit.logs import get_logger
from reconcilekit.model import GroupVersionKind

log = get_logger(__name__)

_SPEAK_FOR_THEMSELVES = (ApiError, ConfigError, KindNotServedError, TransportError)


class ErrorLog:
    def __init__(self) -> None:
        self._said = TTLCache[str, None](maxsize=64, ttl=60, timer=lambda: asyncio.get_running_loop().time())

    def __call__(self, gvk: GroupVersionKind, error: Exception) -> None:
        if str(error) not in self._said:
            self._said[str(error)] = None
            log.warning(
                "cannot list or watch; retrying",
                kind=gvk.kind,
                error=str(error),
                exc_info=None if isinstance(error, _SPEAK_FOR_THEMSELVES) else error,
            )
