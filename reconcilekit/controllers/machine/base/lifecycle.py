"""The frame around each reconcile: finalizer, pause, defaults, validation, and storing what has changed."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, ClassVar, Generic, TypeVar

import attrs

from reconcilekit import (
    Client,
    Error,
    NotFoundError,
    Request,
    Resource,
    Result,
    TerminalError,
    add_finalizer,
    is_controlled_by,
    remove_finalizer,
    set_owner_reference,
)
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.machine.api import Cluster, ContractReference, keys
from reconcilekit.controllers.machine.base.reconciler import BaseReconciler
from reconcilekit.controllers.machine.rules.admission import blocking_errors, fill_defaults
from reconcilekit.controllers.machine.rules.conditions import UNREADABLE, inputs, named, summary
from reconcilekit.controllers.machine.rules.contract import Provided
from reconcilekit.controllers.machine.rules.relations import Member, cluster_key, is_moved
from reconcilekit.toolkit import Progress, Verdict, keep_condition

T = TypeVar("T", bound=Cluster | Member)
R = TypeVar("R", bound=Resource)


class TakenError(Error):
    """A reference names an object of another Cluster."""


def is_paused(obj: Resource, cluster: Cluster | None) -> bool:
    return keys.PAUSED in obj.metadata.annotations or bool(cluster and cluster.spec.paused)


@attrs.define
class Scope(Progress[R]):
    """One reconcile of one object."""

    cluster: Cluster | None = None
    provided: dict[str, Provided | None] = attrs.field(factory=dict)
    """What the steps have read, by its role."""
    node: tuple[Client, Node] | None = None
    has_failed_to_read: bool = False

    @property
    def is_deleting(self) -> bool:
        return self.obj.metadata.deletion_timestamp is not None

    def with_steps(self: "Scope[Any]", word: str, verdict: Verdict) -> Verdict:
        """A summary, which is True only if the steps are too."""
        steps = summary(word, inputs(self.obj.status.conditions, self.steps))
        return steps if verdict.status and not steps.status else verdict

    def waits(self, reason: str, message: str) -> None:
        """Say what a deletion is waiting for."""
        self.report({"Deleting": Verdict(True, reason, message)})

    def misses(self, reference: ContractReference, *, latched: bool | None, retry: timedelta) -> None:
        """A provider's object may be yet to come. Once it has been done, its absence is an error."""
        if latched:
            self.errors.append(Error(f"{reference.kind} {reference.name} was deleted while in use"))
        else:
            self.requeue(retry)


_SCOPE: ContextVar[Scope[Any]] = ContextVar("scope")


class Lifecycle(BaseReconciler, Generic[T]):
    """Finalizer, pause, defaults and validation before the work; the writing of spec and status after it."""

    _kind: type[T]
    _finalizer: ClassVar[str] = ""
    _runs_steps = True

    async def reconcile(self, request: Request, /) -> Result:
        """Reconcile the object of `request.key`."""
        try:
            return await self._reconcile(request)
        finally:
            if (successor := self._cluster_turns.end(request.key)) and self._controller:
                self._controller.enqueue(successor)

    async def _reconcile(self, request: Request) -> Result:
        obj: T | None = await self.client.find(self._kind, request.key)
        if obj is None or not self._is_mine(obj):
            self._pacer.note(request.key, 0)
            return Result()
        cluster = obj if isinstance(obj, Cluster) else await self.client.find(Cluster, cluster_key(obj))
        _SCOPE.set(scope := Scope(obj, self.clock.now(), cluster=cluster))
        # Only a deletion goes on without its Cluster. One that the cache has yet to show will wake us.
        if cluster is None and (not scope.is_deleting or await self._has_cluster(obj)):
            return Result()
        if cluster and self._controller and not self._cluster_turns.take(request.key, cluster.key):
            return Result()
        if self._finalizer and not scope.is_deleting:
            add_finalizer(obj, self._finalizer)
        paused = is_paused(obj, cluster)
        if not paused:
            fill_defaults(obj, await self._former_replicas(obj))
        await self.client.patch(obj, optimistic_lock=True)
        scope.report({"Paused": named("Paused", paused)})
        is_finished = False
        if not paused:
            with scope.deferring_errors():
                is_finished = await self._work(scope, cluster)
            if not scope.errors and not is_moved(obj):
                obj.status.observed_generation = obj.metadata.generation
        try:
            await self._store(scope, is_finished=is_finished)
        except NotFoundError:
            return Result()
        return scope.conclude()

    @abstractmethod
    async def _advance(self, scope: Scope[T], cluster: Cluster) -> None:
        """Work on an object that is valid and not being deleted."""

    async def _former_replicas(self, obj: T) -> int | None:
        """If `spec.replicas` has been unset, the count that it held."""
        return None

    def _belongs_to_cluster(self, obj: T) -> bool:
        """Whether the Cluster is to own the object, and so to delete it, be it valid or not."""
        return not isinstance(obj, Cluster)

    async def _describe_invalid(self, scope: Scope[T]) -> None:
        """Report what can still be said of an object whose spec is invalid."""

    async def _finalize(self, scope: Scope[T], cluster: Cluster | None) -> bool:
        """Work on an object that is being deleted, and say whether it may go."""
        return True

    @contextmanager
    def _stepping(self, condition: str | None) -> Iterator[Scope[T]]:
        """The frame of a built-in step. Its error is deferred, and makes `condition` Unknown."""
        keep_condition()
        with (scope := _SCOPE.get()).deferring_errors():
            try:
                yield scope
            except Exception as error:
                verdict = (
                    Verdict(None, "InternalError", str(error))
                    if isinstance(error, TakenError)
                    else UNREADABLE
                )
                scope.has_failed_to_read = True
                scope.report({condition: verdict} if condition else {})
                raise

    async def _has_cluster(self, obj: Cluster | Member) -> bool:
        return isinstance(obj, Cluster) or await self.api_reader.find(Cluster, cluster_key(obj)) is not None

    async def _work(self, scope: Scope[T], cluster: Cluster | None) -> bool:
        if scope.is_deleting or cluster is None:
            return await self._finalize(scope, cluster)
        if self._finalizer:
            scope.report({"Deleting": named("Deleting", False)})
        if self._belongs_to_cluster(scope.obj) and not is_controlled_by(scope.obj, owner=cluster):
            set_owner_reference(scope.obj, owner=cluster)
        if errors := blocking_errors(scope.obj):
            message = "; ".join(f"{error.path} {error.problem}" for error in errors)
            self.recorder.warning(scope.obj, "InvalidSpec", message)
            await self._describe_invalid(scope)
            raise TerminalError(message)
        await scope.run_steps(self)
        await self._advance(scope, cluster)
        return False

    async def _store(self, scope: Scope[T], *, is_finished: bool) -> None:
        obj = scope.obj
        if is_finished and not scope.errors and self._finalizer:
            scope.waits("DeletionCompleted", "")
            remove_finalizer(obj, self._finalizer)
        await self.client.patch(obj)
        if not scope.is_deleting or obj.metadata.finalizers:
            await self.client.patch_status(obj)
