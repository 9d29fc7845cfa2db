"""One reconcile from start to end: its context, its timeout, and what its outcome means for the queue."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable
from datetime import timedelta
from random import Random
from typing import Any

import structlog

from reconcilekit.cache import CacheSyncError, NotCachedError
from reconcilekit.client import ApiError, ConflictError, KindNotServedError, TransportError
from reconcilekit.client.field_managers import CONTROLLER
from reconcilekit.errors import BUGS, Error
from reconcilekit.logs import get_logger
from reconcilekit.model import AlreadyOwnedError, FieldError, GroupVersionKind, ObjectKey
from reconcilekit.reconcile.context import CURRENT, ReconcileInfo, Run
from reconcilekit.reconcile.outcome import Request, Result, TerminalError, is_terminal
from reconcilekit.runtime.controller.diagnostics import BlockDetector, SelfWakeDetector
from reconcilekit.runtime.controller.metered_queue import MeteredQueue
from reconcilekit.runtime.controller.reconciler import ReconcileFunction
from reconcilekit.runtime.leader.settings import LeadershipLostError
from reconcilekit.runtime.leader.shards import Shards
from reconcilekit.runtime.queue.workqueue import QueueShutDownError, Work
from reconcilekit.runtime.services import Services

log = get_logger(__name__)

_NO_RESULT = Result()


class ReconcileTimeoutError(Error):
    pass


_NEED_NO_TRACEBACK = (
    AlreadyOwnedError,
    ApiError,
    CacheSyncError,
    FieldError,
    KindNotServedError,
    LeadershipLostError,
    NotCachedError,
    TerminalError,
    TransportError,
)


def describe_causes(causes: tuple[object, ...]) -> str:
    return str(causes[0]) if len(causes) == 1 else ", ".join(dict.fromkeys(map(str, causes)))


def _uuid(random: Random) -> str:
    """A version 4 UUID, at a quarter of the cost of the `uuid` module's."""
    digits = random.randbytes(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"


class Workers:
    """What the workers of one controller share."""

    def __init__(
        self,
        name: str,
        reconcile: ReconcileFunction,
        queue: MeteredQueue,
        services: Services,
        *,
        gvk: GroupVersionKind | None,
        timeout: timedelta | None,
        shards: Shards | None,
    ) -> None:
        self.running: dict[ObjectKey, ReconcileInfo] = {}
        self.last_errors: dict[ObjectKey, str] = {}
        """Of the keys that are backing off."""
        self._name, self._reconcile, self._queue = name, reconcile, queue
        self._timeout, self._random, self._shards = timeout, services.random, shards
        self._check_leadership, metrics = services.check_leadership, services.metrics
        self._stopping = False
        self._log_fields = {"controller": name}
        if gvk:
            self._log_fields |= {"controllerGroup": gvk.group, "controllerKind": gvk.kind}
        self._results = {
            result: metrics.reconciles.labels(name, result)
            for result in ("success", "requeue", "requeue_after", "error")
        }
        self._errors = metrics.errors.labels(name)
        self._terminal_errors = metrics.terminal_errors.labels(name)
        self._panics = metrics.panics.labels(name)
        self._timeouts = metrics.timeouts.labels(name)
        self._duration = metrics.reconcile_time.labels(name)
        metrics.active_workers.labels(name).set_function(lambda: len(self.running))
        self._self_wakes = SelfWakeDetector(metrics.self_wakes.labels(name))
        self._blocks = BlockDetector(metrics.loop_blocks.labels(name))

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

        queue.on_offer = start_turns
        start_turns()
        try:
            raise await asyncio.shield(failure)
        finally:
            self._stopping = True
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
                self._queue.forget(key)
                self.last_errors.pop(key, None)
        finally:
            self._queue.done(key)

    async def _process(self, work: Work[ObjectKey]) -> None:
        now, key = self._queue._now, work.key
        info = self.running[key] = ReconcileInfo(
            id=_uuid(self._random), controller=self._name, key=key, trigger=describe_causes(work.causes)
        )
        CURRENT.set(run := Run(info))
        structlog.contextvars.bind_contextvars(
            namespace=key.namespace, name=key.name, reconcileID=info.id, trigger=info.trigger
        )
        began = now()
        try:
            reconciling = self._blocks.watching(self._reconcile(Request(key)))
            result = await (self._within(self._timeout, reconciling) if self._timeout else reconciling)
            if result is not None and not isinstance(result, Result):
                raise TypeError(f"a reconciler returns a Result or None, not a {type(result).__name__}")
        except (Exception, BaseExceptionGroup, asyncio.CancelledError, SystemExit) as error:
            if self._stopping:
                raise asyncio.CancelledError from None
            self._failed(work, error)
        else:
            self._succeeded(work, result or _NO_RESULT, run)
        finally:
            del self.running[key]
            self._duration.observe(now() - began)
        self._self_wakes.observe(run, work.causes)

    async def _within(self, timeout: timedelta, reconciling: Awaitable[Result | None]) -> Result | None:
        deadline = asyncio.timeout(timeout.total_seconds())
        try:
            async with deadline:
                return await reconciling
        except TimeoutError as error:
            if deadline.expired():
                raise ReconcileTimeoutError(f"the reconcile was cancelled after {timeout}") from error
            raise
        finally:
            if deadline.expired():
                self._timeouts.inc()

    def _succeeded(self, work: Work[ObjectKey], result: Result, run: Run) -> None:
        key, priority = work.key, work.priority if result.priority is None else result.priority
        self.last_errors.pop(key, None)
        if result.requeue_after and result.requeue_after > timedelta(0):
            outcome = "requeue_after"
            self._queue.forget(key)
            self._queue.add(key, after=result.requeue_after, priority=priority, cause="timer")
        elif result.requeue:
            outcome = "requeue"
            self._queue.add(key, rate_limited=True, priority=priority, cause="requeue")
        else:
            outcome = "success"
            self._queue.forget(key)
        self._results[outcome].inc()
        level = logging.INFO if run.writes else logging.DEBUG
        if log.isEnabledFor(level):
            log.log(level, "reconciled", result=outcome, writes=run.writes)

    def _failed(self, work: Work[ObjectKey], error: BaseException) -> None:
        self._results["error"].inc()
        self._errors.inc()
        if isinstance(error, BUGS):
            self._panics.inc()
        text = f"{type(error).__name__}: {error}"
        traceback = None if isinstance(error, _NEED_NO_TRACEBACK) else error
        if is_terminal(error):
            self._terminal_errors.inc()
            self.last_errors.pop(work.key, None)
            log.error("reconcile failed; waiting for a change", error=text, exc_info=traceback)
            return
        self.last_errors[work.key] = text
        self._queue.add(work.key, rate_limited=True, priority=work.priority, cause="retry")
        failures = self._queue.rate_limiter.failures(work.key)
        if isinstance(error, ConflictError):
            log.info("reconcile met a conflict; retrying", error=text, failures=failures)
        else:
            log.error("reconcile failed; retrying", error=text, failures=failures, exc_info=traceback)
