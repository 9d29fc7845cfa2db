"""What every reconciler of the package can be told, and how it joins a Manager."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, TypedDict, Unpack

from reconcilekit import (
    Client,
    Clock,
    Controller,
    EventRecorder,
    Manager,
    Request,
    Resource,
    Result,
    set_owner_reference,
)
from reconcilekit.controllers.machine.api import keys
from reconcilekit.controllers.machine.base.pacing import Pacer
from reconcilekit.controllers.machine.base.permissions import PROVIDER_GROUPS, declare_permissions
from reconcilekit.controllers.machine.base.timers import Timers
from reconcilekit.controllers.machine.base.turns import Turns
from reconcilekit.controllers.machine.providers.reader import ProviderObjects
from reconcilekit.controllers.wiring import PackagedController
from reconcilekit.runtime import Builder

_SHARES = 5


class Settings(TypedDict, total=False):
    """The keywords that every reconciler takes."""

    watch_filter_value: str
    """Reconcile only objects whose label `cluster.x-k8s.io/watch-filter` has this value. By default all."""
    provider_groups: Sequence[str]
    """The providers' API groups, for generated RBAC. By default Cluster API's three."""
    timers: Timers
    """By default `Timers()`."""
    workers: int
    """10 by default. Those that reach into workload clusters have 50, of which one cluster gets at most a fifth."""
    recorder: EventRecorder
    """By default one of the Manager's."""
    clock: Clock
    """By default the Manager's."""


class BaseReconciler(PackagedController):
    """Takes the keywords of `Settings`."""

    _reaches_workloads: ClassVar[bool] = False

    def __init__(self, client: Client, **settings: Unpack[Settings]) -> None:
        if unknown := settings.keys() - Settings.__optional_keys__:
            raise TypeError(f"{type(self).__name__} got an unexpected keyword argument {min(unknown)!r}")
        shares = _SHARES if self._reaches_workloads else 1
        super().__init__(
            client,
            workers=settings.get("workers", 10 * shares),
            recorder=settings.get("recorder"),
            clock=settings.get("clock"),
        )
        self.watch_filter_value = settings.get("watch_filter_value", "")
        self.timers = settings.get("timers") or Timers()
        self._provider_groups = settings.get("provider_groups", PROVIDER_GROUPS)
        self._providers = ProviderObjects(self.client)
        self._pacer, self._cluster_turns = Pacer(), Turns(math.ceil(self.workers / shares))

    def _register(self, manager: Manager) -> Controller:
        controller = self._builder(manager).complete(self, workers=self.workers)
        self._providers.join(manager.cache, self.api_reader, controller)
        self._permit(manager)
        return controller

    @abstractmethod
    async def reconcile(self, request: Request, /) -> Result:
        """Reconcile the object of `request.key`."""

    @abstractmethod
    def _builder(self, manager: Manager) -> Builder[Any]: ...

    def _permit(self, manager: Manager) -> None:
        declare_permissions(manager, self._provider_groups)

    def _is_mine(self, obj: Resource) -> bool:
        return self.watch_filter_value in ("", obj.metadata.labels.get(keys.WATCH_FILTER))

    async def _add_owner(self, obj: Resource, owner: Resource) -> None:
        """Store `owner` as a plain owner, unless it is an owner already."""
        if all(reference.uid != owner.metadata.uid for reference in obj.metadata.owner_references):
            set_owner_reference(obj, owner=owner)
            await self.client.patch(obj, optimistic_lock=True)
