"""What a successful write tells about its object, for those who must not fall behind it."""

import msgspec

from reconcilekit.model import GroupVersionKind, ObjectKey
from reconcilekit.model.merge_patch import Json


class Write(msgspec.Struct, frozen=True, kw_only=True):
    """One write that was no dry run. `after` is None if the object is gone."""

    gvk: GroupVersionKind
    key: ObjectKey
    uid: str
    version: str
    """The latest resourceVersion that this object is known to have had; empty if none is known."""
    before: Json | None
    after: Json | None

    def __repr__(self) -> str:
        return f"<write of {self.gvk.kind} {self.key}>"  # It may be a Secret.

    def __rich_repr__(self) -> list[tuple[str, object]]:
        return [("key", self.key)]


def is_gone(reply: Json, *, deleted: bool) -> bool:
    """Whether the object in a reply has left storage: a deletion, or the last finalizer's removal, did that."""
    metadata = reply["metadata"]
    if not deleted and not metadata.get("deletionTimestamp"):
        return False
    if metadata.get("finalizers") or metadata.get("deletionGracePeriodSeconds"):
        return False
    is_namespace = (reply.get("apiVersion"), reply.get("kind")) == ("v1", "Namespace")
    return not (is_namespace and reply.get("spec", {}).get("finalizers"))
