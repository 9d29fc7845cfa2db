"""Notices the usual troubles of an operator: it wakes itself, blocks the event loop, hangs, or repeats an error."""

import asyncio
import contextvars
import time
import traceback
from collections.abc import Awaitable, Generator, Iterator, Mapping, Sequence
from datetime import timedelta
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

from cachetools import LRUCache
from prometheus_client import Counter

from reconcilekit.expiring import expiring
from reconcilekit.logs import get_logger
from reconcilekit.model import GroupVersionKind, ObjectKey
from reconcilekit.model.merge_patch import changed_paths
from reconcilekit.reconcile.context import MOST_UPDATES_NOTED, Run, Trigger
from reconcilekit.reconcile.outcome import leaves

log = get_logger(__name__)

T = TypeVar("T")

_WAKES_THAT_MAKE_A_LOOP = 10
_CHANGED_BY_ANY_WRITE = ("metadata.resourceVersion", "metadata.managedFields", "metadata.generation")
_LONGEST_STEP = 0.5
LONGEST_QUIET_RUN = 60


class _Streak(NamedTuple):
    length: int
    recent: tuple[tuple[GroupVersionKind, str], ...]
    """The versions that the last runs wrote. The event of one may come after the next has begun."""


class SelfWakeDetector:
    """Counts the runs in a row that were caused only by the key's own updates, and made another."""

    def __init__(self, counter: Counter) -> None:
        self._counter = counter
        # A key in a loop is always among the most recent.
        self._streaks: LRUCache[ObjectKey, _Streak] = LRUCache(maxsize=1024)

    def observe(self, run: Run, causes: Sequence[object]) -> None:
        key = run.key
        if not run.updates:
            if key in self._streaks:
                del self._streaks[key]
            return
        length, recent = self._streaks.get(key, (0, ()))
        own = causes and all(isinstance(c, Trigger) and (c.gvk, c.version) in recent for c in causes)
        length = length + 1 if own else 0
        written = tuple((write.gvk, write.version) for write in run.updates)
        self._streaks[key] = _Streak(length, (*recent[-MOST_UPDATES_NOTED:], *written))
        if length >= _WAKES_THAT_MAKE_A_LOOP:
            self._counter.inc()
        if length == _WAKES_THAT_MAKE_A_LOOP:
            fields = (
                f"{write.gvk.kind} {path}"
                for write in run.updates
                for path in changed_paths(write.before, write.after)
                if not path.startswith(_CHANGED_BY_ANY_WRITE)
            )
            log.warning(
                "this object keeps waking itself through its own writes; write these fields only on a real change",
                fields=list(islice(fields, 10)),
            )


class BlockDetector:
    """Times each step of a reconcile or a handler, which is how long every other task has to wait for it."""

    def __init__(self, counter: Counter, warning: str) -> None:
        self._counter, self._warning = counter, warning
        self._warned = False

    def watching(self, work: Awaitable[T]) -> Awaitable[T]:
        return _Timed(work, self)

    def observe(self, seconds: float) -> None:
        if seconds > _LONGEST_STEP:
            self._counter.inc()
            if not self._warned:
                self._warned = True
                log.warning(self._warning, seconds=round(seconds, 2))


class _Timed(Generic[T]):
    def __init__(self, work: Awaitable[T], detector: BlockDetector) -> None:
        self._steps, self._detector = work.__await__(), detector

    def __await__(self) -> Generator[Any, Any, T]:
        error: BaseException | None = None
        while True:
            began = time.perf_counter()
            try:
                awaited = self._steps.send(None) if error is None else self._steps.throw(error)
            except StopIteration as finished:
                result: T = finished.value
                return result
            finally:
                error = None
                self._detector.observe(time.perf_counter() - began)
            try:
                yield awaited
            except BaseException as thrown:
                error = thrown


class Running(NamedTuple):
    run: Run
    began: float
    work: Awaitable[Any]


class HangDetector:
    """Reports each run that takes over a minute, once. It keeps one timer, and none while nothing runs."""

    def __init__(self, running: Mapping[ObjectKey, Running], counter: Counter) -> None:
        self._running, self._counter = running, counter
        self._timer: asyncio.TimerHandle | None = None
        self._reported: set[int] = set()
        self._context = contextvars.Context()

    def watch(self, seconds: float = LONGEST_QUIET_RUN) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(seconds, self._look, context=self._context)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    def stack_of(self, key: ObjectKey) -> list[str]:
        """Where a run that has been reported waits now."""
        running = self._running.get(key)
        return list(_stack(running.work)) if running and running.run.number in self._reported else []

    def _look(self) -> None:
        self._timer, now = None, asyncio.get_running_loop().time()
        self._reported &= {each.run.number for each in self._running.values()}
        for run, began, work in self._running.values():  # The oldest comes first.
            if (left := began + LONGEST_QUIET_RUN - now) > 0.01:
                self.watch(left)
            elif run.number not in self._reported:
                self._reported.add(run.number)
                self._counter.inc()
                log.warning(
                    "a reconcile has run for over a minute, and keeps its worker from other keys",
                    controller=run.controller,
                    namespace=run.key.namespace,
                    name=run.key.name,
                    reconcileID=run.id,
                    stack=list(_stack(work)) or ["a thread that it started"],
                )


def _stack(awaited: Any) -> Iterator[str]:
    while frame := getattr(awaited, "cr_frame", None):
        yield f"{frame.f_code.co_filename}:{frame.f_lineno} in {frame.f_code.co_name}"
        awaited = awaited.cr_await


class FirstTracebacks:
    """An error that comes from the same place again and again gets its traceback once an hour."""

    def __init__(self) -> None:
        self._shown = expiring(timedelta(hours=1), most=256)

    def of(self, error: BaseException) -> BaseException | None:
        origin = tuple(
            (type(each), *((frame.f_code, line) for frame, line in traceback.walk_tb(each.__traceback__)))
            for leaf in leaves(error)
            for each in (leaf, leaf.__cause__)
            if each
        )
        if origin in self._shown:
            return None
        self._shown[origin] = None
        return error
