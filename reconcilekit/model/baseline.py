"""What an object was read as, and so what a write has to send and what it leaves pending.

An object has up to two parts that are written separately: the main part, and the status if the kind has a
status subresource. `Resource` remembers four things for this module:

- `_baseline`: the wire form that the server last gave.
- `_contested`: each part with unsent edits that somebody else has changed meanwhile, and the resourceVersion
  that those edits were made against.
- `_applied`: what was last sent by server-side apply, since leaving a field out of the next one removes it.
- `_dropped`: the paths at which a transform of the cache made `_baseline` differ from what the server has.
"""

from typing import Literal, NamedTuple, TypeAlias

from reconcilekit.model.base import Model
from reconcilekit.model.location import root_of
from reconcilekit.model.merge_patch import Json, apply_merge_patch, merge_patch_between, same_json
from reconcilekit.model.refresh import refresh
from reconcilekit.model.resource import R, Resource

Part: TypeAlias = Literal["main", "status", "whole"]

_PARTS: tuple[Part, ...] = ("main", "status")
_UNSENT: dict[Part | None, tuple[Part, ...]] = {
    None: _PARTS,
    "main": ("status",),
    "status": ("main",),
    "whole": (),
}
_CHANGED_BY_ANY_WRITE = ("resourceVersion", "managedFields", "generation")
_SET_BY_THE_SERVER = (
    *_CHANGED_BY_ANY_WRITE,
    "uid",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
)


class AsSent(NamedTuple):
    """An object at the moment when a write of it left."""

    baseline: Json | None
    wire: Json


def only(part: Part, wire: Json) -> Json:
    """The keys of `wire` that belong to `part`."""
    if part == "whole":
        return wire
    if part == "status":
        return {"status": wire["status"]} if "status" in wire else {}
    main = dict(wire)
    main.pop("status", None)
    return main


def pending(obj: Resource, part: Part) -> Json:
    """The unsent edits to a part, as a merge patch. For an object built by hand, that is all of it."""
    baseline, wire = obj._baseline or {}, obj._wire()
    return {} if wire is baseline else only(part, merge_patch_between(baseline, wire))


def as_read(obj: R) -> R:
    """A copy of `obj` without its unsent edits."""
    copy = obj._wrap(obj._baseline or obj._wire())
    copy._baseline, copy._dropped = copy._data, obj._dropped
    return copy


def without_server_fields(wire: Json) -> Json:
    """An object as it can be created again, or elsewhere."""
    metadata = wire.get("metadata") or {}
    return wire | {
        "metadata": {key: value for key, value in metadata.items() if key not in _SET_BY_THE_SERVER}
    }


def unshare_metadata(obj: Resource) -> None:
    """Give a new object its own metadata, if an object of another kind has been stored with the same instance."""
    if obj._baseline is None and obj.metadata.uid:
        location = obj.metadata._location
        if location and root_of(location).metadata is not None and root_of(location).name != obj.gvk.kind:
            obj.metadata = obj.metadata._wrap(without_server_fields(obj._wire())["metadata"])


def contested_version(obj: Resource, part: Part) -> str | None:
    """The resourceVersion that a write of `part` must carry so that it conflicts, if it has to."""
    contested = obj._contested or {}
    return next(iter(contested.values()), None) if part == "whole" else contested.get(part)


def intent(obj: Resource, part: Part) -> Json:
    """What applying `part` sends: what was assigned or changed, on top of what this object last applied."""
    if obj._baseline is None:
        return only(part, obj._wire())
    assigned = apply_merge_patch(obj._applied, _assignments(obj, obj._wire()))
    return apply_merge_patch(only(part, assigned), pending(obj, part))


def _assignments(instance: Model, wire: Json) -> Json:
    """What was assigned, even if it equals what was read, as a merge patch."""
    patch: Json = {key: wire.get(key) for key in instance._assigned_keys}
    for declared in instance._open:
        key, value = declared.wire_name, instance.__dict__[declared.name]
        if declared.name in instance._assigned:
            patch[key] = wire.get(key)
        elif isinstance(value, Model) and (nested := _assignments(value, wire.get(key) or {})):
            patch[key] = nested
    return patch


def absorb(
    obj: Resource,
    reply: Json,
    *,
    sent: Part | None,
    applied: Json | None = None,
    as_sent: AsSent | None = None,
) -> None:
    """Refresh `obj` from the reply to a write. Edits that the write did not carry stay pending."""
    old, wire = obj._baseline, obj._wire()
    unsent = _UNSENT[sent]
    # What the server should still have of each part, if nobody else has written to it.
    expected = dict.fromkeys(unsent, old or {})
    # Another task may have edited the object while the request was under way.
    if as_sent and as_sent.baseline is old and not same_json(as_sent.wire, wire):
        expected = dict.fromkeys(_PARTS, as_sent.wire) | expected
    edits: Json = {}
    contested: dict[str, str] = {}
    for part, before in expected.items():
        if own := merge_patch_between(only(part, before), only(part, wire)):
            edits |= own
            if part in unsent and (version := contested_version(obj, part)):
                contested[part] = version
            elif old is not None and not same_json(_content(part, before), _content(part, reply)):
                contested[part] = old["metadata"].get("resourceVersion", "")
    if old is None and "metadata" in edits:
        # The version that a hand-built object was sent with is a precondition, and no edit.
        edits = without_server_fields(edits)
    if applied is None:
        vars(obj)["_applied"] = _still_to_apply(obj, wire, unsent)
    else:
        obj._applied = apply_merge_patch(without_server_fields(applied), intent(obj, "whole"))
    if reply is not old:
        vars(obj).update(_baseline=reply, _contested=contested or None, _dropped=())
    refresh(obj, apply_merge_patch(reply, edits) if edits else reply)


def _still_to_apply(obj: Resource, wire: Json, unsent: tuple[Part, ...]) -> Json | None:
    """What a later apply must not drop or undo, though a refresh forgets what was assigned or changed."""
    applied = obj._applied and _following(obj._applied, pending(obj, "whole"))
    if obj._baseline is not None and unsent:
        assigned = _assignments(obj, wire)
        for part in unsent:
            if own := only(part, assigned):
                applied = apply_merge_patch(applied, own)
    return applied


def _following(document: Json, edits: Json) -> Json:
    """`document` with those of the edits that are to keys which it has."""
    result = dict(document)
    for key in document.keys() & edits.keys():
        if edits[key] is None:
            del result[key]
        else:
            nested = isinstance(document[key], dict) and isinstance(edits[key], dict)
            result[key] = _following(document[key], edits[key]) if nested else edits[key]
    return result


def _content(part: Part, wire: Json) -> Json:
    metadata = {key: value for key, value in wire["metadata"].items() if key not in _CHANGED_BY_ANY_WRITE}
    return only(part, wire | {"metadata": metadata})
