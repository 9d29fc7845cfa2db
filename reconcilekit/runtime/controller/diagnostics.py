"""Notices the two usual reasons for a busy operator: it wakes itself, or it blocks the event loop."""

import time
from collections.abc import Awaitable, Generator, Sequence
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

from cachetools import LRUCache
from prometheus_client import Counter

from reconcilekit.logs import get_logger
from reconcilekit.model import GroupVersionKind, ObjectKey
from reconcilekit.model.merge_patch import changed_paths
from reconcilekit.reconcile.context import MOST_UPDATES_NOTED, Run, Trigger

log = get_logger(__name__)

T = TypeVar("T")

_WAKES_THAT_MAKE_A_LOOP = 10
_CHANGED_BY_ANY_WRITE = ("metadata.resourceVersion", "metadata.managedFields", "metadata.generation")
_LONGEST_STEP = 0.5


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
        key = run.info.key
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
    """Times each step of a reconcile, which is how long every other task has to wait for it."""

    def __init__(self, counter: Counter) -> None:
        self._counter = counter
        self._warned = False

    def watching(self, work: Awaitable[T]) -> Awaitable[T]:
        return _Timed(work, self)

    def observe(self, seconds: float) -> None:
        if seconds > _LONGEST_STEP:
            self._counter.inc()
            if not self._warned:
                self._warned = True
                log.warning(
                    "the reconciler blocked the event loop; move its blocking code to @in_thread",
                    seconds=round(seconds, 2),
                )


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
