"""Answers an AdmissionReview. Whatever goes wrong, the answer is a review, and not an HTTP error."""

import base64
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any, Generic, TypeAlias

import attrs
import jsonpatch
import msgspec
import structlog
from prometheus_client import Counter

from reconcilekit.client import ApiError, BadRequestError, InternalError, InvalidError, StatusCause
from reconcilekit.errors import BUGS, Error, public_message
from reconcilekit.logs import get_logger
from reconcilekit.model import FieldError
from reconcilekit.model.kinds import KindView, R
from reconcilekit.model.merge_patch import Json, merge_patch_between
from reconcilekit.runtime import dry_run_events
from reconcilekit.tasks import resolved
from reconcilekit.webhook.request import CURRENT, AdmissionRequest
from reconcilekit.webhook.unknown_fields import keep_unknown_fields

log = get_logger(__name__)

Problems: TypeAlias = Iterable[FieldError] | Awaitable[Iterable[FieldError] | None] | None
Defaulter: TypeAlias = Callable[[R, R | None], R | Awaitable[R | None] | None]
Validator: TypeAlias = Callable[[R, R | None], Problems]
Judge: TypeAlias = Callable[[str, Json], Awaitable[Json]]
"""From an operation and its request to what the response holds besides `allowed`. It refuses by raising."""

_API_VERSION = "admission.k8s.io/v1"


class _Review(msgspec.Struct, rename="camel"):
    request: Json
    api_version: str = _API_VERSION


async def answer(body: bytes, judge: Judge, panics: Counter) -> Json:
    try:
        review = msgspec.json.decode(body, type=_Review)
    except (ValueError, RecursionError) as error:
        return refuse(BadRequestError(f"the body is not an AdmissionReview: {error}"))
    echo = {"uid": str(review.request.get("uid", "")), "api_version": review.api_version}
    try:
        given = {key: value for key, value in review.request.items() if value is not None}
        request = msgspec.convert(given, AdmissionRequest)
    except msgspec.ValidationError as error:
        return refuse(BadRequestError(f"the review's request is malformed: {error}"), **echo)
    token = CURRENT.set(request)
    with (
        structlog.contextvars.bound_contextvars(
            admission=request.uid, namespace=request.namespace, name=request.name
        ),
        dry_run_events() if request.dry_run else nullcontext(),
    ):
        try:
            response = {"allowed": True, "status": {"code": 200}} | await judge(request.operation, given)
        except Exception as error:
            response = _refusal(_as_api_error(error, panics, request.uid))
        finally:
            CURRENT.reset(token)
    if request.warnings:
        response["warnings"] = [str(warning) for warning in request.warnings]
    return _review(response, **echo)


def refuse(error: ApiError, **echo: str) -> Json:
    log.warning("could not read an AdmissionReview", error=error.message)
    return _review(_refusal(error), **echo)


@attrs.frozen
class Defaulting(Generic[R]):
    view: KindView[R]
    defaulters: Sequence[Defaulter[R]]

    async def __call__(self, operation: str, request: Json) -> Json:
        if operation not in ("CREATE", "UPDATE") or _only_releases(request):
            return {}
        obj = _read(self.view, request, "object")
        for defaulter in self.defaulters:
            old = _read(self.view, request, "oldObject") if operation == "UPDATE" else None
            result: Any = await resolved(defaulter(obj, old))
            if result is not None and not isinstance(result, self.view.cls):
                raise TypeError(f"a defaulter returns its object or None, not a {type(result).__name__}")
            obj = obj if result is None else result
        keep_unknown_fields(_read(self.view, request, "object"), obj)
        if not (patch := jsonpatch.make_patch(request["object"], obj.to_dict()).patch):
            return {}
        return {"patchType": "JSONPatch", "patch": base64.b64encode(msgspec.json.encode(patch)).decode()}


@attrs.frozen
class Validating(Generic[R]):
    view: KindView[R]
    validators: Sequence[Validator[R]]
    on_delete: Callable[[R], Problems] | None

    async def __call__(self, operation: str, request: Json) -> Json:
        if operation == "DELETE" and self.on_delete:
            obj = _read(self.view, request, "oldObject")
            await _validate(self.on_delete, obj)
        elif operation in ("CREATE", "UPDATE") and not _only_releases(request):
            for validator in self.validators:
                obj = _read(self.view, request, "object")
                old = _read(self.view, request, "oldObject") if operation == "UPDATE" else None
                await _validate(validator, obj, old)
        return {}


def _only_releases(request: Json) -> bool:
    """Whether an update just removes finalizers from an object that is being deleted.

    To refuse that would keep an object for ever that has become invalid since it was stored.
    """
    new, old = request.get("object"), request.get("oldObject")
    if not (isinstance(new, dict) and isinstance(old, dict)):
        return False
    now, before = new.get("metadata") or {}, old.get("metadata") or {}
    left = set(now.get("finalizers") or ())
    if not before.get("deletionTimestamp") or not left < set(before.get("finalizers") or ()):
        return False
    changed = merge_patch_between(old, new)
    in_metadata = changed.pop("metadata", {}).keys() - {"finalizers", "managedFields", "resourceVersion"}
    is_gone = not left and not before.get("deletionGracePeriodSeconds")
    return not changed and (is_gone or not in_metadata)


def _read(view: KindView[R], request: Json, key: str) -> R:
    data = request.get(key)
    if not isinstance(data, dict):
        raise BadRequestError(f"the review's request has no {key}")
    if (data.get("apiVersion"), data.get("kind")) != (view.gvk.api_version, view.gvk.kind):
        raise BadRequestError(
            f"this path is for {view.gvk}, not {data.get('kind')} ({data.get('apiVersion')}); "
            "correct the webhook's configuration"
        )
    return view.cls._wrap(data)


async def _validate(validator: Callable[..., Any], obj: Any, *old: Any) -> None:
    try:
        result = await resolved(validator(obj, *old))
        problems = [] if result is None else list(result) if isinstance(result, Iterable) else [result]
    except ValueError as error:
        raise error if isinstance(error, Error) else Error(str(error) or type(error).__name__) from None
    # So that `return False` cannot come to mean "allowed".
    if not all(isinstance(problem, FieldError) for problem in problems):
        raise TypeError(f"a validator raises, or returns FieldErrors or None; not a {type(result).__name__}")
    if problems:
        listed = "; ".join(f"{each.path}: {each.problem}" for each in problems)
        causes = (StatusCause(reason="FieldValueInvalid", message=p.problem, field=p.path) for p in problems)
        raise InvalidError(f'{obj.gvk.kind} "{obj.metadata.name}" is invalid: {listed}', causes=tuple(causes))


def _as_api_error(error: Exception, panics: Counter, uid: str) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, FieldError):
        return BadRequestError(str(error))
    message = public_message(error, log_id=uid)
    if not isinstance(error, Error):
        log.error("an admission handler failed", exc_info=error)
        message = f"the webhook failed with {message}"
    if isinstance(error, BUGS):
        panics.inc()
        return InternalError(message)
    return ApiError(message, code=403, reason="Forbidden")


def _refusal(error: ApiError) -> Json:
    status: Json = {"status": "Failure", "code": error.code or 403, "reason": error.reason}
    details: Json = {"causes": [attrs.asdict(cause) for cause in error.causes]} if error.causes else {}
    if error.retry_after:
        details["retryAfterSeconds"] = round(error.retry_after.total_seconds())
    return {
        "allowed": False,
        "status": status | {"message": error.message} | (details and {"details": details}),
    }


def _review(response: Json, *, uid: str = "", api_version: str = _API_VERSION) -> Json:
    return {"apiVersion": api_version, "kind": "AdmissionReview", "response": {"uid": uid, **response}}
