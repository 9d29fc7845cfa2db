"""What has been registered with a Manager: its controllers, their defaults, and the access that they declared."""

import asyncio
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import attrs

from reconcilekit.model import GroupVersionKind
from reconcilekit.model.kinds import KindView
from reconcilekit.runtime.cluster.cluster import Cluster
from reconcilekit.runtime.controller.controller import Controller
from reconcilekit.runtime.controller.daemon import Daemon
from reconcilekit.runtime.leader.shards import Shards
from reconcilekit.runtime.manager.lifecycle import Lifecycle
from reconcilekit.runtime.manager.permissions import READ, Access
from reconcilekit.runtime.services import Services


@attrs.frozen(kw_only=True)
class Registry:
    services: Services
    cluster: Cluster
    lifecycle: Lifecycle
    elected: asyncio.Event
    shards: Shards | None
    workers: int
    workers_by_kind: Mapping[str, int]
    reconcile_timeout: timedelta | None
    warm_up: bool
    controllers: dict[str, Controller] = attrs.Factory(dict)
    daemons: dict[str, Daemon[Any]] = attrs.Factory(dict)
    sharded_kinds: list[tuple[KindView[Any], GroupVersionKind | None]] = attrs.Factory(list)
    """What sharded controllers watch by its own key, or by that of an owner of this kind."""
    access: list[Access] = attrs.Factory(list)

    def add(self, controller: Controller, *, needs_leadership: bool, warm_up: bool, sharded: bool) -> None:
        lifecycle = self.lifecycle
        lifecycle.check_not_stopping()
        self.controllers[controller.name] = controller
        if sharded and self.shards:
            lifecycle.warm_ups.add(controller.run)
        elif needs_leadership:
            (lifecycle.warm_ups if warm_up else lifecycle.leaders).add(lambda: controller.run(self.elected))
        else:
            lifecycle.others.add(controller.run)

    def add_daemon(self, daemon: Daemon[Any]) -> None:
        self.lifecycle.check_not_stopping()
        if self.daemons.setdefault(daemon.name, daemon) is not daemon:
            raise ValueError(
                f"there is a daemon called {daemon.name} already; pass name= to manager.daemon()"
            )
        self.access.append(Access(daemon.view, READ, as_cached=True))
        (self.lifecycle.warm_ups if self.shards else self.lifecycle.leaders).add(daemon.run)
