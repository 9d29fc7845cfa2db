"""Keeps the cost of a large group of Machines in proportion to its size."""

from collections.abc import Awaitable, Callable, Iterable
from datetime import timedelta
from typing import Any, TypeVar

from reconcilekit import (
    Enqueuer,
    Manager,
    ObjectEvent,
    ObjectKey,
    Request,
    Resource,
    UpdateEvent,
    field_changed,
)
from reconcilekit.runtime import Builder

R = TypeVar("R", bound=Resource)

_LARGEST_UNPACED = 12
_PAUSE_PER_MACHINE = timedelta(milliseconds=5)


class Pacer:
    """Spaces out the reconciles of a large group of Machines.

    A reconcile costs in proportion to the group. One for each event would make a scale-up cost the square of that; a
    delay in proportion to the group keeps it linear.
    """

    def __init__(self) -> None:
        self._delays: dict[ObjectKey, timedelta] = {}

    def note(self, key: ObjectKey, machines: int) -> None:
        if machines > _LARGEST_UNPACED:
            self._delays[key] = machines * _PAUSE_PER_MACHINE
        else:
            self._delays.pop(key, None)

    def controller(self, manager: Manager, kind: type[R], name: str) -> Builder[R]:
        """Begin a controller whose objects' status changes are paced too, or each reconcile would start the next."""

        def all_but_status(obj: Resource) -> object:
            return obj.metadata.to_dict() | {"resourceVersion": "", "managedFields": []}

        async def itself(obj: Resource) -> list[ObjectKey]:
            return [obj.key]

        builder = manager.controller(kind, name=name, predicates=[field_changed(all_but_status)])
        return builder.watches(kind, self.handler(itself))

    def handler(self, to_keys: Callable[[Any], Awaitable[Iterable[ObjectKey | Request]]]) -> "_Paced":
        return _Paced(self._delays, to_keys)


class _Paced:
    def __init__(
        self,
        delays: dict[ObjectKey, timedelta],
        to_keys: Callable[[Any], Awaitable[Iterable[ObjectKey | Request]]],
    ) -> None:
        self._delays, self._to_keys = delays, to_keys

    async def handle(self, event: ObjectEvent[Any], queue: Enqueuer, /) -> None:
        for obj in (event.old, event.obj) if isinstance(event, UpdateEvent) else (event.obj,):
            for found in await self._to_keys(obj):
                key = found.key if isinstance(found, Request) else found
                queue.add(key, after=self._delays.get(key))
