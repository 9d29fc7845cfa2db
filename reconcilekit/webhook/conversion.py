"""Converts between the versions of a kind through one hub, so that N versions take N - 1 pairs of functions."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, TypeVar

import attrs
import msgspec
from prometheus_client import Counter

from reconcilekit.errors import BUGS, Error, public_message
from reconcilekit.logs import get_logger
from reconcilekit.model import GroupVersionKind, Resource, definition_of
from reconcilekit.model.merge_patch import Json
from reconcilekit.tasks import resolved
from reconcilekit.webhook.deep_parts import DeepParts

log = get_logger(__name__)

H = TypeVar("H", bound=Resource)
S = TypeVar("S", bound=Resource)

_MAPS = ("labels", "annotations")
_LARGEST_OBJECT = 7 * 2**20


@attrs.frozen
class Spoke(Generic[S, H]):
    """A version of a kind, and its way to the hub version and back.

    Each function, async or not, returns a new object. The metadata that it leaves out is carried over.
    To remove a label or an annotation, pass on the source's own `metadata` without it.
    """

    kind: type[S]
    to_hub: Callable[[S], H | Awaitable[H]] = attrs.field(
        kw_only=True, validator=attrs.validators.is_callable()
    )
    from_hub: Callable[[H], S | Awaitable[S]] = attrs.field(
        kw_only=True, validator=attrs.validators.is_callable()
    )


class _Request(msgspec.Struct):
    uid: str
    desired: str = msgspec.field(name="desiredAPIVersion")
    objects: msgspec.Raw = msgspec.field(default_factory=lambda: msgspec.Raw(b"null"))


class _Review(msgspec.Struct, rename="camel"):
    request: _Request
    api_version: str = "apiextensions.k8s.io/v1"


class _TypeMeta(msgspec.Struct, rename="camel", gc=False):
    api_version: str
    kind: str


def _split(objects: msgspec.Raw) -> list[msgspec.Raw]:
    """Decoded all at once, a long list would take many times its size."""
    try:
        msgspec.json.decode(objects, type=list[_TypeMeta] | None)
    except msgspec.ValidationError as error:
        raise Error(f"the review's objects are malformed: {error}") from None
    return msgspec.json.decode(objects, type=list[msgspec.Raw] | None) or []


class Converter:
    def __init__(self, panics: Counter) -> None:
        self._panics = panics
        self._hubs: dict[str, type[Resource]] = {}
        self._spokes: dict[GroupVersionKind, Spoke[Any, Any]] = {}

    def add(self, hub: type[Resource], spokes: Sequence[Spoke[Any, Any]]) -> list[str]:
        """Returns the versions that can now be converted."""
        center, *others = (definition_of(cls).gvk for cls in (hub, *(spoke.kind for spoke in spokes)))
        versions = [gvk.version for gvk in (center, *others)]
        if center.group_kind in self._hubs:
            raise ValueError(f"{center.group_kind} has a hub already; pass all its spokes in one call")
        if not others or len(set(versions)) < len(versions):
            raise ValueError(
                f"{center} needs one Spoke for each other version, but the versions are {versions}"
            )
        if strangers := [gvk for gvk in others if gvk.group_kind != center.group_kind]:
            raise ValueError(
                f"{strangers[0]} is not a version of {center}; give both the same group and kind="
            )
        self._hubs[center.group_kind] = hub
        self._spokes.update(zip(others, spokes, strict=True))
        return versions

    async def answer(self, body: bytes) -> bytes:
        """Raises `msgspec.DecodeError`, or `UnicodeError`, if the body is no ConversionReview."""
        deep = DeepParts()
        try:
            review = msgspec.json.decode(body, type=_Review)
        except RecursionError:
            review = msgspec.json.decode(deep.set_aside(body), type=_Review)
        request = review.request
        try:
            objects = _split(request.objects)
            converted = [await self._convert_text(text, request.desired, deep) for text in objects]
            response = {"convertedObjects": converted, "result": {"status": "Success"}}
        except Exception as error:
            if isinstance(error, BUGS):
                self._panics.inc()
            traceback = None if isinstance(error, Error) else error
            log.error("a conversion failed", conversion=request.uid, error=str(error), exc_info=traceback)
            message = f"the conversion failed: {public_message(error, log_id=request.uid)}"
            response = {"result": {"status": "Failure", "message": message}}
        reply = {"apiVersion": review.api_version, "kind": "ConversionReview"}
        return msgspec.json.encode(reply | {"response": {"uid": request.uid, **response}})

    async def _convert_text(self, text: msgspec.Raw, desired: str, deep: DeepParts) -> msgspec.Raw:
        await asyncio.sleep(0)  # A long list must not hold up the Lease, or outlive its caller.
        if len(text) > _LARGEST_OBJECT:
            raise Error(f"an object is larger than {_LARGEST_OBJECT >> 20} MiB")
        try:
            converted = await self._convert(msgspec.json.decode(text), desired)
        except RecursionError:
            converted = await self._convert(msgspec.json.decode(deep.set_aside(bytes(text))), desired)
        return msgspec.Raw(deep.put_back(msgspec.json.encode(converted)))

    async def _convert(self, data: Json, desired: str) -> Json:
        source = GroupVersionKind.parse(data["apiVersion"], data["kind"])
        target = GroupVersionKind.parse(desired, source.kind)
        hub = self._hubs.get(source.group_kind)
        for gvk in (source, target):
            if hub is None or (gvk != definition_of(hub).gvk and gvk not in self._spokes):
                raise Error(f"{gvk} has no conversion; pass it to WebhookServer.convert")
        assert hub is not None
        if source != target and (spoke := self._spokes.get(source)):
            data = await _step(spoke.to_hub, spoke.kind, hub, data)
        if source != target and (spoke := self._spokes.get(target)):
            data = await _step(spoke.from_hub, hub, spoke.kind, data)
        return data


async def _step(
    convert: Callable[[Any], Any], source: type[Resource], target: type[Resource], data: Json
) -> Json:
    result = await resolved(convert(source._wrap(data)))
    if not isinstance(result, target) or result.gvk != definition_of(target).gvk:
        raise TypeError(f"converting a {source.__name__} must give a {target.__name__}, not {type(result)}")
    wire = result.to_dict()
    old, new = data.get("metadata", {}), wire.get("metadata", {})
    # The source's own metadata counts as it was left. A new one only adds, or it would erase a user's labels.
    is_passed_on = result.metadata._data and all(key in new for key in old if key not in _MAPS)
    if not is_passed_on:
        new = old | new | {key: (old.get(key) or {}) | (new[key] or {}) for key in _MAPS if key in new}
    return wire | target._type_meta() | {"metadata": new}
