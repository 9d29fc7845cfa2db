"""Takes an event through the predicates to the handler, and again later if either of them fails."""

import asyncio
from collections import deque
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from reconcilekit.cache import ObjectEvent
from reconcilekit.errors import public_message
from reconcilekit.logs import get_logger
from reconcilekit.model import ObjectKey
from reconcilekit.runtime.diagnostics import BlockDetector, FirstTracebacks
from reconcilekit.runtime.queue.workqueue import WorkQueue
from reconcilekit.runtime.snapshot import KeyState
from reconcilekit.runtime.sources.handlers import EnqueueOwner, Enqueuer, HandlerLike, as_handler
from reconcilekit.runtime.sources.predicates import PredicateLike, all_of

log = get_logger(__name__)

# With the default back-off, these last for about as long as a resync takes to come.
_MOST_TRIES = 50
_MOST_EVENTS_KEPT = 16


class Delivery:
    def __init__(self, handler: HandlerLike[Any] | None, predicates: Sequence[PredicateLike[Any]]) -> None:
        self.needs_object = bool(handler is not None or predicates)
        self.blocks: BlockDetector | None = None
        self._handler = as_handler(handler)
        self._predicate = all_of(*predicates) if predicates else None
        self.only_owners = handler if type(handler) is EnqueueOwner and not predicates else None
        self._retries = WorkQueue[ObjectKey]()
        self._missed: dict[ObjectKey, deque[tuple[ObjectEvent[Any], Enqueuer]]] = {}
        self._errors: dict[ObjectKey, BaseException] = {}
        self._tracebacks = FirstTracebacks()

    async def __call__(self, event: ObjectEvent[Any], queue: Enqueuer) -> None:
        if not await self._try(event, queue) and len(self._missed[event.obj.key]) == 1:
            self._retries.add(event.obj.key, rate_limited=True)
        # Whatever a handler costs, other tasks wait for only one call of it.
        await asyncio.sleep(0)

    async def retry_forever(self) -> None:
        try:
            while True:
                key = (await self._retries.get()).key
                for event, queue in self._missed.pop(key, ()):
                    await self._try(event, queue)
                if key in self._missed and self._retries.rate_limiter.failures(key) < _MOST_TRIES:
                    self._retries.add(key, rate_limited=True)
                else:
                    if self._missed.pop(key, None):
                        log.error(
                            "a predicate or handler keeps failing, so it misses this event", key=str(key)
                        )
                    self._errors.pop(key, None)
                    self._retries.forget(key)
                self._retries.done(key)
        finally:
            self._retries.shut_down()

    def backing_off(self) -> list[KeyState]:
        now = asyncio.get_running_loop().time()
        return [
            KeyState(
                key=key,
                trigger="handler",
                time=timedelta(
                    seconds=max(0, entry.ready_at - now) if (entry := self._retries._pending.get(key)) else 0
                ),
                failures=self._retries.rate_limiter.failures(key),
                last_error=f"{type(error).__name__}: {error}",
                public_error=public_message(error),
            )
            for key, error in self._errors.items()
        ]

    async def _try(self, event: ObjectEvent[Any], queue: Enqueuer) -> bool:
        try:
            handling = self._handle(event, queue)
            await (self.blocks.watching(handling) if self.blocks else handling)
        except (Exception, asyncio.CancelledError) as error:
            if await queue._has_stopped():
                raise asyncio.CancelledError from None
            key = event.obj.key
            self._missed.setdefault(key, deque(maxlen=_MOST_EVENTS_KEPT)).append((event, queue))
            self._errors[key] = error
            log.error(
                "a predicate or handler failed; retrying",
                kind=event.obj.gvk.kind,
                key=str(key),
                error=f"{type(error).__name__}: {error}",
                exc_info=self._tracebacks.of(error),
            )
            return False
        return True

    async def _handle(self, event: ObjectEvent[Any], queue: Enqueuer) -> None:
        if self._predicate is None or self._predicate.passes(event):
            await self._handler.handle(event, queue)
