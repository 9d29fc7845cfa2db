"""Edits the owner references and finalizers of an object in memory. A write sends the change."""

from reconcilekit.errors import Error
from reconcilekit.model.identity import GroupVersionKind
from reconcilekit.model.merge_patch import Json
from reconcilekit.model.meta import OwnerReference
from reconcilekit.model.resource import Resource

_COLLECTORS_FINALIZERS = frozenset({"foregroundDeletion", "orphan"})


class AlreadyOwnedError(Error):
    """An object of the wanted name is somebody else's: it has another controller, or it has none."""


def refers_to(reference: OwnerReference, gvk: GroupVersionKind) -> bool:
    """Whether a reference is to this kind, in any version."""
    return reference.kind == gvk.kind and reference.api_version.rpartition("/")[0] == gvk.group


def controller_of(obj: Resource, /) -> OwnerReference | None:
    """The reference to the controller of `obj`, if it has one."""
    return next((reference for reference in obj.metadata.owner_references if reference.controller), None)


def is_controlled_by(obj: Resource, /, *, owner: Resource) -> bool:
    """Whether this very `owner`, and not an earlier one of its name, controls `obj`."""
    reference = controller_of(obj)
    return reference is not None and reference.uid == owner.metadata.uid


def _not_a_child(obj: Resource, owner: Resource) -> AlreadyOwnedError:
    if current := controller_of(obj):
        earlier = "an earlier " if _is_to(current, owner) else ""
        whose, remedy = f"it is controlled by {earlier}{current.kind} {current.name}", "use another name"
    else:
        whose, remedy = "it has no controller", "use another name, or pass adopt=True to take it over"
    return AlreadyOwnedError(
        f"{obj.gvk.kind} {obj.key} exists and is not a child of {owner.gvk.kind} {owner.key}: {whose}; {remedy}"
    )


def has_propagation_finalizer(obj: Resource, /) -> bool:
    """Whether `obj` itself says what its deletion does to its dependents."""
    return not _COLLECTORS_FINALIZERS.isdisjoint(obj.metadata.finalizers or ())


def has_own_finalizer(obj: Resource, /) -> bool:
    """Whether `obj` has a finalizer that is not the garbage collector's."""
    return not _COLLECTORS_FINALIZERS.issuperset(obj.metadata.finalizers)


def is_losing_dependents(obj: Resource, /) -> bool:
    """Whether a foreground or an orphaning deletion of `obj` is under way."""
    return obj.metadata.deletion_timestamp is not None and has_propagation_finalizer(obj)


def waits_only_for_dependents(obj: Resource, /) -> bool:
    """Whether nothing but such a deletion keeps `obj`."""
    return is_losing_dependents(obj) and not has_own_finalizer(obj)


def set_owner_reference(obj: Resource, /, *, owner: Resource, block_owner_deletion: bool = False) -> None:
    """Make `owner` one of the owners of `obj`, which is garbage collected once they are all gone."""
    _put(obj, owner, reference_to(owner, obj, controller=False, blocks=block_owner_deletion))


def set_controller_reference(obj: Resource, /, *, owner: Resource) -> None:
    """Make `owner` the controller of `obj`. Raises `AlreadyOwnedError` if that is another object."""
    current = controller_of(obj)
    if current is not None and not _is_to(current, owner):
        raise AlreadyOwnedError(
            f"{obj.gvk.kind} {obj.key} is controlled by {current.kind} {current.name}, "
            f"so {owner.gvk.kind} {owner.key} cannot control it; give it another name"
        )
    _put(obj, owner, reference_to(owner, obj))


def take_control(obj: Resource, /, *, owner: Resource, adopt: bool) -> None:
    """As `set_controller_reference`, but without `adopt` only for an object that `owner` controls already."""
    # Most reconciles find the reference there, and so need convert nothing.
    references = obj._wire()["metadata"].get("ownerReferences")
    if isinstance(references, list) and reference_to(owner, obj) in references:
        return
    if not adopt and not is_controlled_by(obj, owner=owner):
        raise _not_a_child(obj, owner)
    set_controller_reference(obj, owner=owner)


def remove_owner_reference(obj: Resource, /, *, owner: Resource) -> None:
    """Remove the reference to `owner`, controller or not. Raises `ValueError` if there is none."""
    index = _index_of(obj, owner)
    if index is None:
        raise ValueError(f"{obj.gvk.kind} {obj.key} is not owned by {owner.gvk.kind} {owner.key}")
    del obj.metadata.owner_references[index]


def reference_to(
    owner: Resource, dependent: Resource, *, controller: bool = True, blocks: bool = True
) -> Json:
    """The wire form of the reference that `dependent` would have. Raises `ValueError` if it can have none."""
    gvk, metadata = owner.gvk, owner.metadata
    if metadata.namespace not in ("", dependent.metadata.namespace):
        raise ValueError(
            f"{gvk.kind} {owner.key} cannot own {dependent.gvk.kind} {dependent.key}: "
            "a namespaced object owns only objects in its own namespace"
        )
    if not metadata.uid:
        raise ValueError(f"{gvk.kind} {owner.key} has no UID yet; create or read it before it owns anything")
    reference: Json = {
        "apiVersion": gvk.api_version,
        "kind": gvk.kind,
        "name": metadata.name,
        "uid": metadata.uid,
    }
    if controller:
        reference["controller"] = True
    if blocks:
        reference["blockOwnerDeletion"] = True
    return reference


def _is_to(reference: OwnerReference, owner: Resource) -> bool:
    return refers_to(reference, owner.gvk) and reference.name == owner.metadata.name


def _index_of(obj: Resource, owner: Resource) -> int | None:
    return next((i for i, known in enumerate(obj.metadata.owner_references) if _is_to(known, owner)), None)


def _put(obj: Resource, owner: Resource, wire: Json) -> None:
    reference = OwnerReference._wrap(wire)
    index = _index_of(obj, owner)
    if index is None:
        obj.metadata.owner_references.append(reference)
    else:
        obj.metadata.owner_references[index] = reference


def add_finalizer(obj: Resource, finalizer: str, /) -> bool:
    """Add a finalizer unless it is there, and say whether it was added."""
    absent = finalizer not in obj.metadata.finalizers
    if absent:
        obj.metadata.finalizers.append(finalizer)
    return absent


def remove_finalizer(obj: Resource, finalizer: str, /) -> bool:
    """Remove every copy of a finalizer, and say whether there was one."""
    present = finalizer in obj.metadata.finalizers
    if present:
        obj.metadata.finalizers[:] = [other for other in obj.metadata.finalizers if other != finalizer]
    return present
