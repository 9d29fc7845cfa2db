"""Objects as JSON, to be applied."""

from reconcilekit import Resource
from reconcilekit.model import Json


def pruned(document: Json) -> Json:
    """Without None and what is empty, at every depth. The CRDs refuse empty parts; an apply counts them as changes."""
    parts = {key: pruned(value) if isinstance(value, dict) else value for key, value in document.items()}
    return {key: value for key, value in parts.items() if value not in (None, {}, [])}


def owner_reference(owner: Resource, *, controller: bool) -> Json:
    flags = {"controller": True, "blockOwnerDeletion": True} if controller else {}
    identity = {"name": owner.metadata.name, "uid": owner.metadata.uid}
    return {"apiVersion": owner.gvk.api_version, "kind": owner.gvk.kind, **identity, **flags}
