"""Logs why informers cannot list or watch, without repeating itself for every kind and every retry."""

from datetime import timedelta

from reconcilekit.client import ApiError, ConfigError, KindNotServedError, TransportError
from reconcilekit.expiring import expiring
from reconcilekit.logs import get_logger
from reconcilekit.model import GroupVersionKind

log = get_logger(__name__)

_SPEAK_FOR_THEMSELVES = (ApiError, ConfigError, KindNotServedError, TransportError)


class ErrorLog:
    def __init__(self) -> None:
        self._said = expiring(timedelta(minutes=1), most=64)

    def __call__(self, gvk: GroupVersionKind, error: Exception) -> None:
        if str(error) not in self._said:
            self._said[str(error)] = None
            log.warning(
                "cannot list or watch; retrying",
                kind=gvk.kind,
                error=str(error),
                exc_info=None if isinstance(error, _SPEAK_FOR_THEMSELVES) else error,
            )
