"""Handlers turn an event into the keys that need reconciling."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from datetime import timedelta
from typing import Any, Generic, Protocol, TypeAlias, runtime_checkable

from reconcilekit.cache import ObjectEvent, UpdateEvent
from reconcilekit.cache.subscription import Delta
from reconcilekit.client import Client
from reconcilekit.client.own_writes import OwnWrites
from reconcilekit.model import GroupVersionKind, Kind, ObjectKey, Resource
from reconcilekit.model.kinds import R, view_of
from reconcilekit.reconcile.context import Trigger
from reconcilekit.reconcile.outcome import Request
from reconcilekit.runtime.queue.workqueue import WorkQueue
from reconcilekit.runtime.sources.echoes import Change, Echoes
from reconcilekit.runtime.sources.owners import Ownership, ownership_in, ownership_of
from reconcilekit.tasks import resolved

LOW_PRIORITY = -100
"""The priority of keys from the initial list and from resyncs, so that real changes go first."""

_PRIORITIES = {"list": LOW_PRIORITY, "resync": LOW_PRIORITY}

Keyed: TypeAlias = ObjectKey | Request | Resource
_Mapped: TypeAlias = Iterable[Keyed] | Keyed | None


def key_of(keyed: Keyed) -> ObjectKey:
    if isinstance(keyed, ObjectKey):
        return keyed
    if isinstance(keyed, Request | Resource):
        return keyed.key
    raise TypeError(f"only an ObjectKey, a Request or an object can be queued, not a {type(keyed).__name__}")


class Enqueuer:
    """A controller's queue, as a handler or a source sees it."""

    def __init__(
        self,
        queue: WorkQueue[ObjectKey],
        client: Client,
        echoes: Echoes | None = None,
        *,
        cause: Trigger | str = "source",
        change: Change | None = None,
    ) -> None:
        self.client = client
        """The Manager's client."""
        self._queue, self._echoes, self._cause, self._change = queue, echoes, cause, change

    def add(
        self,
        key: Keyed,
        /,
        *,
        after: timedelta | None = None,
        rate_limited: bool = False,
        priority: int | None = None,
    ) -> None:
        """Queue a key. By default its priority is `LOW_PRIORITY` if the event is no news, and otherwise 0."""
        cause = self._cause
        if priority is None:
            priority = 0 if isinstance(cause, str) else _PRIORITIES.get(cause.event, 0)
        if self._change and self._echoes and not after and not rate_limited:
            self._echoes.offer(key_of(key), self._change, priority)
        else:
            self._queue.add(
                key_of(key), after=after, rate_limited=rate_limited, priority=priority, cause=cause
            )

    async def _has_stopped(self) -> bool:
        """Tells a stop from a stray cancellation.

        `Task.cancelling` cannot: before Python 3.13, a `TaskGroup` whose child fails leaves it raised.
        """
        await asyncio.sleep(0)  # When a sibling fails, the controller is cancelled last.
        return self._queue._shut_down

    def _for_generic(self, obj: Resource) -> "Enqueuer":
        trigger = Trigger("generic", obj.gvk, obj.key, obj.metadata.resource_version)
        return Enqueuer(self._queue, self.client, cause=trigger)

    def _for(
        self, gvk: GroupVersionKind, delta: Delta, own_writes: OwnWrites, *, only_wakes: bool
    ) -> "Enqueuer":
        old, new, is_initial = delta
        if old and new:
            name = "resync" if old.version == new.version else "update"
        else:
            name = "delete" if old else "list" if is_initial else "create"
        entry = new or old
        assert entry is not None
        trigger = Trigger(name, gvk, entry.key, entry.version)
        change = Change(trigger, old, entry, own_writes, only_wakes) if name in ("create", "update") else None
        return Enqueuer(self._queue, self.client, self._echoes, cause=trigger, change=change)


@runtime_checkable
class Handler(Protocol[R]):
    """Sees whole events. If it raises, it is given that event again later, perhaps after newer ones."""

    async def handle(self, event: ObjectEvent[R], queue: Enqueuer, /) -> None:
        """Queue whatever the event calls for."""
        ...


HandlerLike: TypeAlias = Handler[R] | Callable[[R], _Mapped | Awaitable[_Mapped]]
"""A `Handler`, or a function (async or not) from an object to keys. An update maps both old and new."""


class EnqueueObject(Handler[Any]):
    """Queues the key of the object itself."""

    async def handle(self, event: ObjectEvent[Any], queue: Enqueuer, /) -> None:
        queue.add(event.obj)


class EnqueueOwner(Handler[Any]):
    """Queues the object's controller if that is of this kind, or with `every_owner` each such owner."""

    def __init__(self, kind: Kind[Any], /, *, every_owner: bool = False) -> None:
        self._view, self._every_owner = view_of(kind), every_owner

    async def handle(self, event: ObjectEvent[Any], queue: Enqueuer, /) -> None:
        await self._add([ownership_of(obj) for obj in _states(event)], queue)

    async def _handle_unread(self, delta: Delta, queue: Enqueuer) -> None:
        """As `handle`, with no more decoded than it takes."""
        await self._add([ownership_in(entry.json) for entry in delta[:2] if entry], queue)

    async def _add(self, states: list[Ownership], queue: Enqueuer) -> None:
        gvk, keys = self._view.gvk, dict[ObjectKey, None]()
        for state in states:
            for name in state.names(gvk, every_owner=self._every_owner):
                namespaced = (await queue.client.discover(self._view)).namespaced
                keys[ObjectKey(namespace=state.namespace if namespaced else "", name=name)] = None
            if marked := state.marked(gvk):
                keys[marked] = None
        for key in keys:
            queue.add(key)


class _EnqueueMapped(Generic[R]):
    def __init__(self, to_keys: Callable[[R], _Mapped | Awaitable[_Mapped]]) -> None:
        self._to_keys = to_keys

    async def handle(self, event: ObjectEvent[R], queue: Enqueuer, /) -> None:
        keys: dict[ObjectKey, None] = {}
        for obj in _states(event):
            mapped: Any = await resolved(self._to_keys(obj))
            keys |= dict.fromkeys(map(key_of, [mapped] if isinstance(mapped, Keyed) else mapped or ()))
        for key in keys:
            queue.add(key)


def _states(event: ObjectEvent[R]) -> tuple[R, ...]:
    return (event.old, event.obj) if isinstance(event, UpdateEvent) else (event.obj,)


def as_handler(handler: HandlerLike[R] | None) -> Handler[R]:
    if handler is None:
        return EnqueueObject()
    if isinstance(handler, type) or not (isinstance(handler, Handler) or callable(handler)):
        raise TypeError(
            f"a handler is a function from an object to keys, or has a handle method; got {handler!r}"
        )
    return handler if isinstance(handler, Handler) else _EnqueueMapped(handler)
