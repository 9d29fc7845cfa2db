"""The labels and annotations by which a child is known. They are stored data, and never change."""

from reconcilekit.model import GroupVersionKind, ObjectKey, Resource, controller_of

SET = "reconcilekit.dev/set"
"""An annotation that names the set which made the child, as `PROGRAM/NAME`."""
OWNER_UID = "reconcilekit.dev/owner-uid"
"""A label, on a child that cannot carry an owner reference."""
OWNER = "reconcilekit.dev/owner"
"""An annotation beside that label: `Kind.group/namespace/name`, which can be too long for a label."""
RESTART_ON = "reconcilekit.dev/restart-on"
"""An annotation of a Pod template, with a digest of the data that its Pods were started with."""


def owner_mark(owner: Resource) -> str:
    return f"{owner.gvk.group_kind}/{owner.metadata.namespace}/{owner.metadata.name}"


def marked_owner(mark: str, gvk: GroupVersionKind) -> ObjectKey | None:
    """The owner that the annotation `OWNER` names, if that is of this kind."""
    parts = mark.split("/")
    if len(parts) == 3 and parts[0] == gvk.group_kind and parts[2]:
        return ObjectKey(namespace=parts[1], name=parts[2])
    return None


def controller_uid(obj: Resource) -> str | None:
    """Of whoever controls an object, by a reference or by marks."""
    if reference := controller_of(obj):
        return reference.uid
    # Labels alone prove nothing: a Service passes its own on to its Endpoints.
    return obj.metadata.labels.get(OWNER_UID) if OWNER in obj.metadata.annotations else None
