"""Several finalizers on one object, each with its own clean-up. For one, `ObjectReconciler.finalizer` is enough."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Generic

import attrs

from reconcilekit.model import add_finalizer, remove_finalizer
from reconcilekit.model.baseline import pending
from reconcilekit.model.kinds import R


@attrs.frozen(kw_only=True)
class Finalized:
    """What is left for the caller: to write what changed, status first, and then to raise the errors."""

    updated: bool
    status_updated: bool
    errors: tuple[Exception, ...]


class Finalizers(Generic[R]):
    """Clean-ups by the name of their finalizer."""

    def __init__(self, cleanups: Mapping[str, Callable[[R], Awaitable[object]]], /) -> None:
        self._cleanups = dict(cleanups)

    async def finalize(self, obj: R, /) -> Finalized:
        """Add the finalizers to a live object. On a deleting one, run each and remove those that succeed."""
        errors = []
        for name, clean_up in self._cleanups.items():
            if not obj.metadata.deletion_timestamp:
                add_finalizer(obj, name)
            elif name in obj.metadata.finalizers:
                try:
                    await clean_up(obj)
                except Exception as error:
                    error.add_note(f"in finalizer {name}")
                    errors.append(error)
                else:
                    remove_finalizer(obj, name)
        return Finalized(
            updated=bool(pending(obj, "main")),
            status_updated=bool(pending(obj, "status")),
            errors=tuple(errors),
        )
