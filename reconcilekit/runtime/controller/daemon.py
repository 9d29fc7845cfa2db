"""One long-lived task for each object of a kind."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from datetime import timedelta
from typing import Generic
from weakref import WeakValueDictionary

import attrs
import structlog

from reconcilekit.cache import Cache, CreateEvent, DeleteEvent, Informer, ObjectEvent
from reconcilekit.client.field_managers import CONTROLLER
from reconcilekit.errors import public_message
from reconcilekit.logs import get_logger
from reconcilekit.model import ObjectKey
from reconcilekit.model.kinds import KindView, R
from reconcilekit.runtime.diagnostics import FirstTracebacks
from reconcilekit.runtime.leader.shards import Shards
from reconcilekit.runtime.queue.ratelimit import ExponentialBackoff
from reconcilekit.runtime.services import Services
from reconcilekit.runtime.snapshot import DaemonState, KeyState
from reconcilekit.runtime.sources.predicates import PredicateLike, all_of
from reconcilekit.tasks import task_group

log = get_logger(__name__)

_HEALTHY_AFTER = 60


@attrs.define
class _Task:
    identity: tuple[str, int]
    """The object's UID and generation."""
    task: asyncio.Task[None] = attrs.field(init=False)
    began: float = 0
    restarts_at: float | None = None
    error: BaseException | None = None


class Daemon(Generic[R]):
    def __init__(
        self,
        name: str,
        view: KindView[R],
        function: Callable[[R], Awaitable[object]],
        predicates: Sequence[PredicateLike[R]],
        *,
        cache: Cache,
        services: Services,
        shards: Shards | None,
    ) -> None:
        self.name, self.view = name, view
        self._function, self._predicate, self._cache, self._shards = (
            function,
            all_of(*predicates),
            cache,
            shards,
        )
        self._check_leadership, self._errors = (
            services.check_leadership,
            services.metrics.daemon_errors.labels(name),
        )
        self._tasks: dict[ObjectKey, _Task] = {}
        self._turns = WeakValueDictionary[ObjectKey, asyncio.Lock]()
        self._backoff = ExponentialBackoff(base=timedelta(seconds=1), cap=timedelta(minutes=5))
        self._tracebacks = FirstTracebacks()
        services.metrics.daemons.labels(name).set_function(lambda: len(self._tasks))

    async def run(self) -> None:
        structlog.contextvars.bind_contextvars(daemon=self.name)
        CONTROLLER.set(self.name)
        informer = self._cache._informer(self.view)
        with informer.subscribe() as events:
            if shards := self._shards:
                shards.on_open.append(lambda: informer._shared.replay(events))
                shards.on_closing.append(
                    lambda: self._stop([key for key in self._tasks if not shards.admits(key)])
                )
            async with task_group() as group:
                try:
                    async for event in events:
                        self._follow(event, informer, group)
                finally:
                    self._tasks.clear()  # The group cancels them.

    def state(self) -> DaemonState:
        now, state = (
            asyncio.get_running_loop().time(),
            DaemonState(name=self.name, running=[], backing_off=[]),
        )
        for key, one in self._tasks.items():
            if not one.task.done():
                (state.running if one.restarts_at is None else state.backing_off).append(
                    KeyState(
                        key=key,
                        trigger="daemon",
                        time=timedelta(
                            seconds=now - one.began if one.restarts_at is None else one.restarts_at - now
                        ),
                        failures=self._backoff.failures(key),
                        last_error=f"{type(one.error).__name__}: {one.error}" if one.error else None,
                        public_error=public_message(one.error) if one.error else None,
                    )
                )
        return state

    def _follow(self, event: ObjectEvent[R], informer: Informer[R], group: asyncio.TaskGroup) -> None:
        obj, key = event.obj, event.obj.key
        identity = (
            None
            if isinstance(event, DeleteEvent) or not self._wants(obj)
            else (obj.metadata.uid, obj.metadata.generation)
        )
        old = self._tasks.get(key)
        if identity == (old.identity if old else None):
            return
        self._stop([key] if old else [])
        if identity:
            new = self._tasks[key] = _Task(identity)
            new.task = group.create_task(self._keep(obj, new, informer))

    def _wants(self, obj: R) -> bool:
        if obj.metadata.deletion_timestamp or (self._shards and not self._shards.admits(obj.key)):
            return False
        try:
            return self._predicate.passes(CreateEvent(obj))
        except Exception as error:
            self._errors.inc()
            log.error(
                "a daemon's predicate failed",
                key=str(obj.key),
                error=str(error),
                exc_info=self._tracebacks.of(error),
            )
            return False

    def _stop(self, keys: Sequence[ObjectKey]) -> None:
        for key in keys:
            self._tasks.pop(key).task.cancel()
            self._backoff.forget(key)

    async def _keep(self, obj: R, own: _Task, informer: Informer[R]) -> None:
        key, now = obj.key, asyncio.get_running_loop().time
        structlog.contextvars.bind_contextvars(namespace=key.namespace, name=key.name)
        own.began = now()
        # The task before this one may still be cleaning up.
        async with self._turns.setdefault(key, asyncio.Lock()):
            with self._shards.running(key) if self._shards else nullcontext():
                while True:
                    self._check_leadership()
                    own.began, own.restarts_at = now(), None
                    try:
                        await self._function(obj)
                        return
                    except Exception as error:
                        own.error = error
                    except asyncio.CancelledError as error:
                        # Something that it awaited may have been cancelled, and not the daemon itself.
                        if own.task.cancelling():
                            raise
                        own.error = error
                    if self._tasks.get(key) is not own:
                        log.error(
                            "a daemon failed while it stopped", error=str(own.error), exc_info=own.error
                        )
                        return
                    if now() - own.began > _HEALTHY_AFTER:
                        self._backoff.forget(key)
                    delay = self._backoff.next_delay(key).total_seconds()
                    own.restarts_at = now() + delay
                    self._errors.inc()
                    log.error(
                        "a daemon failed; starting it again",
                        error=f"{type(own.error).__name__}: {own.error}",
                        exc_info=self._tracebacks.of(own.error),
                    )
                    await asyncio.sleep(delay)
                    obj = informer.find(key) or obj
