"""Runs an `ObjectReconciler` by key: fetches its object, and keeps its finalizer, its pause and its status."""

import asyncio
import inspect
from contextlib import suppress
from typing import Any, Generic

from reconcilekit.cache import CreateEvent, DeleteEvent, UpdateEvent
from reconcilekit.client import ApiError, ConflictError, TransportError
from reconcilekit.clock import Clock
from reconcilekit.errors import Error, public_message
from reconcilekit.logs import get_logger
from reconcilekit.model import FieldError, ObjectKey, add_finalizer
from reconcilekit.model.baseline import as_read
from reconcilekit.model.conditions import CONDITIONS_SET
from reconcilekit.model.kinds import KindView, R
from reconcilekit.model.merge_patch import Json
from reconcilekit.model.ownership import waits_only_for_dependents
from reconcilekit.reconcile.context import CURRENT, bookkeeping
from reconcilekit.reconcile.outcome import (
    NotReady,
    Request,
    Result,
    asks_for_requeue,
    check_result,
    failures_in,
    is_terminal,
    soonest,
)
from reconcilekit.runtime.controller.external import ExternalReconciler
from reconcilekit.runtime.controller.reconciler import ObjectReconciler
from reconcilekit.runtime.sources.predicates import Predicate
from reconcilekit.toolkit.finalizing import release
from reconcilekit.toolkit.findings import Finding, as_stated, condition_in, own_word, sum_up
from reconcilekit.toolkit.references import References
from reconcilekit.toolkit.status import Report, StatusWriter, declares
from reconcilekit.toolkit.steps import FINDINGS, announce_steps, conclude, run_steps, steps_of

log = get_logger(__name__)


def reports_conditions(reconciler: ObjectReconciler[Any]) -> bool:
    return bool(reconciler.condition or steps_of(reconciler))


def _check(reconciler: ObjectReconciler[Any], view: KindView[Any]) -> None:
    cls, name = type(reconciler), type(reconciler).__name__
    conditions = [step.condition for step in steps_of(reconciler).values()]
    if not hasattr(reconciler, "client"):
        raise TypeError(f"{name}.__init__ must call super().__init__(client)")
    if cls.reconcile is ObjectReconciler.reconcile and not conditions:
        raise TypeError(f"{name} needs a reconcile method, or methods decorated with @step")
    if not reconciler.finalizer and cls.finalize is not ObjectReconciler.finalize:
        what = (
            "needs a finalizer"
            if isinstance(reconciler, ExternalReconciler)
            else "has a finalize that would never run"
        )
        raise TypeError(f'{name} {what}; set finalizer = "example.com/cleanup" on the class')
    if inspect.iscoroutinefunction(reconciler.is_paused):
        raise TypeError(f"{name}.is_paused cannot be async")
    if reconciler.condition in conditions:
        raise TypeError(
            f"{name}.condition sums up its steps, so no step can be called {reconciler.condition}"
        )
    if reports_conditions(reconciler) and not _can_hold_conditions(view):
        raise TypeError(f"{name} reports a condition, so {view.gvk.kind} needs a field status.conditions")


def _can_hold_conditions(view: KindView[Any]) -> bool:
    if view.cls._definition is None:
        return not view.metadata_only
    return isinstance(getattr(view.adopt({"status": {}}), "status", None), dict) or declares(
        view, "conditions"
    )


class ObjectAdapter(Generic[R]):
    def __init__(
        self,
        reconciler: ObjectReconciler[R],
        view: KindView[R],
        *,
        controller: str,
        clock: Clock,
        references: References,
    ) -> None:
        _check(reconciler, view)
        self.has_finalizer = bool(reconciler.finalizer)
        self.stranded: set[ObjectKey] = set()
        """Objects outside the cache's label selectors whose deletion waits for our finalizer."""
        self._reconciler, self._view, self._references = reconciler, view, references
        self._steps = (
            [] if reconciler.reports_own_steps else [step.condition for step in steps_of(reconciler).values()]
        )
        self._has_conditions = reports_conditions(reconciler)
        self._marks_generation = declares(view, "observed_generation")
        self._status = StatusWriter(lambda: reconciler.client, view, clock)
        self._paused = Finding(
            "Paused", "True", "ReconcilePaused", f"controller {controller} is paused for this object"
        )

    def overruling(self, predicate: Predicate[R]) -> Predicate[R]:
        """`predicate`, except that it hides no deletion from our finalizer, and no end of a pause."""

        def on_update(event: UpdateEvent[R]) -> bool:
            if self.holds_up_deletion(event.obj) or predicate.passes(event):
                return True
            is_paused = self._reconciler.is_paused
            return is_paused(event.old) != is_paused(event.obj) and predicate.passes(CreateEvent(event.obj))

        def on_delete(event: DeleteEvent[R]) -> bool:
            self._forget(event.obj.key)
            return predicate.passes(event)

        return Predicate(
            create=lambda event: self.holds_up_deletion(event.obj) or predicate.passes(event),
            update=on_update,
            delete=on_delete,
        )

    def holds_up_deletion(self, obj: Any) -> bool:
        return bool(obj.metadata.deletion_timestamp) and self._reconciler.finalizer in obj.metadata.finalizers

    async def reconcile(self, request: Request, /) -> Result | None:
        key, client = request.key, self._reconciler.client
        obj = await client.find(self._view, key)
        if obj is None and key in self.stranded:
            obj = await client.uncached().find(self._view, key)
            obj = obj if obj and self.holds_up_deletion(obj) else None
        if obj is None:
            self._forget(key)
            return None
        return await self._run(obj)

    def _forget(self, key: ObjectKey) -> None:
        self._references.keep_only(key)
        self._status.forget(key)

    async def _run(self, obj: R) -> Result | None:
        if self._reconciler.is_paused(obj):
            if self._has_conditions and (condition_in(obj._wire(), "Paused") or {}).get("status") != "True":
                await self._status.write(
                    obj, Report(generation=obj.metadata.generation or None, findings=[self._paused])
                )
            raise NotReady(self._paused.reason, self._paused.message)
        # Asked now, since a write in mid-run can show a deletion that `finalize` has not been called for.
        finalizes = self.holds_up_deletion(obj)
        if self._has_conditions or self._reconciler.saves_status:
            result = await self._act_and_report(obj, finalizes=finalizes)
        else:
            result = await self._act(obj)
        if finalizes and not asks_for_requeue(result):
            await release(self._reconciler.client, obj, self._reconciler.finalizer or "")
        return result

    async def _act(self, obj: R) -> Result | None:
        reconciler, finalizer = self._reconciler, self._reconciler.finalizer
        if obj.metadata.deletion_timestamp and (finalizer or waits_only_for_dependents(obj)):
            return check_result(await reconciler.finalize(obj)) if self.holds_up_deletion(obj) else None
        if finalizer and add_finalizer(obj, finalizer):
            with bookkeeping():
                await reconciler.client.patch(obj)
        if self._steps:
            announce_steps()
        result = check_result(await reconciler.reconcile(obj))
        if self._steps and not FINDINGS.get():
            return soonest(result, conclude(await run_steps(reconciler, obj)))
        return result

    async def _act_and_report(self, obj: R, *, finalizes: bool) -> Result | None:
        generation, summary = obj.metadata.generation or None, self._reconciler.condition
        if summary and finalizes and _is_true(obj._wire(), summary):
            # `finalize` may take long. Nothing may keep it from running, though.
            with suppress(ApiError, TransportError):
                await self._status.write(
                    obj, Report(generation=generation, findings=[_deleting(summary, obj)])
                )
        before = obj._wire()
        FINDINGS.set([])
        CONDITIONS_SET.set(set())
        try:
            result = await self._act(obj)
        except Exception as error:
            await self._report_failure(obj, before, error)
            raise
        except (asyncio.CancelledError, BaseExceptionGroup, SystemExit) as error:
            run, task = CURRENT.get(), asyncio.current_task()
            if run and run.timeout_error and run.deadline and run.deadline.expired():
                await self._report_failure(obj, before, run.timeout_error)
            elif task and not task.cancelling():  # It is no stop, and so is retried like any failure.
                await self._report_failure(obj, before, Error(public_message(error)))
            raise
        if finalizes and len(obj.metadata.finalizers) <= 1 and not asks_for_requeue(result):
            return result  # It is about to go.
        try:
            await self._report(obj, before, None)
        except (ApiError, FieldError) as error:
            # The edits cannot be stored, but the conditions that say so may well be.
            if self._reconciler.saves_status:
                with suppress(ApiError, TransportError):
                    await self._report(as_read(obj), before, error)
            raise
        return result

    async def _report_failure(self, obj: R, before: Json, error: Exception) -> None:
        try:
            try:
                await self._report(obj, before, error)
            except (ApiError, FieldError) as refusal:
                if self._reconciler.saves_status and not isinstance(refusal, ConflictError):
                    await self._report(as_read(obj), before, error)
                raise
        except Exception as trouble:
            # Without a retry of its own, an outcome must be retried until it has been reported.
            if is_terminal(error) or not failures_in(error):
                raise trouble from None
            log.warning("could not write the status of a failed reconcile", error=str(trouble))

    async def _report(self, obj: R, before: Json, error: Exception | None) -> None:
        reconciler, stored = self._reconciler, await self._latest(obj)
        steps = list(FINDINGS.get() or ()) if self._steps else []
        # The error is the run's own if it did not come from the steps, as with a timeout.
        from_steps = {id(leaf) for step in steps if step.error for leaf in failures_in(step.error)}
        is_own = error is not None and (
            len(steps) < len(self._steps)
            or not any(step.error for step in steps)
            or not from_steps >= {id(leaf) for leaf in failures_in(error)}
        )
        own = Finding.of_error("", error) if error and is_own else Finding("", "True")
        if own.status == "False" and not obj.metadata.deletion_timestamp:
            steps += [
                Finding(type_, "Unknown", own.reason, own.message) for type_ in self._steps[len(steps) :]
            ]
        findings = steps
        if summary := reconciler.condition:
            going = [_deleting(summary, obj)] if obj.metadata.deletion_timestamp else []
            kept = [Finding.of_error(step.type, step.error) for step in steps if step.is_kept and step.error]
            finding = sum_up(summary, [own, *going, *steps, *kept])
            is_first = not condition_in(stored or obj._wire(), summary)
            if finding.status is None and is_first and any(step.status for step in steps):
                # Or the conditions of the first steps alone would pass for readiness.
                finding = Finding(summary, "Unknown", "Reconciling", "the first run met a conflict")
            findings = [*steps, as_stated(finding, own_word(summary, obj, before, stored))]
        paused = condition_in(stored or obj._wire(), "Paused") or {}
        report = Report(
            generation=before["metadata"].get("generation"),
            findings=findings,
            withdrawn=["Paused"] if paused.get("message") == self._paused.message else [],
            saves_edits=reconciler.saves_status,
            # After a routine conflict the conditions are left as they were, and are not about this generation.
            marks_generation=reconciler.saves_status
            and self._marks_generation
            and all(each.status for each in (own, *findings)),
        )
        await self._status.write(obj, report, stored)

    async def _latest(self, obj: R) -> Json | None:
        """The reconciler may have written through another copy of the object, which the cache shows at once."""
        run = CURRENT.get()
        if (
            run
            and run.own_versions.get(obj.metadata.uid, obj.metadata.resource_version)
            != obj.metadata.resource_version
        ):
            latest = await self._reconciler.client.find(self._view, obj.key)
            if latest and latest.metadata.uid == obj.metadata.uid:
                return latest._wire()
        return None


def _is_true(wire: Json, type_: str) -> bool:
    return (condition_in(wire, type_) or {}).get("status") == "True"


def _deleting(type_: str, obj: Any) -> Finding:
    return Finding(type_, "False", "Deleting", f"{obj.gvk.kind} {obj.key} is being deleted")
