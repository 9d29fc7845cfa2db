"""What an informer tells its subscribers."""

from typing import Generic, TypeAlias

import attrs

from reconcilekit.model.kinds import R


@attrs.frozen
class CreateEvent(Generic[R]):
    """An object appeared. If `initial`, it was already there when the subscriber came."""

    obj: R
    initial: bool = attrs.field(default=False, kw_only=True)


@attrs.frozen
class UpdateEvent(Generic[R]):
    """An object went from `old` to `obj`. The start of a deletion that waits for finalizers is an update."""

    obj: R
    old: R = attrs.field(kw_only=True)

    @property
    def is_resync(self) -> bool:
        """Whether nothing changed: the informer is only going over what it holds."""
        return self.old.metadata.resource_version == self.obj.metadata.resource_version


@attrs.frozen
class DeleteEvent(Generic[R]):
    """An object is gone, or no longer selected. If the watch missed that, `obj` is its last known state."""

    obj: R
    final_state_unknown: bool = attrs.field(default=False, kw_only=True)


@attrs.frozen
class GenericEvent(Generic[R]):
    """Something outside the cluster says that an object needs attention."""

    obj: R


ObjectEvent: TypeAlias = CreateEvent[R] | UpdateEvent[R] | DeleteEvent[R] | GenericEvent[R]
"""Any event. Each has `obj`, the latest known state."""
