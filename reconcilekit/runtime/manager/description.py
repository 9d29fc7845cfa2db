"""What a Manager is made of, for the tools that deploy it and test it."""

from contextlib import AbstractAsyncContextManager
from datetime import timedelta
from typing import Any, Protocol

import attrs

from reconcilekit.cache.settings import CacheSettings
from reconcilekit.model.kinds import KindView
from reconcilekit.runtime.leader.settings import LeaderElection
from reconcilekit.runtime.manager.permissions import Access, Permission, permissions_for


class Server(Protocol):
    """Something that listens from before the caches start until they have stopped, as webhooks must."""

    def serving(self) -> AbstractAsyncContextManager[None]:
        """Listen for as long as the block lasts."""
        ...


@attrs.frozen(kw_only=True)
class Description:
    """What `Manager.describe()` returns."""

    started: bool
    leader_election: LeaderElection | None
    shards: int | None
    shutdown_grace_period: timedelta | None
    webhook_server: Server | None
    _access: list[Access]
    _cache_settings: CacheSettings

    @property
    def kinds(self) -> list[KindView[Any]]:
        """The kinds that it watches, writes or has been permitted."""
        return [one.target for one in self._access if not isinstance(one.target, str)]

    def permissions(self, *, own_namespace: str) -> list[Permission]:
        """All that it needs in its own cluster, when its Pod is in `own_namespace`."""
        required = list(self._access)
        if self.leader_election:
            namespace = self.leader_election.namespace or own_namespace
            verbs = ["get", "create", "update", *(["list", "delete"] if self.shards else [])]
            required.append(Access("leases.coordination.k8s.io", verbs, namespace=namespace))
            required.append(Access("events", ["create", "patch"], namespace=namespace))
        return permissions_for(required, self._cache_settings)
