"""Runs an `ObjectReconciler` by key: fetches its object, and keeps its finalizer and its condition."""

from collections import deque
from contextlib import suppress
from datetime import timedelta
from typing import Any, Generic

from reconcilekit.cache import UpdateEvent
from reconcilekit.client import ApiError, ConflictError, NotFoundError, TransportError
from reconcilekit.clock import Clock
from reconcilekit.model import (
    Condition,
    FieldError,
    Model,
    ObjectKey,
    Resource,
    add_finalizer,
    field,
    find_condition,
    model,
    remove_condition,
    remove_finalizer,
    set_condition,
)
from reconcilekit.model.baseline import as_read
from reconcilekit.model.kinds import KindView, R
from reconcilekit.model.merge_patch import Json
from reconcilekit.reconcile.outcome import Request, Result, is_terminal
from reconcilekit.runtime.controller.reconciler import ObjectReconciler
from reconcilekit.runtime.sources.predicates import Predicate


@model
class _Status(Model):
    conditions: list[Condition] = field(factory=list)


@model
class _WithConditions(Resource):
    """Any object, seen as far as reporting needs."""

    status: _Status = field(factory=_Status)


def _with_conditions(obj: Resource) -> _WithConditions:
    return KindView(obj.gvk, _WithConditions).adopt(dict(as_read(obj)._wire()))


class ObjectAdapter(Generic[R]):
    def __init__(self, reconciler: ObjectReconciler[R], view: KindView[R], clock: Clock) -> None:
        name = type(reconciler).__name__
        if not hasattr(reconciler, "client"):
            raise TypeError(f"{name}.__init__ must call super().__init__(client)")
        if not reconciler.finalizer and type(reconciler).finalize is not ObjectReconciler.finalize:
            raise TypeError(
                f'{name}.finalize would never run; set finalizer = "example.com/cleanup" on the class'
            )
        if reconciler.condition and not _can_hold_conditions(view):
            raise TypeError(f"{name} reports a condition, so {view.gvk.kind} needs a field status.conditions")
        self._reconciler, self._view, self._clock = reconciler, view, clock
        # The reports whose events have not come yet. They may come before the reply does, so not by version.
        self._reports: dict[ObjectKey, deque[Condition]] = {}
        self.drops_own_reports = Predicate[R](update=lambda event: not self._is_own_report(event))

    async def reconcile(self, request: Request, /) -> Result | None:
        obj = await self._reconciler.client.find(self._view, request.key)
        if obj is None:
            self._reports.pop(request.key, None)
            return None
        if not (self._reconciler.finalizer or self._reconciler.condition):
            return await self._reconciler.reconcile(obj)
        generation, finalizer = obj.metadata.generation, self._reconciler.finalizer
        try:
            if finalizer and obj.metadata.deletion_timestamp:
                return await self._finalize(obj, finalizer)
            if finalizer and add_finalizer(obj, finalizer):
                await self._reconciler.client.patch(obj)
            result = await self._reconciler.reconcile(obj)
        except ConflictError:
            raise  # Routine, and no news about the object.
        except Exception as error:
            reason = "TerminalError" if is_terminal(error) else "ReconcileError"
            # The reconciler's error is the one to raise. A terminal one is retried only until it is reported.
            with suppress(*() if is_terminal(error) else (ApiError, TransportError, FieldError)):
                await self._report(obj, generation, False, reason, str(error) or type(error).__name__)
            raise
        await self._report(obj, generation, True, "Reconciled", "")
        return result

    async def _finalize(self, obj: R, finalizer: str) -> Result | None:
        if finalizer not in obj.metadata.finalizers:
            return None
        result = await self._reconciler.finalize(obj)
        if result and result.requeue_after and result.requeue_after < timedelta(0):
            # Such a delay queues nothing, which would leave the finalizer on for good.
            return Result(requeue=True, priority=result.priority)
        if result and (result.requeue or result.requeue_after):
            return result
        released = as_read(obj)
        remove_finalizer(released, finalizer)
        with suppress(NotFoundError):
            await self._reconciler.client.patch(released)
        return None

    async def _report(self, obj: R, generation: int, status: bool, reason: str, message: str) -> None:
        """Write the condition alone: whatever else the reconciler left unsent stays unsent."""
        type_, client = self._reconciler.condition, self._reconciler.client
        if not type_:
            return
        reported = _with_conditions(obj)
        conditions = reported.status.conditions
        if not set_condition(
            conditions,
            type_,
            status,
            reason=reason,
            message=message,
            observed_generation=generation or None,
            now=self._clock.now(),
        ):
            return
        reports = self._reports.setdefault(obj.key, deque(maxlen=16))
        reports += (condition.__replace__() for condition in conditions if condition.type == type_)
        separate = "status" in (await client.discover(self._view)).subresources
        with suppress(NotFoundError):
            await (client.patch_status(reported) if separate else client.patch(reported))

    def _is_own_report(self, event: UpdateEvent[R]) -> bool:
        reports, type_ = self._reports.get(event.obj.key), self._reconciler.condition or ""
        if not reports:
            return False
        old, new = _with_conditions(event.old), _with_conditions(event.obj)
        condition = find_condition(new.status.conditions, type_)
        if condition not in reports or condition == find_condition(old.status.conditions, type_):
            return False
        while reports.popleft() != condition:
            pass
        if not reports:
            del self._reports[event.obj.key]
        return _apart_from(type_, old) == _apart_from(type_, new)


def _apart_from(type_: str, obj: _WithConditions) -> Json:
    remove_condition(obj.status.conditions, type_)
    obj.status.conditions = obj.status.conditions  # An absent list and an empty one are alike.
    for name in ("resource_version", "managed_fields", "generation"):
        delattr(obj.metadata, name)
    return obj._wire()


def _can_hold_conditions(view: KindView[Any]) -> bool:
    if view.cls._definition is None:
        return not view.metadata_only
    probe = view.adopt({"status": {}})
    status = getattr(probe, "status", None)
    return isinstance(status, dict) or hasattr(type(status), "conditions")
