"""Patches written by hand, and the ones that are computed from an object's edits."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import attrs

from reconcilekit.model import GroupVersionKind, Resource
from reconcilekit.model.baseline import Part, only
from reconcilekit.model.merge_patch import Json, replaces_a_list, same_json

_SECRET = GroupVersionKind("", "v1", "Secret")


@attrs.frozen
class MergePatch:
    """A JSON merge patch: objects merge, null removes a key, and a list replaces the old one whole."""

    content_type: ClassVar[str] = "application/merge-patch+json"
    document: Mapping[str, Any] = attrs.field(repr=False)


@attrs.frozen
class StrategicMergePatch:
    """A merge patch that merges lists by their keys. Only built-in kinds take it."""

    content_type: ClassVar[str] = "application/strategic-merge-patch+json"
    document: Mapping[str, Any] = attrs.field(repr=False)


@attrs.frozen
class JsonPatch:
    """A list of RFC 6902 operations. A failed `test` raises `InvalidError`."""

    content_type: ClassVar[str] = "application/json-patch+json"
    document: Sequence[Mapping[str, Any]] = attrs.field(repr=False)


Patch: TypeAlias = MergePatch | StrategicMergePatch | JsonPatch
"""A patch that `Client.patch` sends as it is, in place of the object's own edits."""


def as_stored(gvk: GroupVersionKind, wire: Json) -> Json:
    """A Secret with its `stringData` in `data`. The server never stores that field, so it cannot be compared."""
    texts = wire.get("stringData")
    if not texts or gvk != _SECRET or not all(isinstance(text, str) for text in texts.values()):
        return wire
    data = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
    rest = {key: value for key, value in wire.items() if key != "stringData"}
    return rest | {"data": (wire.get("data") or {}) | data}


def edits_between(old: Json, new: Json) -> Json:
    """As a merge patch, where None removes a key. A null that is a value, as in Helm's values, is written `()`."""
    edits: Json = {key: None for key in old if key not in new}
    for key, value in new.items():
        before = old.get(key, ())
        if before is value:
            continue
        if isinstance(value, dict):
            was_dict = isinstance(before, dict)
            if (nested := edits_between(before if was_dict else {}, value)) or not was_dict:
                edits[key] = nested
        elif not same_json(before, value):
            edits[key] = () if value is None else value
    return edits


def values_at(edits: Any, document: Any) -> Any:
    """What `document` has in the places that `edits` touch."""
    if isinstance(edits, dict) and (document in (None, ()) or isinstance(document, dict)):
        inside = document or {}
        found = {key: values_at(value, inside.get(key, ())) for key, value in edits.items()}
        return found or isinstance(document, dict)
    return document


def collide(edits: Any, read: Any, live: Any) -> bool:
    """Whether somebody else has given an edited field a third value since it was read."""
    if isinstance(edits, dict) and all(part is None or isinstance(part, dict) for part in (read, live)):
        return any(collide(edit, (read or {}).get(key), (live or {}).get(key)) for key, edit in edits.items())
    return not same_json(read, live) and not same_json(edits, live)


def patch_for(edits: Json, base: Json, preconditions: Json) -> MergePatch | JsonPatch:
    """The patch that makes these edits to `base`, on these conditions about the metadata."""
    edits = edits | {"metadata": preconditions | (edits.get("metadata") or {})}
    return JsonPatch(list(_operations(edits, base, ""))) if _sets_a_null(edits) else MergePatch(edits)


def _sets_a_null(edits: Any) -> bool:
    return any(map(_sets_a_null, edits.values())) if isinstance(edits, dict) else edits == ()


def _operations(edits: Json, base: Json, path: str) -> Iterator[Json]:
    for key, edit in edits.items():
        here = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
        if edit is None:
            yield from [{"op": "remove", "path": here}] if key in base else []
        elif not isinstance(edit, dict):
            yield {"op": "add", "path": here, "value": None if edit == () else edit}
        else:
            exists = isinstance(base.get(key), dict)
            yield from [] if exists else [{"op": "add", "path": here, "value": {}}]
            yield from _operations(edit, base[key] if exists else {}, here)


def refuse_to_erase_dropped(obj: Resource, sent: Json, *, replacing: Part | None = None) -> None:
    """Raise if replacing a part of an object, or a list in `sent`, would erase what a transform took from it."""
    for path in obj._dropped:
        value: Any = sent
        for key in path:
            if isinstance(value, dict):
                value = value.get(key)
        if only(replacing, {path[0]: None}) if replacing else replaces_a_list(None, value):
            raise ValueError(
                f"the cache's transform changed {'.'.join(path)} of {obj.gvk.kind} {obj.key}, and this write would "
                "store that; patch only other fields, or read the object through the api_reader first"
            )
