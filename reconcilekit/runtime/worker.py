"""One reconcile from start to end: its context, its timeout, and what its outcome means for the queue."""

import asyncio
import logging
import uuid
from collections.abc import Callable
from datetime import timedelta
from random import Random

import structlog

from reconcilekit.cache import CacheSyncError, NotCachedError
from reconcilekit.client import ApiError, ConflictError, KindNotServedError, TransportError
from reconcilekit.logs import get_logger
from reconcilekit.metrics import Metrics
from reconcilekit.model import AlreadyOwnedError, FieldError, GroupVersionKind, ObjectKey
from reconcilekit.runtime.context import CURRENT, ReconcileInfo, Run
from reconcilekit.runtime.diagnostics import BlockDetector, SelfWakeDetector
from reconcilekit.runtime.reconciler import ReconcileFunction, Request, Result, TerminalError, is_terminal
from reconcilekit.runtime.shards import Shards
from reconcilekit.runtime.workqueue import QueueShutDownError, Work, WorkQueue

__all__ = ["Workers", "describe_causes"]

log = get_logger(__name__)

_NO_RESULT = Result()
# What would be a panic in Go.
_BUGS = (ArithmeticError, AssertionError, AttributeError, LookupError, NameError, RecursionError, TypeError)


class ReconcileTimeoutError(Exception):
    pass


_NEED_NO_TRACEBACK = (
    AlreadyOwnedError,
    ApiError,
    CacheSyncError,
    FieldError,
    KindNotServedError,
    NotCachedError,
    TerminalError,
    TransportError,
)


def describe_causes(causes: tuple[object, ...]) -> str:
    return ", ".join(dict.fromkeys(map(str, causes)))


class Workers:
    """What the workers of one controller share."""

    def __init__(
        self,
        name: str,
        reconcile: ReconcileFunction,
        queue: WorkQueue[ObjectKey],
        *,
        gvk: GroupVersionKind | None,
        timeout: timedelta | None,
        metrics: Metrics,
        random: Random,
        shards: Shards | None,
        check_leadership: Callable[[], None],
    ) -> None:
        self.running: dict[ObjectKey, ReconcileInfo] = {}
        self.last_errors: dict[ObjectKey, str] = {}
        """Of the keys that are backing off."""
        self._name, self._reconcile, self._queue = name, reconcile, queue
        self._timeout, self._random, self._shards = timeout, random, shards
        self._check_leadership = check_leadership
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

    async def work(self) -> None:
        """Be one worker, until the queue is shut down."""
        worker = asyncio.current_task()
        assert worker is not None
        while not worker.cancelling():
            try:
                work = await self._queue.get()
            except QueueShutDownError:
                return
            try:
                await (
                    self._run_if_ours(work, worker, self._shards) if self._shards else self._run(work, worker)
                )
            finally:
                self._queue.done(work.key)

    def _run(self, work: Work[ObjectKey], worker: asyncio.Task[None]) -> asyncio.Task[None]:
        # In a task of its own, a reconcile can neither cancel its worker nor leak context to the next.
        return asyncio.create_task(self._process(work, worker))

    async def _run_if_ours(self, work: Work[ObjectKey], worker: asyncio.Task[None], shards: Shards) -> None:
        if shards.admits(work.key):
            shards.begin(work.key)
            try:
                await self._run(work, worker)
            finally:
                shards.end(work.key)
        if not shards.admits(work.key):
            self._queue.forget(work.key)
            self.last_errors.pop(work.key, None)

    async def _process(self, work: Work[ObjectKey], worker: asyncio.Task[None]) -> None:
        self._check_leadership()  # A reconcile may act on more than the cluster, so none begins without it.
        loop, key = asyncio.get_running_loop(), work.key
        info = self.running[key] = ReconcileInfo(
            id=str(uuid.UUID(int=self._random.getrandbits(128), version=4)),
            controller=self._name,
            key=key,
            trigger=describe_causes(work.causes),
        )
        CURRENT.set(run := Run(info))
        structlog.contextvars.bind_contextvars(
            **self._log_fields,
            namespace=key.namespace,
            name=key.name,
            reconcileID=info.id,
            trigger=info.trigger,
        )
        began = loop.time()
        try:
            result = await self._call(key)
        except (Exception, BaseExceptionGroup, asyncio.CancelledError, SystemExit) as error:
            if worker.cancelling():
                raise asyncio.CancelledError from None
            self._failed(work, error)
        else:
            self._succeeded(work, result, run)
        finally:
            del self.running[key]
            self._duration.observe(loop.time() - began)
        self._self_wakes.observe(run, work.causes)

    async def _call(self, key: ObjectKey) -> Result:
        deadline = asyncio.timeout(self._timeout.total_seconds() if self._timeout else None)
        try:
            async with deadline:
                result = await self._blocks.watching(self._reconcile(Request(key)))
        except TimeoutError as error:
            if deadline.expired():
                raise ReconcileTimeoutError(f"the reconcile was cancelled after {self._timeout}") from error
            raise
        finally:
            if deadline.expired():
                self._timeouts.inc()
        if result is not None and not isinstance(result, Result):
            raise TypeError(f"a reconciler returns a Result or None, not a {type(result).__name__}")
        return result or _NO_RESULT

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
        if isinstance(error, _BUGS):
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
