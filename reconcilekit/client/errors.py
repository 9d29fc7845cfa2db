"""What can go wrong between a client and an API server, as classes that can be caught one by one."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import attrs
import msgspec

from reconcilekit.errors import Error


class ConfigError(Error):
    """There is no usable description of a cluster or of its credentials. Trying again will not help."""


class KindNotServedError(Error):
    """The server does not know a kind. That says nothing about an object, so it is no `NotFoundError`."""


class TransportError(Error):
    """No complete reply arrived. Unless it is a `ConnectError`, a write may have taken effect."""


class ConnectError(TransportError):
    """The request was never sent: no connection, no TLS session or no credentials could be had."""


class ConnectionLostError(TransportError):
    """The connection was reset, or closed before the reply was complete."""


class SilentConnectionError(TransportError):
    """The connection carried nothing for too long, and was given up."""


@attrs.frozen(kw_only=True)
class StatusCause:
    """One of the reasons for which the server refused a request, often about one field."""

    reason: str = ""
    message: str = ""
    field: str = ""


class ApiError(Error):
    """The server refused a request. The subclass follows its `reason`, or its `code` if that is unknown."""

    code: int = 0
    reason: str = ""

    def __init__(
        self,
        message: str,
        *,
        code: int | None = None,
        reason: str | None = None,
        causes: tuple[StatusCause, ...] = (),
        retry_after: timedelta | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.reason = reason or self.reason
        self.causes = causes
        self.retry_after = retry_after


class BadRequestError(ApiError):
    """The request itself is malformed."""

    code, reason = 400, "BadRequest"


class UnauthorizedError(ApiError):
    """The credentials were not accepted."""

    code, reason = 401, "Unauthorized"


class ForbiddenError(ApiError):
    """RBAC, a quota or an admission rule does not allow this."""

    code, reason = 403, "Forbidden"


class NotFoundError(ApiError):
    """The object does not exist."""

    code, reason = 404, "NotFound"


class MethodNotAllowedError(ApiError):
    """The resource does not support this verb."""

    code, reason = 405, "MethodNotAllowed"


class NotAcceptableError(ApiError):
    """The server cannot answer in the form asked for."""

    code, reason = 406, "NotAcceptable"


class ConflictError(ApiError):
    """The object changed since it was read, or another field manager owns a field."""

    code, reason = 409, "Conflict"


class AlreadyExistsError(ApiError):
    """An object of this name exists."""

    code, reason = 409, "AlreadyExists"


class GoneError(ApiError):
    """What was asked for is no longer available."""

    code, reason = 410, "Gone"


class ExpiredError(GoneError):
    """A resourceVersion or a continue token is older than the server's history."""

    code, reason = 410, "Expired"


class RequestEntityTooLargeError(ApiError):
    """The body is over the server's limit."""

    code, reason = 413, "RequestEntityTooLarge"


class UnsupportedMediaTypeError(ApiError):
    """The resource does not take this type of patch or body."""

    code, reason = 415, "UnsupportedMediaType"


class InvalidError(ApiError):
    """The object failed validation; `causes` names the fields."""

    code, reason = 422, "Invalid"


class TooManyRequestsError(ApiError):
    """The server is shedding load, or a disruption budget forbids an eviction."""

    code, reason = 429, "TooManyRequests"


class InternalError(ApiError):
    """The server failed."""

    code, reason = 500, "InternalError"


class ServerTimeoutError(ApiError):
    """The server could not finish in time, and asks for another try."""

    code, reason = 500, "ServerTimeout"


class ServiceUnavailableError(ApiError):
    """The server, or the aggregated server behind it, is not ready."""

    code, reason = 503, "ServiceUnavailable"


class GatewayTimeoutError(ApiError):
    """The request ran out of time in the server. A write may still take effect."""

    code, reason = 504, "Timeout"


_CLASSES: list[type[ApiError]] = [*ApiError.__subclasses__(), ExpiredError]
_BY_REASON = {cls.reason: cls for cls in _CLASSES}
# Where two classes share a code, the one defined first is the more general.
_BY_CODE = {cls.code: cls for cls in reversed(_CLASSES)}
_LONGEST_PLAIN_MESSAGE = 2048
_QUOTED_DOCUMENT = re.compile(r'(?<=Invalid value: )"(?:\{|\[|map\[)(?:[^"\\]|\\.)*"')
_QUOTED_VALUE = re.compile(r'(?<= value: )"(?:[^"\\]|\\.)*"|(?<=, got ).*', re.S)


def error_from_status(
    status: Mapping[str, Any], *, code: int = 0, retry_after: int | None = None
) -> ApiError:
    """The exception for a `Status` object. The HTTP reply's code and delay fill in what it lacks."""
    code = status.get("code") or code
    reason = status.get("reason")
    details = status.get("details") or {}
    seconds = details.get("retryAfterSeconds", retry_after)
    cls = _BY_REASON.get(reason or "") or _BY_CODE.get(code, ApiError)
    return cls(
        _with_remedy(cls, status.get("message") or f"the API server answered {code}"),
        code=code,
        reason=reason,
        causes=tuple(
            StatusCause(reason=c.get("reason", ""), message=c.get("message", ""), field=c.get("field", ""))
            for c in details.get("causes") or ()
        ),
        retry_after=None if seconds is None else timedelta(seconds=seconds),
    )


def error_from_reply(
    code: int, body: bytes, *, retry_after: int | None = None, hide_values: bool = False
) -> ApiError:
    """The exception for an error reply, whose body is a `Status` or, from a proxy or a mux, any text.

    The server quotes the whole object when it refuses a patch, which is cut out. `hide_values` cuts single ones too.
    """
    try:
        status = msgspec.json.decode(body, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError):
        status = {}
    if status.get("kind") != "Status":
        status = {"message": body[:_LONGEST_PLAIN_MESSAGE].decode(errors="replace").strip()}
    quoted = _QUOTED_VALUE if hide_values else _QUOTED_DOCUMENT
    for part in (status, *((status.get("details") or {}).get("causes") or ())):
        part["message"] = quoted.sub("<hidden>", part.get("message", ""))
    return error_from_status(status, code=code, retry_after=retry_after)


def _with_remedy(cls: type[ApiError], message: str) -> str:
    if cls is UnauthorizedError:
        return f"{message}: the server did not accept the credentials; renew them or choose another context"
    if cls is ForbiddenError and " cannot " in message and " resource " in message:
        return f"{message}; grant that verb to the account in a Role or ClusterRole"
    if "strict decoding error" in message:
        return f"{message}; the server would drop that, so upgrade the CRD or correct the field"
    return message
