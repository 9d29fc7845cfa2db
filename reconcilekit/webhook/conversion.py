"""Converts between the versions of a kind through one hub, so that N versions take N - 1 pairs of functions."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, TypeVar

import attrs
import msgspec
from prometheus_client import Counter

from reconcilekit.logs import get_logger
from reconcilekit.model import GroupVersionKind, Resource, definition_of
from reconcilekit.model.merge_patch import Json
from reconcilekit.runtime.worker import _BUGS
from reconcilekit.tasks import resolved

__all__ = ["ConversionReview", "Converter", "Spoke"]

log = get_logger(__name__)

H = TypeVar("H", bound=Resource)
S = TypeVar("S", bound=Resource)

_MAPS = ("labels", "annotations")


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
    objects: list[Any] | None = None


class ConversionReview(msgspec.Struct, rename="camel"):
    request: _Request
    api_version: str = "apiextensions.k8s.io/v1"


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

    async def answer(self, review: ConversionReview) -> Json:
        request = review.request
        try:
            converted = [await self._convert(data, request.desired) for data in request.objects or ()]
            response = {"convertedObjects": converted, "result": {"status": "Success"}}
        except Exception as error:
            message = str(error) or type(error).__name__
            if is_bug := isinstance(error, _BUGS):
                self._panics.inc()
                message = f"the conversion failed with {type(error).__name__}; see the operator's log"
            log.error("a conversion failed", error=str(error), exc_info=error if is_bug else None)
            response = {"result": {"status": "Failure", "message": message}}
        reply = {"apiVersion": review.api_version, "kind": "ConversionReview"}
        return reply | {"response": {"uid": request.uid, **response}}

    async def _convert(self, data: Any, desired: str) -> Json:
        if not isinstance(data, dict):
            raise ValueError(f"a {type(data).__name__} is not an object")
        source = GroupVersionKind.parse(str(data.get("apiVersion", "")), str(data.get("kind", "")))
        target = GroupVersionKind.parse(desired, source.kind)
        hub = self._hubs.get(source.group_kind)
        for gvk in (source, target):
            if hub is None or (gvk != definition_of(hub).gvk and gvk not in self._spokes):
                raise ValueError(f"{gvk} has no conversion; pass it to WebhookServer.convert")
        assert hub is not None
        if source != target and (spoke := self._spokes.get(source)):
            data = await _step(spoke.to_hub, spoke.kind, hub, data)
        if source != target and (spoke := self._spokes.get(target)):
            data = await _step(spoke.from_hub, hub, spoke.kind, data)
        return dict(data)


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
