"""What every reconciler of the package can be told, and how it joins a Manager."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from random import Random
from typing import Any, ClassVar, TypedDict, Unpack

from reconcilekit import (
    Client,
    Clock,
    Controller,
    EventRecorder,
    Manager,
    Reader,
    Request,
    Resource,
    Result,
    SystemClock,
    set_owner_reference,
)
from reconcilekit.controllers.machine import keys
from reconcilekit.controllers.machine.applying import Applier
from reconcilekit.controllers.machine.pacing import Pacer
from reconcilekit.controllers.machine.permissions import PROVIDER_GROUPS, declare_permissions
from reconcilekit.controllers.machine.providers import Providers
from reconcilekit.controllers.machine.timers import Timers
from reconcilekit.runtime import Builder


class Settings(TypedDict, total=False):
    """The keywords that every reconciler takes."""

    watch_filter_value: str
    """Reconcile only objects whose label `cluster.x-k8s.io/watch-filter` has this value. By default all."""
    provider_groups: Sequence[str]
    """The providers' API groups, for generated RBAC. By default Cluster API's three."""
    timers: Timers
    """By default `Timers()`."""
    workers: int
    """10 by default."""
    recorder: EventRecorder
    """By default one of the Manager's."""
    clock: Clock
    """By default the Manager's."""


class _NoRecorder:
    def normal(self, *_: object, **__: object) -> None:
        """Without a Manager or a recorder, events have nowhere to go."""

    warning = normal


class Configured(ABC):
    """A reconciler's settings, and its place in a Manager."""

    name: ClassVar[str]
    """In logs, metrics and Events."""

    def __init__(self, client: Client, **settings: Unpack[Settings]) -> None:
        if unknown := settings.keys() - Settings.__optional_keys__:
            raise TypeError(f"{type(self).__name__} got an unexpected keyword argument {min(unknown)!r}")
        self.client = client
        self.watch_filter_value = settings.get("watch_filter_value", "")
        self.timers = settings.get("timers") or Timers()
        self.workers = settings.get("workers", 10)
        self.recorder: EventRecorder = settings.get("recorder") or _NoRecorder()
        self.clock: Clock = settings.get("clock") or SystemClock()
        self._given = settings
        self._live: Reader = client
        self._random = Random()
        self._providers = Providers(client)
        self._pacer = Pacer()
        self._appliers: dict[str, Applier] = {}
        self._controller: Controller | None = None

    def setup_with_manager(self, manager: Manager, /, **options: Any) -> Controller:
        """Add the controller to a Manager. `options` are those of the builder's `complete`."""
        self._live, self._random = manager.api_reader, manager.random
        self.clock = self._given.get("clock") or manager.clock
        self.recorder = self._given.get("recorder") or manager.event_recorder(self.name)
        options.setdefault("workers", self.workers)
        self._controller = self._wire(manager).complete(self, **options)
        self._providers.join(manager, self._controller)
        self._permit(manager)
        return self._controller

    @abstractmethod
    async def reconcile(self, request: Request, /) -> Result:
        """Make one pass over the object of `request.key`."""

    @abstractmethod
    def _wire(self, manager: Manager) -> Builder[Any]: ...

    def _permit(self, manager: Manager) -> None:
        declare_permissions(manager, self._given.get("provider_groups", PROVIDER_GROUPS))

    def _is_mine(self, obj: Resource) -> bool:
        return self.watch_filter_value in ("", obj.metadata.labels.get(keys.WATCH_FILTER))

    def _applier(self, field_manager: str) -> Applier:
        if field_manager not in self._appliers:
            self._appliers[field_manager] = Applier(self.client, self._live, field_manager)
        return self._appliers[field_manager]

    async def _add_owner(self, obj: Resource, owner: Resource) -> None:
        """Store `owner` as a plain owner, unless it is an owner already."""
        if all(reference.uid != owner.metadata.uid for reference in obj.metadata.owner_references):
            set_owner_reference(obj, owner=owner)
            await self.client.patch(obj, optimistic_lock=True)
