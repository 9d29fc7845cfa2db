"""What a user writes: a reconciler, which is asked about one key and says when to be asked again."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Generic, Protocol, TypeAlias

from reconcilekit.client import Client
from reconcilekit.model.kinds import R
from reconcilekit.reconcile.outcome import Request, Result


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
