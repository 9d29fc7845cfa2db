"""All the parts together."""

from typing import Protocol

from reconcilekit import Client, Manager
from reconcilekit.controllers import disruption
from reconcilekit.controllers.nodes.parts.base import Part
from reconcilekit.controllers.nodes.parts.disruptor import Disruptor
from reconcilekit.controllers.nodes.parts.expiration import Expiration
from reconcilekit.controllers.nodes.parts.garbage_collector import GarbageCollector
from reconcilekit.controllers.nodes.parts.lifecycle import Lifecycle
from reconcilekit.controllers.nodes.parts.pod_events import PodEvents
from reconcilekit.controllers.nodes.parts.pool_status import PoolStatus
from reconcilekit.controllers.nodes.parts.provisioner import Provisioner
from reconcilekit.controllers.nodes.parts.static_pools import StaticPools
from reconcilekit.controllers.nodes.parts.termination import Termination
from reconcilekit.controllers.nodes.provider import NodeProvider
from reconcilekit.controllers.nodes.timers import Timers

_PARTS: dict[str, type[Part]] = {
    "pool_status": PoolStatus,
    "lifecycle": Lifecycle,
    "termination": Termination,
    "provisioner": Provisioner,
    "static_pools": StaticPools,
    "garbage_collector": GarbageCollector,
    "expiration": Expiration,
    "pod_events": PodEvents,
    "disruptor": Disruptor,
}
_NEEDED_OF_A_PROVIDER = (
    "node_classes",
    "labels",
    "get_instance_types",
    "is_drifted",
    "create",
    "get",
    "list",
    "delete",
)


class _Joins(Protocol):
    def setup_with_manager(self, manager: Manager, /) -> object: ...


class Autoscaler:
    """A whole node autoscaler over one provider.

    A keyword replaces a part, as in `termination=Mine(client, provider)`, or omits it with None. The parts are
    `pool_status`, `lifecycle`, `termination`, `provisioner`, `static_pools`, `garbage_collector`, `expiration`,
    `pod_events` and `disruptor`, and from the disruption package, `disruption` and `hash_controller`.
    """

    def __init__(
        self, client: Client, provider: NodeProvider, *, timers: Timers | None = None, **parts: _Joins | None
    ) -> None:
        if lacking := [name for name in _NEEDED_OF_A_PROVIDER if not hasattr(provider, name)]:
            raise TypeError(f"{type(provider).__name__} is no NodeProvider: it lacks {', '.join(lacking)}")
        usual: dict[str, _Joins | None] = {
            "disruption": disruption.Controller(client, provider),
            "hash_controller": disruption.HashController(client, provider),
            **{name: part(client, provider, timers=timers) for name, part in _PARTS.items()},
        }
        if unknown := sorted(parts.keys() - usual.keys()):
            raise TypeError(f"an Autoscaler has no part {unknown[0]}; it has {', '.join(usual)}")
        self._parts = [part for part in (usual | parts).values() if part is not None]

    def setup_with_manager(self, manager: Manager, /) -> None:
        """Add each part to a Manager, with its watches and the permissions that it needs."""
        for part in self._parts:
            part.setup_with_manager(manager)
