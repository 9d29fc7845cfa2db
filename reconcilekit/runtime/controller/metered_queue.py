"""A controller's work queue, which reports to the `workqueue_` metrics and takes only its own shards' keys."""

from collections.abc import Callable

from reconcilekit.metrics import Metrics
from reconcilekit.model import ObjectKey
from reconcilekit.reconcile.context import Trigger
from reconcilekit.runtime.leader.shards import Shards
from reconcilekit.runtime.queue.ratelimit import RateLimiter
from reconcilekit.runtime.queue.workqueue import WorkQueue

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
        self._depths: dict[int | str, int] = {}
        self.unclaimed = 0
        """Keys that can be taken, and that no worker has been started for."""
        self.on_offer: Callable[[], None] = lambda: None
        metrics.unfinished_work.labels(name, name).set_function(lambda: sum(self._ages()))
        metrics.longest_running.labels(name, name).set_function(lambda: max(self._ages(), default=0))

    def drop_keys_from_events(self) -> None:
        """Drop the ready keys that a replay would bring back if they still matter. Only while no worker runs."""
        for key, entry in list(self._pending.items()):
            if entry.timer is None and all(isinstance(cause, Trigger) for cause in entry.causes):
                del self._pending[key]
                self._change_depth(entry.priority, -1)
                self._ready -= 1
                self.unclaimed -= 1
        self._line = sorted(place for place in self._line if place[2] in self._pending)

    def _takes(self, key: ObjectKey) -> bool:
        return self._shards is None or self._shards.admits(key)

    def _offer(self) -> None:
        self.unclaimed += 1
        self.on_offer()

    def _ages(self) -> list[float]:
        # A host program may scrape the registry from another thread, which needs a copy.
        return [self._now() - since for since in self._processing.copy().values()]

    def _change_depth(self, priority: int, change: int) -> None:
        label: int | str = priority
        if label not in self._depths and len(self._depths) >= _MOST_PRIORITY_LABELS:
            label = "exceeded_cardinality_limit"
        if label not in self._depths:
            self._depths[label] = 0
            self._metrics.depth.labels(self._name, self._name, label).set_function(
                lambda: self._depths[label]
            )
        self._depths[label] += change

    def _on_delayed_add(self) -> None:
        self._retries.inc()

    def _on_ready(self, priority: int) -> None:
        self._adds.inc()
        self._change_depth(priority, 1)

    def _on_raised(self, old: int, new: int) -> None:
        self._change_depth(old, -1)
        self._change_depth(new, 1)

    def _on_taken(self, priority: int, waited: float) -> None:
        self._change_depth(priority, -1)
        self._queue_duration.observe(waited)

    def _on_done(self, took: float) -> None:
        self._work_duration.observe(took)
