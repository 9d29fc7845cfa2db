"""Reads AWS errors by their shape, so that this package imports without botocore."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from reconcilekit import Error, public_message

_THROTTLED = ("RequestLimitExceeded", "Throttling", "ThrottlingException", "TooManyRequestsException")


class UnsupportedAliasError(Error):
    """An AMI alias has no images for this version of Kubernetes. The message goes into the status."""


class UnresolvableError(Error, ValueError):
    """AWS has answered, and the class cannot work with that answer."""


def _reply(error: Exception, part: str) -> dict[str, Any]:
    response = getattr(error, "response", None)
    return response.get(part, {}) if isinstance(response, dict) else {}


def error_code(error: Exception) -> str:
    return _reply(error, "Error").get("Code") or ""


def error_message(error: Exception) -> str:
    return _reply(error, "Error").get("Message") or ""


def is_transient(error: Exception) -> bool:
    status: int = _reply(error, "ResponseMetadata").get("HTTPStatusCode", 0)
    return error_code(error) in _THROTTLED or status >= 500


def summary(error: Exception) -> str:
    """Text for a condition. It is the same for each retry: a request ID in it would cost a write every time."""
    operation, code = getattr(error, "operation_name", None), error_code(error)
    if operation and code:
        return f"{operation} failed: {code}"
    return public_message(error) if isinstance(error, Error) else "Failed; see the controller's log"


@contextmanager
def ignoring(*codes: str) -> Iterator[None]:
    """As `contextlib.suppress`, by AWS error code."""
    try:
        yield
    except Exception as error:
        if error_code(error) not in codes:
            raise
