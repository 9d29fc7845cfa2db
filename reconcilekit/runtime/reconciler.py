"""What a user writes: a reconciler, which is asked about one key and says when to be asked again."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Generic, Protocol, TypeAlias

import attrs

from reconcilekit.client import Client
from reconcilekit.errors import Error
from reconcilekit.model import ObjectKey
from reconcilekit.model.kinds import R

__all__ = [
    "ObjectReconciler",
    "ReconcileFunction",
    "Reconciler",
    "Request",
    "Result",
    "TerminalError",
    "is_terminal",
]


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


class Reconciler(Protocol):
    """Reconciles by key, also when the object is gone. Any exception is retried with a growing delay."""

    async def reconcile(self, request: Request, /) -> Result | None:
        """Make the world match the object of `request.key`."""
        ...


ReconcileFunction: TypeAlias = Callable[[Request], Awaitable[Result | None]]


class ObjectReconciler(ABC, Generic[R]):
    """Reconciles by object: it gets a private copy, and is not called once the object is gone."""

    finalizer: str | None = None
    """If set, it is added before the first `reconcile`, and deletion calls `finalize` instead."""
    condition: str | None = None
    """If set, such as to `"Ready"`, each outcome is reported in `status.conditions` under this type."""

    def __init__(self, client: Client) -> None:
        self.client = client

    @abstractmethod
    async def reconcile(self, obj: R, /) -> Result | None:
        """Make the world match the object. Any exception is retried with a growing delay."""

    async def finalize(self, obj: R, /) -> Result | None:
        """Clean up after an object that is being deleted; it may be called more than once.

        The finalizer is removed unless this raises, or returns a `Result` that asks for a requeue.
        """
        return None
