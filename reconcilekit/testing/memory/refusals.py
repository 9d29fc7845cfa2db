"""The ways in which the in-memory server says no: as the real one would, or by admitting that it cannot tell."""

from collections.abc import AsyncIterator, Iterable
from typing import Any

import msgspec

from reconcilekit.client.errors import ApiError, ConflictError, InvalidError, NotFoundError, StatusCause
from reconcilekit.client.transport import ApiResponse, ApiStream
from reconcilekit.model import Json
from reconcilekit.testing.memory.kinds import ServedKind


class NotModelledError(Exception):
    """The in-memory server does not know what the real one would answer. Run the test on the real one."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"the in-memory API server does not model {what}; "
            'run this test on the real one with @pytest.mark.cluster("real")'
        )


def not_found(kind: ServedKind, name: str) -> NotFoundError:
    return NotFoundError(f'{kind.resource} "{name}" not found')


def conflict(kind: ServedKind, name: str, why: str) -> ConflictError:
    return ConflictError(f'Operation cannot be fulfilled on {kind.resource} "{name}": {why}')


def bad_value(field: str, why: str) -> StatusCause:
    return StatusCause(reason="FieldValueInvalid", field=field, message=f"Invalid value: {why}")


def missing(field: str, why: str = "it must be set") -> StatusCause:
    return StatusCause(reason="FieldValueRequired", field=field, message=f"Required value: {why}")


def forbidden(field: str, why: str) -> StatusCause:
    return StatusCause(reason="FieldValueForbidden", field=field, message=f"Forbidden: {why}")


def unsupported(field: str, choices: Iterable[object]) -> StatusCause:
    message = f"Unsupported value: supported values: {', '.join(map(repr, choices))}"
    return StatusCause(reason="FieldValueNotSupported", field=field, message=message)


def duplicate(field: str, value: object) -> StatusCause:
    return StatusCause(reason="FieldValueDuplicate", field=field, message=f"Duplicate value: {value}")


def invalid(subject: str, name: str, causes: Iterable[StatusCause]) -> InvalidError:
    causes = tuple(causes)
    listed = ", ".join(f"{cause.field}: {cause.message}" for cause in causes)
    return InvalidError(f'{subject} "{name}" is invalid: {listed}', causes=causes)


def as_status(error: ApiError) -> Json:
    details: dict[str, Any] = {}
    if error.causes:
        details["causes"] = [
            {"reason": c.reason, "message": c.message, "field": c.field} for c in error.causes
        ]
    if error.retry_after:
        details["retryAfterSeconds"] = int(error.retry_after.total_seconds())
    return {
        "kind": "Status",
        "apiVersion": "v1",
        "metadata": {},
        "status": "Failure",
        "message": error.message,
        "reason": error.reason,
        "details": details,
        "code": error.code,
    }


def as_reply(error: ApiError) -> ApiResponse:
    delay = str(int(error.retry_after.total_seconds())) if error.retry_after else None
    return ApiResponse(status=error.code, body=msgspec.json.encode(as_status(error)), retry_after=delay)


def refused_stream(reply: ApiResponse) -> ApiStream:
    async def body() -> AsyncIterator[bytes]:
        yield reply.body

    return ApiStream(status=reply.status, chunks=body(), retry_after=reply.retry_after)
