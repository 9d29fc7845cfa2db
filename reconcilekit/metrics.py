"""The metrics of one Manager, under controller-runtime's names so that its dashboards work unchanged."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

_POWERS_OF_TEN = [float(f"1e{power}") for power in range(-8, 4)]
_RECONCILE_BUCKETS = [
    milliseconds / 1000
    for steps in (
        (5, 10, 25),
        range(50, 500, 50),
        range(500, 1000, 100),
        range(1000, 2000, 250),
        range(2000, 5000, 500),
        range(5000, 10000, 1000),
        range(10000, 30000, 5000),
        range(30000, 60001, 10000),
    )
    for milliseconds in steps
]
_CONTROLLER = ("controller",)
_QUEUE = ("name", "controller")


class _Durations:
    def __init__(self, bounds: list[float]) -> None:
        self.bounds, self.counts, self.total = bounds, [0] * (len(bounds) + 1), 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(self.bounds, seconds)] += 1
        self.total += seconds


class _LoopHistogram(Collector):
    """Only one event loop writes to it, so it does without `Histogram`'s locks and its scan of the buckets."""

    def __init__(self, name: str, meaning: str, labels: Sequence[str], bounds: list[float]) -> None:
        self._name, self._meaning, self._labels, self._bounds = name, meaning, labels, bounds
        self._series: dict[tuple[str, ...], _Durations] = {}

    def labels(self, *values: str) -> _Durations:
        return self._series.setdefault(values, _Durations(self._bounds))

    def collect(self) -> Iterator[HistogramMetricFamily]:
        family = HistogramMetricFamily(self._name, self._meaning, labels=self._labels)
        bounds = [*map(floatToGoString, self._bounds), "+Inf"]
        for values, series in self._series.copy().items():
            family.add_metric(values, list(zip(bounds, accumulate(series.counts), strict=True)), series.total)
        yield family


class Count:
    def __init__(self) -> None:
        self.value = 0

    def inc(self) -> None:
        self.value += 1


class _LoopCounter(Collector):
    """As `_LoopHistogram`, for the counters that every reconcile or request adds to."""

    def __init__(self, name: str, meaning: str, labels: Sequence[str]) -> None:
        self._name, self._meaning, self._labels = name, meaning, labels
        self._series: dict[tuple[str, ...], Count] = {}

    def labels(self, *values: object) -> Count:
        return self._series.setdefault(tuple(map(str, values)), Count())

    def collect(self) -> Iterator[CounterMetricFamily]:
        family = CounterMetricFamily(self._name, self._meaning, labels=self._labels)
        for values, series in self._series.copy().items():
            family.add_metric(values, series.value)
        yield family


class Metrics:
    """Every family that the library itself exports."""

    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, meaning: str, labels: Sequence[str] = _CONTROLLER) -> Counter:
            return Counter(name, meaning, labels, registry=registry)

        def busy_counter(name: str, meaning: str, labels: Sequence[str]) -> _LoopCounter:
            registry.register(family := _LoopCounter(name, meaning, labels))
            return family

        def gauge(name: str, meaning: str, labels: Sequence[str] = _CONTROLLER) -> Gauge:
            return Gauge(name, meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, labels: Sequence[str], buckets: list[float]) -> _LoopHistogram:
            registry.register(family := _LoopHistogram(name, meaning, labels, buckets))
            return family

        ProcessCollector(registry=registry)

        prefix = "controller_runtime_"
        self.reconciles = busy_counter(
            prefix + "reconcile", "Reconciles, by outcome.", ("controller", "result")
        )
        self.errors = counter(prefix + "reconcile_errors", "Reconciles that raised.")
        self.terminal_errors = counter(prefix + "terminal_reconcile_errors", "Errors that are not retried.")
        self.panics = counter(prefix + "reconcile_panics", "Errors that point to a bug, such as TypeError.")
        self.timeouts = counter(prefix + "reconcile_timeouts", "Reconciles cancelled for taking too long.")
        self.reconcile_time = histogram(
            prefix + "reconcile_time_seconds", "How long reconciles take.", _CONTROLLER, _RECONCILE_BUCKETS
        )
        self.max_workers = gauge(prefix + "max_concurrent_reconciles", "Workers that the controller has.")
        self.active_workers = gauge(prefix + "active_workers", "Workers that are busy.")

        prefix = "workqueue_"
        self.depth = gauge(prefix + "depth", "Keys that are ready.", (*_QUEUE, "priority"))
        self.adds = busy_counter(prefix + "adds", "Keys that became ready.", _QUEUE)
        self.retries = busy_counter(prefix + "retries", "Keys added with a delay.", _QUEUE)
        self.queue_duration = histogram(
            prefix + "queue_duration_seconds", "How long a ready key waits.", _QUEUE, _POWERS_OF_TEN
        )
        self.work_duration = histogram(
            prefix + "work_duration_seconds", "How long a key is worked on.", _QUEUE, _POWERS_OF_TEN
        )
        self.unfinished_work = gauge(
            prefix + "unfinished_work_seconds", "Summed age of running work.", _QUEUE
        )
        self.longest_running = gauge(
            prefix + "longest_running_processor_seconds", "Age of the oldest running work.", _QUEUE
        )

        self.requests = busy_counter(
            "rest_client_requests", "Attempts at API requests.", ("code", "method", "host")
        )
        self.leading = gauge("leader_election_master_status", "1 while holding the Lease.", ("name",))

        prefix, path = "controller_runtime_webhook_", ("webhook",)
        self.webhook_requests = counter(prefix + "requests", "Reviews, by HTTP status.", (*path, "code"))
        self.webhook_latency = Histogram(
            prefix + "latency_seconds",
            "How long reviews take.",
            path,
            buckets=_POWERS_OF_TEN,
            registry=registry,
        )
        self.webhooks_in_flight = gauge(prefix + "requests_in_flight", "Reviews being answered.", path)
        self.webhook_panics = counter(prefix + "panics", "Bugs met in defaulters and validators.", ())
        self.conversion_panics = counter(
            "controller_runtime_conversion_webhook_panics", "Bugs met in conversions.", ()
        )
        prefix = "certwatcher_read_certificate"
        self.certificate_reads = counter(prefix, "Reads of the webhook certificate.", ())
        self.certificate_errors = counter(prefix + "_errors", "Reads that gave no usable pair.", ())

        prefix = "reconcilekit_"
        self.self_wakes = counter(prefix + "self_wakes", "Reconciles in a loop of an object's own writes.")
        self.loop_blocks = counter(
            prefix + "event_loop_blocks", "Times a reconciler or a handler blocked the event loop."
        )
        self.long_reconciles = counter(prefix + "long_reconciles", "Reconciles that ran for over a minute.")
        self.daemons = gauge(prefix + "daemons", "Objects that a daemon is kept for.", ("daemon",))
        self.daemon_errors = counter(prefix + "daemon_errors", "Times a daemon raised.", ("daemon",))
