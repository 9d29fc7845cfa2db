"""A controller's work queue, which reports to the `workqueue_` metrics and takes only its own shards' keys."""

import asyncio

from prometheus_client import Gauge

from reconcilekit.metrics import Metrics
from reconcilekit.model import ObjectKey
from reconcilekit.runtime.ratelimit import RateLimiter
from reconcilekit.runtime.shards import Shards
from reconcilekit.runtime.workqueue import WorkQueue

__all__ = ["MeteredQueue"]

_MOST_PRIORITY_LABELS = 25


class MeteredQueue(WorkQueue[ObjectKey]):
    def __init__(
        self, name: str, metrics: Metrics, rate_limiter: RateLimiter | None, shards: Shards | None
    ) -> None:
        super().__init__(rate_limiter=rate_limiter)
        self._name, self._metrics, self._shards = name, metrics, shards
        self._adds = metrics.adds.labels(name, name)
        self._retries = metrics.retries.labels(name, name)
        self._queue_duration = metrics.queue_duration.labels(name, name)
        self._work_duration = metrics.work_duration.labels(name, name)
        self._depths: dict[int, Gauge] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        metrics.unfinished_work.labels(name, name).set_function(lambda: sum(self._ages()))
        metrics.longest_running.labels(name, name).set_function(lambda: max(self._ages(), default=0))

    def _takes(self, key: ObjectKey) -> bool:
        return self._shards is None or self._shards.admits(key)

    def _ages(self) -> list[float]:
        # A host program may scrape the registry from another thread, which has no loop and needs a copy.
        loop = self._loop
        return [loop.time() - since for since in self._processing.copy().values()] if loop else []

    def _depth(self, priority: int) -> Gauge:
        if priority not in self._depths:
            if len(self._depths) >= _MOST_PRIORITY_LABELS:
                return self._metrics.depth.labels(self._name, self._name, "exceeded_cardinality_limit")
            self._depths[priority] = self._metrics.depth.labels(self._name, self._name, priority)
        return self._depths[priority]

    def _on_delayed_add(self) -> None:
        self._retries.inc()

    def _on_ready(self, priority: int) -> None:
        self._adds.inc()
        self._depth(priority).inc()

    def _on_raised(self, old: int, new: int) -> None:
        self._depth(old).dec()
        self._depth(new).inc()

    def _on_taken(self, priority: int, waited: float) -> None:
        self._loop = self._loop or asyncio.get_running_loop()
        self._depth(priority).dec()
        self._queue_duration.observe(waited)

    def _on_done(self, took: float) -> None:
        self._work_duration.observe(took)
