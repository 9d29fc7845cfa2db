"""What the end of a run means for its key: when it runs again, and what is logged and counted."""

import logging
from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

import attrs

from reconcilekit.cache import CacheSyncError, NotCachedError
from reconcilekit.client import ApiError, ConflictError, KindNotServedError, TransportError
from reconcilekit.errors import BUGS, public_message
from reconcilekit.logs import get_logger, info_line
from reconcilekit.model import AlreadyOwnedError, FieldError, ObjectKey
from reconcilekit.reconcile.context import Run
from reconcilekit.reconcile.outcome import Result, TerminalError, failures_in, is_terminal, soonest, waits_in
from reconcilekit.runtime.diagnostics import FirstTracebacks
from reconcilekit.runtime.leader.settings import LeadershipLostError
from reconcilekit.runtime.queue.workqueue import Work, WorkQueue
from reconcilekit.runtime.services import Services
from reconcilekit.runtime.sources.echoes import Standing
from reconcilekit.toolkit.findings import ROUTINE_CONFLICTS

log, _plain_log = get_logger(__name__), logging.getLogger(__name__)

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


class Setback(NamedTuple):
    standing: Standing
    since: float
    failures: int
    text: str
    public_text: str
    conflicts: int


class Polling(NamedTuple):
    interval: timedelta
    exists: Callable[[ObjectKey], bool]


class Outcomes:
    def __init__(
        self, name: str, queue: WorkQueue[ObjectKey], services: Services, polling: Polling | None
    ) -> None:
        self.setbacks: dict[ObjectKey, Setback] = {}
        """Of the keys whose last run did not succeed."""
        self._queue, self._polling, self._random, metrics = queue, polling, services.random, services.metrics
        self._results = {
            result: metrics.reconciles.labels(name, result)
            for result in ("success", "requeue", "requeue_after", "error")
        }
        self._errors = metrics.errors.labels(name)
        self._terminal_errors = metrics.terminal_errors.labels(name)
        self._panics = metrics.panics.labels(name)
        self._tracebacks = FirstTracebacks()

    def standing(self, key: ObjectKey) -> Standing:
        setback = self.setbacks.get(key)
        return setback.standing if setback else None

    def forget(self, key: ObjectKey) -> None:
        self._queue.forget(key)
        self.setbacks.pop(key, None)

    def returned(self, work: Work[ObjectKey], run: Run, result: Result | None, took: float) -> None:
        self.setbacks.pop(work.key, None)
        if result and result.requeue and result.requeue_after and not run.requeue:
            result = attrs.evolve(result, requeue=False)  # Where a reconciler gives both, the delay counts.
        outcome = self._requeue(work, soonest(result, run.requeue) if run.requeue else result, took)
        if run.writes:
            if _plain_log.isEnabledFor(logging.INFO):
                info_line(_plain_log, "reconciled", result=outcome, writes=run.writes)
        elif _plain_log.isEnabledFor(logging.DEBUG):
            log.debug("reconciled", result=outcome, writes=0)

    def raised(self, work: Work[ObjectKey], run: Run, error: BaseException, took: float) -> None:
        waits, failures = waits_in(error), failures_in(error)
        asked = soonest(run.requeue, *(Result(requeue_after=each.retry_after) for each in waits))
        if not failures:
            text = f"{waits[0].reason}: {waits[0].message}"
            is_news = self._note(work.key, "waiting", 0, text, text)
            self._requeue(work, asked, took)
            level = logging.INFO if is_news or run.writes else logging.DEBUG
            log.log(level, "waiting", reason=waits[0].reason, message=waits[0].message, writes=run.writes)
            return
        self._results["error"].inc()
        self._errors.inc()
        if any(isinstance(each, BUGS) for each in failures):
            self._panics.inc()
        text = "; ".join(f"{type(each).__name__}: {each}" for each in failures)
        is_plain = all(isinstance(each, _NEED_NO_TRACEBACK) for each in failures)
        traceback = None if is_plain else self._tracebacks.of(error)
        count, terminal = run.failures + 1, is_terminal(error)
        is_conflict, before = (
            all(isinstance(each, ConflictError) for each in failures),
            self.setbacks.get(work.key),
        )
        conflicts = 1 + (before.conflicts if before else 0) if is_conflict else 0
        standing: Standing = (
            "failed" if terminal else "overtaken" if 0 < conflicts <= ROUTINE_CONFLICTS else "retrying"
        )
        self._note(work.key, standing, count, text, public_message(error), conflicts)
        delay = self._delay(work.key, asked, took)
        if terminal:
            self._terminal_errors.inc()
            if delay or (asked and asked.requeue):
                backs_off = bool(asked and asked.requeue)
                self._queue.add(
                    work.key, after=delay, rate_limited=backs_off, priority=work.priority, cause="timer"
                )
            log.error("reconcile failed; waiting for a change", error=text, exc_info=traceback)
            return
        self._queue.add(work.key, after=delay, rate_limited=True, priority=work.priority, cause="retry")
        if is_conflict:
            log.info("reconcile met a conflict; retrying", error=text, failures=count)
        else:
            log.error("reconcile failed; retrying", error=text, failures=count, exc_info=traceback)

    def _note(
        self, key: ObjectKey, standing: Standing, failures: int, text: str, public: str, conflicts: int = 0
    ) -> bool:
        old = self.setbacks.get(key)
        since = old.since if old and old.standing == standing else self._queue._now()
        self.setbacks[key] = Setback(standing, since, failures, text, public, conflicts)
        return old is None or old.text != text

    def _requeue(self, work: Work[ObjectKey], result: Result | None, took: float) -> str:
        key, delay = work.key, self._delay(work.key, result, took)
        priority = result.priority if result and result.priority is not None else work.priority
        after = result.requeue_after if result else None
        if result and (result.requeue or (after is not None and after <= timedelta(0))):
            outcome = "requeue"
            self._queue.add(key, after=delay, rate_limited=True, priority=priority, cause="requeue")
        else:
            outcome = "requeue_after" if after else "success"
            self._queue.forget(key)
            if delay:
                self._queue.add(key, after=delay, priority=priority, cause="timer")
        self._results[outcome].inc()
        return outcome

    def _delay(self, key: ObjectKey, result: Result | None, took: float) -> timedelta | None:
        """The longest that the key may wait."""
        asked = result.requeue_after if result else None
        delay = asked if asked and asked > timedelta(0) else None
        if self._polling and self._polling.exists(key):
            interval = self._polling.interval
            # Spread out, so that objects which were listed together are not polled together for ever.
            poll = max(interval * self._random.uniform(0.9, 1) - timedelta(seconds=took), interval / 10)
            return min(delay or poll, poll)
        return delay
