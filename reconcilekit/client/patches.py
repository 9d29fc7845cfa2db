"""Patches written by hand, and the preconditions that a computed one carries."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import attrs

from reconcilekit.model import Resource
from reconcilekit.model.baseline import Part, contested_version, only
from reconcilekit.model.merge_patch import Json, merge_patch_between, replaces_a_list

__all__ = ["JsonPatch", "MergePatch", "Patch", "StrategicMergePatch", "patch_of_edits"]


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


def patch_of_edits(obj: Resource, wire: Json, part: Part, optimistic_lock: bool | None) -> MergePatch | None:
    """The unsent edits to a part of `obj`, which is now `wire`, with their preconditions; or None."""
    edits = merge_patch_between(only(part, obj._baseline or {}), only(part, wire))
    if not edits:
        return None
    known: Json = (obj._baseline or wire).get("metadata", {})
    version = contested_version(obj, part)
    if optimistic_lock is None:
        # A status patch ignores a wrong UID, so only the version keeps it off a re-created object.
        optimistic_lock = bool(version) or part == "status" or replaces_a_list(obj._baseline, edits)
    elif optimistic_lock and not known.get("resourceVersion"):
        raise ValueError(f"{obj.gvk.kind} {obj.key} has no resourceVersion to lock on; read it first")
    preconditions = {
        "uid": known.get("uid"),
        "resourceVersion": optimistic_lock and (version or known.get("resourceVersion")),
    }
    metadata = {key: value for key, value in preconditions.items() if value} | (edits.get("metadata") or {})
    return MergePatch(edits | {"metadata": metadata})
