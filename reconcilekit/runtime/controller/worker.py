"""One reconcile from start to end: its task, its context and its timeout."""

import asyncio
import contextvars
import itertools
from collections.abc import Awaitable
from datetime import timedelta
from typing import Any

import structlog

from reconcilekit.client.field_managers import CONTROLLER
from reconcilekit.client.own_writes import AUTHOR, Author
from reconcilekit.logs import RUN_FIELDS
from reconcilekit.model import GroupVersionKind, ObjectKey
from reconcilekit.reconcile.context import CURRENT, Run
from reconcilekit.reconcile.outcome import ReconcileTimeoutError, Request, Result, check_result
from reconcilekit.runtime.controller.executors import outwait_threads, tracking_threads
from reconcilekit.runtime.controller.metered_queue import MeteredQueue
from reconcilekit.runtime.controller.outcomes import Outcomes
from reconcilekit.runtime.controller.reconciler import ReconcileFunction
from reconcilekit.runtime.diagnostics import BlockDetector, HangDetector, Running, SelfWakeDetector
from reconcilekit.runtime.leader.shards import Shards
from reconcilekit.runtime.queue.workqueue import QueueShutDownError, Work
from reconcilekit.runtime.services import Services
from reconcilekit.runtime.sources.echoes import Echoes

# Odd, and large enough that the IDs of two runs in a row differ at a glance.
_STRIDE = 0x9E37_79B9_7F4B


class Workers:
    """What the workers of one controller share."""

    def __init__(
        self,
        name: str,
        reconcile: ReconcileFunction,
        queue: MeteredQueue,
        services: Services,
        *,
        outcomes: Outcomes,
        echoes: Echoes,
        gvk: GroupVersionKind | None,
        timeout: timedelta | None,
        shards: Shards | None,
    ) -> None:
        self.running: dict[ObjectKey, Running] = {}
        self._outcomes, self._echoes = outcomes, echoes
        if services.tracer_provider:
            from reconcilekit.runtime.controller.tracing import traced

            reconcile = traced(reconcile, services.tracer_provider)
        self._name, self._reconcile, self._queue = name, reconcile, queue
        self._timeout, self._shards = timeout, shards
        self._numbers = itertools.count(services.random.getrandbits(127), _STRIDE)
        self._check_leadership, metrics = services.check_leadership, services.metrics
        self._stopping = False
        self._log_fields = {"controller": name}
        if gvk:
            self._log_fields |= {"controllerGroup": gvk.group, "controllerKind": gvk.kind}
        self._timeouts = metrics.timeouts.labels(name)
        self._duration = metrics.reconcile_time.labels(name)
        metrics.active_workers.labels(name).set_function(lambda: len(self.running))
        self._self_wakes = SelfWakeDetector(metrics.self_wakes.labels(name))
        self._blocks = BlockDetector(
            metrics.loop_blocks.labels(name),
            "the reconciler blocked the event loop; move its blocking code to @in_thread",
        )
        self.hangs = HangDetector(self.running, metrics.long_reconciles.labels(name))

    async def run(self, count: int) -> None:
        """Reconcile up to `count` keys at once until cancelled, and then wait for those to unwind."""
        structlog.contextvars.bind_contextvars(**self._log_fields)
        CONTROLLER.set(self._name)
        context, loop, queue = contextvars.copy_context(), asyncio.get_running_loop(), self._queue
        failure = loop.create_future()
        tasks: dict[asyncio.Task[Any] | None, None] = {}

        # Each reconcile has a task of its own, so it can neither cancel a worker nor leak context to the next.
        def start_turns() -> None:
            while queue.unclaimed and len(tasks) < count and not self._stopping:
                queue.unclaimed -= 1
                tasks[loop.create_task(turn(), context=context.copy())] = None

        async def turn() -> None:
            try:
                await self._serve(queue._take())
            except QueueShutDownError:
                self._stopping = True
            except Exception as error:
                if not self._stopping:
                    self._stopping = True
                    failure.set_result(error)
            finally:
                del tasks[asyncio.current_task(loop)]
                start_turns()

        with tracking_threads():
            queue.on_offer = start_turns
            start_turns()
            try:
                raise await asyncio.shield(failure)
            finally:
                self._stopping = True
                self.hangs.stop()
                if unfinished := [task for task in tasks if task and task.cancel()]:
                    await asyncio.wait(unfinished)

    async def _serve(self, work: Work[ObjectKey]) -> None:
        key, shards = work.key, self._shards
        try:
            self._check_leadership()  # A reconcile may act on more than the cluster, so none begins without it.
            if shards is None:
                await self._process(work)
                return
            if shards.admits(key):
                with shards.running(key):
                    await self._process(work)
            if not shards.admits(key):
                self._outcomes.forget(key)
        finally:
            self._queue.done(key)

    async def _process(self, work: Work[ObjectKey]) -> None:
        now, key = self._queue._now, work.key
        setback = self._outcomes.setbacks.get(key)
        CURRENT.set(
            run := Run(self._name, key, next(self._numbers), work.causes, setback.failures if setback else 0)
        )
        AUTHOR.set(author := Author(self._name, key))
        RUN_FIELDS.set(run.log_fields)
        began = now()
        self._echoes.begin_run(key)
        self.hangs.watch()
        try:
            try:
                reconciling = self._reconcile(Request(key))
                self.running[key] = Running(run, began, reconciling)
                timed = self._blocks.watching(reconciling)
                result = check_result(
                    await (self._within(self._timeout, run, timed) if self._timeout else timed)
                )
            finally:
                if run.abandoned_threads:
                    await outwait_threads(run)
        except (Exception, BaseExceptionGroup, asyncio.CancelledError, SystemExit) as error:
            if self._stopping:
                raise asyncio.CancelledError from None
            self._outcomes.raised(work, run, error, now() - began)
        else:
            self._outcomes.returned(work, run, result, now() - began)
        finally:
            self.running.pop(key, None)
            self._echoes.end_run(author)
            self._duration.observe(now() - began)
        self._self_wakes.observe(run, work.causes)

    async def _within(
        self, timeout: timedelta, run: Run, reconciling: Awaitable[Result | None]
    ) -> Result | None:
        run.timeout_error = ReconcileTimeoutError(f"the reconcile was cancelled after {timeout}")
        run.deadline = deadline = asyncio.timeout(timeout.total_seconds())
        try:
            async with deadline:
                return await reconciling
        except TimeoutError as error:
            if deadline.expired():
                raise run.timeout_error from error
            raise
        finally:
            if deadline.expired():
                self._timeouts.inc()
