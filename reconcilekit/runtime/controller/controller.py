"""A controller: sources that fill a queue, and workers that take keys from it to a reconciler."""

import asyncio
from collections.abc import AsyncIterable, Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeAlias

import structlog

from reconcilekit.cache import Cache, CacheSyncError, GenericEvent
from reconcilekit.client import Client
from reconcilekit.logs import get_logger
from reconcilekit.model import GroupVersionKind, ObjectKey
from reconcilekit.model.kinds import Kind, KindView, R, view_of
from reconcilekit.reconcile.context import describe_causes
from reconcilekit.runtime.controller.metered_queue import MeteredQueue
from reconcilekit.runtime.controller.outcomes import Outcomes, Polling
from reconcilekit.runtime.controller.reconciler import ReconcileFunction
from reconcilekit.runtime.controller.worker import Workers
from reconcilekit.runtime.diagnostics import BlockDetector
from reconcilekit.runtime.leader.shards import Shards
from reconcilekit.runtime.queue.ratelimit import RateLimiter
from reconcilekit.runtime.services import Services
from reconcilekit.runtime.snapshot import ControllerState, KeyState
from reconcilekit.runtime.sources.delivery import Delivery
from reconcilekit.runtime.sources.echoes import Echoes
from reconcilekit.runtime.sources.handlers import Enqueuer, HandlerLike, Keyed, key_of
from reconcilekit.runtime.sources.predicates import PredicateLike
from reconcilekit.runtime.sources.sources import FunctionSource, IterableSource, KindSource, Source
from reconcilekit.tasks import forever, task_group

log = get_logger(__name__)

_STANDBY_MEMORY = timedelta(hours=1)

RawSource: TypeAlias = AsyncIterable[Keyed | GenericEvent[Any]] | Callable[[Enqueuer], Awaitable[None] | None]


def raw_source(
    source: RawSource, handler: HandlerLike[Any] | None, predicates: Sequence[PredicateLike[Any]]
) -> Source:
    if isinstance(source, AsyncIterable):
        return IterableSource(source, Delivery(handler, predicates))
    if handler or predicates or not callable(source):
        raise TypeError("a source is an async iterable, or a function of the queue, which takes no handler")
    return FunctionSource(source)


class Controller:
    """What a builder's `complete` returns. Its Manager runs it; sources added later start at once."""

    def __init__(
        self,
        name: str,
        reconcile: ReconcileFunction,
        *,
        services: Services,
        client: Client,
        cache: Cache,
        gvk: GroupVersionKind | None = None,
        sources: Sequence[Source] = (),
        workers: int = 1,
        rate_limiter: RateLimiter | None = None,
        reconcile_timeout: timedelta | None = None,
        shards: Shards | None = None,
        polling: Polling | None = None,
        wake_on_own_writes: bool = True,
    ) -> None:
        self.name = name
        self.synced = asyncio.Event()
        """Set once its handlers have seen every object that was there at the start."""
        self._client, self._cache, self._sync_timeout = client, cache, services.cache_sync_timeout
        self._sources = list(sources)
        self._worker_count = workers
        self._queue = MeteredQueue(name, services.metrics, rate_limiter, shards)
        self._outcomes = Outcomes(name, self._queue, services, polling)
        self._echoes = Echoes(
            name, self._queue, self._outcomes.standing, wake_on_own_writes=wake_on_own_writes
        )
        self._workers = Workers(
            name,
            reconcile,
            self._queue,
            services,
            outcomes=self._outcomes,
            echoes=self._echoes,
            gvk=gvk,
            timeout=reconcile_timeout,
            shards=shards,
        )
        self._handler_blocks = BlockDetector(
            services.metrics.loop_blocks.labels(name),
            "a predicate or handler blocked the event loop; give it less to do",
        )
        services.metrics.max_workers.labels(name).set(workers)
        self._started = self._working = False
        if shards:
            shards.prerequisites.append(self.synced)
            shards.on_open.append(self.replay)
            shards.on_close.append(lambda: self._forget_unless(shards.admits))
        self._running_sources: list[Source] = []
        self._late_sources: asyncio.Queue[Source] = asyncio.Queue()

    def watch(
        self,
        kind: Kind[R],
        handler: HandlerLike[R] | None = None,
        /,
        *,
        predicates: Sequence[PredicateLike[R]] = (),
        cache: Cache | None = None,
        optional: bool = False,
    ) -> None:
        """Watch one more kind, as the builder's `watches` does. It ends when its cache stops."""
        self._add(
            KindSource(cache or self._cache, view_of(kind), Delivery(handler, predicates), optional=optional)
        )

    def source(
        self,
        source: RawSource,
        handler: HandlerLike[Any] | None = None,
        /,
        *,
        predicates: Sequence[PredicateLike[Any]] = (),
    ) -> None:
        """Take keys from one more source, as the builder's `source` does."""
        self._add(raw_source(source, handler, predicates))

    def enqueue(self, key: Keyed, /, *, after: timedelta | None = None, priority: int = 0) -> None:
        """Have a key reconciled, now or after a delay."""
        self._queue.add(key_of(key), after=after, priority=priority, cause="enqueue")

    def watched_kinds(self, *, whole: bool = False) -> list[KindView[Any]]:
        """The kinds that it watches in its own cluster from the start; with `whole`, beyond its own shards."""
        sources = (one for one in self._sources if isinstance(one, KindSource) and one.cache is self._cache)
        return [one.view for one in sources if not (whole and one.only_own_shards)]

    def obstacle(self) -> str | None:
        """What keeps it from hearing of the kinds that it started with, if the server refuses one."""
        refusals = (one.refusal() for one in self._sources if isinstance(one, KindSource))
        return next(filter(None, refusals), None)

    def _forget_unless(self, is_ours: Callable[[ObjectKey], bool]) -> None:
        for key in [key for key in self._outcomes.setbacks if not is_ours(key)]:
            self._outcomes.forget(key)

    def _add(self, source: Source) -> None:
        if self._started:
            self._late_sources.put_nowait(source)
        else:
            self._sources.append(source)

    async def run(self, may_work: asyncio.Event | None = None) -> None:
        """Fill the queue, and work on it once `may_work` is set, until cancelled. A Manager calls this."""
        self._started = True
        structlog.contextvars.bind_contextvars(controller=self.name)
        enqueuer = Enqueuer(self._queue, self._client, self._echoes)
        async with task_group() as group:
            try:
                initial = [(source, asyncio.Event()) for source in self._sources]
                for source, synced in initial:
                    group.create_task(self._run_source(source, enqueuer, synced))
                group.create_task(self._start_late_sources(group, enqueuer))
                await self._wait_for_sync(initial)
                self.synced.set()
                if may_work:
                    await self._stand_by(may_work)
                log.info("starting workers", workers=self._worker_count)
                group.create_task(self._workers.run(self._worker_count))
                self._working = True
                await forever()
            finally:
                self._working = False
                self._queue.shut_down()

    async def _stand_by(self, may_work: asyncio.Event) -> None:
        """A standby may wait for months, so now and then it drops the keys of objects that have come and gone."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_STANDBY_MEMORY.total_seconds()):
                    await may_work.wait()
                return
            self._queue.drop_keys_from_events()
            self.replay()

    async def _start_late_sources(self, group: asyncio.TaskGroup, enqueuer: Enqueuer) -> None:
        # Started here, a source does not inherit the context of the reconcile that added it.
        while True:
            source = await self._late_sources.get()
            group.create_task(self._run_source(source, enqueuer, asyncio.Event()))

    async def _run_source(self, source: Source, enqueuer: Enqueuer, synced: asyncio.Event) -> None:
        self._running_sources.append(source)
        if source.delivery:
            source.delivery.blocks = self._handler_blocks
        try:
            await source.run(enqueuer, synced)
        except asyncio.CancelledError as error:
            if await enqueuer._has_stopped():
                raise
            # The task group would take no notice, and the controller would go on without its source.
            raise RuntimeError(f"a source of controller {self.name} was cancelled, but not by it") from error
        finally:
            self._running_sources.remove(source)

    def replay(self) -> None:
        """Hear of every object again, as after a restart."""
        for source in self._running_sources:
            if isinstance(source, KindSource):
                source.replay()

    async def _wait_for_sync(self, sources: list[tuple[Source, asyncio.Event]]) -> None:
        try:
            async with asyncio.timeout(self._sync_timeout.total_seconds()):
                for _, synced in sources:
                    await synced.wait()
        except TimeoutError:
            obstacle = next(source.obstacle() for source, synced in sources if not synced.is_set())
            raise CacheSyncError(
                f"controller {self.name} could not start within {self._sync_timeout}: {obstacle}"
            ) from None

    def state(self) -> ControllerState:
        """What each of its keys is doing now."""
        now = asyncio.get_running_loop().time()

        def key_state(key: ObjectKey, trigger: str, seconds: float) -> KeyState:
            setback = self._outcomes.setbacks.get(key)
            return KeyState(
                key=key,
                trigger=trigger,
                time=timedelta(seconds=seconds),
                failures=self._queue.rate_limiter.failures(key),
                last_error=setback.text if setback else None,
                public_error=setback.public_text if setback else None,
                stack=self._workers.hangs.stack_of(key),
            )

        state = ControllerState(
            name=self.name, working=self._working, running=[], queued=[], backing_off=[], scheduled=[]
        )
        for key, since in self._queue._processing.items():
            running = self._workers.running.get(key)
            state.running.append(key_state(key, running.run.info.trigger if running else "", now - since))
        for key, entry in self._queue._pending.items():
            trigger = describe_causes(entry.causes)
            if entry.timer is None:
                state.queued.append(key_state(key, trigger, now - entry.ready_at))
            else:
                waiting = state.backing_off if trigger in ("retry", "requeue") else state.scheduled
                waiting.append(key_state(key, trigger, entry.ready_at - now))
        for key, setback in self._outcomes.setbacks.items():
            if setback.standing in ("waiting", "failed"):
                (state.waiting if setback.standing == "waiting" else state.failed).append(
                    key_state(key, "", now - setback.since)
                )
        for source in self._running_sources:
            state.backing_off.extend(source.delivery.backing_off() if source.delivery else ())
        return state
