"""What a reconciler is asked, and the ways in which it can answer."""

from datetime import timedelta

import attrs

from reconcilekit.errors import Error
from reconcilekit.model import ObjectKey


@attrs.frozen
class Request:
    """Asks for the object of this key to be reconciled. It says nothing of what happened to it."""

    key: ObjectKey


@attrs.frozen(kw_only=True)
class Result:
    """When to reconcile again even if nothing happens. An event comes sooner, and cancels the wait."""

    requeue_after: timedelta | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.instance_of(timedelta))
    )
    """After this long, if it is positive. A periodic reconciler must return it from every run."""
    requeue: bool = False
    """After the back-off, as for an error, but without one being logged or counted."""
    priority: int | None = None
    """For the requeue; by default the key keeps its priority."""


class TerminalError(Error):
    """Retrying cannot help, so wait for the next event. It counts as the cause of another error too."""


def is_terminal(error: BaseException) -> bool:
    seen: list[BaseException] = [error]
    for current in seen:
        if isinstance(current, TerminalError):
            return True
        inside = (current.__cause__, *(current.exceptions if isinstance(current, BaseExceptionGroup) else ()))
        seen += [one for one in inside if one is not None and all(one is not other for other in seen)]
    return False
