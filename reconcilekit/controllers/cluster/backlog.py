"""The evictions that are yet to be made, and their metrics under Karmada's names."""

from datetime import timedelta

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from reconcilekit import ExponentialBackoff, ObjectKey, WorkQueue
from reconcilekit.controllers.cluster.api import Binding


class EvictionMetrics:
    def __init__(self) -> None:
        due = "Evictions that are due and not yet made."
        self.depth = Gauge("eviction_queue_depth", due, ["name"], registry=None)
        self.by_cluster = Gauge(
            "eviction_kind_total", due, ["member_cluster", "resource_kind"], registry=None
        )
        self.attempts = Counter(
            "eviction_processing", "Attempts at an eviction.", ["name", "result"], registry=None
        )
        self.latency = Histogram(
            "eviction_processing_latency_seconds",
            "How long the write of an eviction takes.",
            ["name"],
            buckets=[2**doublings / 1000 for doublings in range(15)],
            registry=None,
        )

    def register(self, registry: CollectorRegistry) -> None:
        for family in (self.depth, self.by_cluster, self.attempts, self.latency):
            registry.register(family)


class Backlog:
    """The work for one kind of binding. The queue's keys are a cluster's name and a binding's key."""

    def __init__(self, kind: type[Binding], name: str, metrics: EvictionMetrics) -> None:
        self.kind = kind
        self.queue = WorkQueue[tuple[str, ObjectKey]](
            rate_limiter=ExponentialBackoff(cap=timedelta(minutes=1))
        )
        self.latency = metrics.latency.labels(name)
        self.successes = metrics.attempts.labels(name, "success")
        self.errors = metrics.attempts.labels(name, "error")
        self._depth, self._by_cluster = metrics.depth.labels(name), metrics.by_cluster
        self._due: dict[str, set[ObjectKey]] = {}

    def plan(self, cluster_name: str, delays: dict[ObjectKey, timedelta]) -> None:
        """Queue all of one cluster's coming evictions. Work that is no longer among them is dropped when taken."""
        for key in self._due.get(cluster_name, set()) - delays.keys():
            self.mark(cluster_name, key, due=False)
        for key, delay in delays.items():
            self.mark(cluster_name, key, due=not delay)
            # What has failed is queued already, and adding it again would cut its back-off short.
            if not self.queue.rate_limiter.failures((cluster_name, key)):
                self.queue.add((cluster_name, key), after=delay)

    def mark(self, cluster_name: str, key: ObjectKey, *, due: bool) -> None:
        if due == (key in self._due.get(cluster_name, ())):
            return
        keys = self._due.setdefault(cluster_name, set())
        keys ^= {key}
        self._depth.inc(1 if due else -1)
        self._by_cluster.labels(cluster_name, self.kind.__name__).set(len(keys))

    def forget(self, cluster_name: str) -> None:
        """The Cluster is gone, and so its time series goes too."""
        if (keys := self._due.pop(cluster_name, None)) is not None:
            self._depth.dec(len(keys))
            self._by_cluster.remove(cluster_name, self.kind.__name__)
