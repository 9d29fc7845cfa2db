"""A node autoscaler on Karpenter's CRDs: it launches nodes for pending Pods, and drains and ends them."""

from reconcilekit.controllers.nodes.autoscaler import Autoscaler
from reconcilekit.controllers.nodes.parts.disruptor import Disruptor
from reconcilekit.controllers.nodes.parts.expiration import Expiration
from reconcilekit.controllers.nodes.parts.garbage_collector import GarbageCollector
from reconcilekit.controllers.nodes.parts.lifecycle import Lifecycle
from reconcilekit.controllers.nodes.parts.pod_events import PodEvents
from reconcilekit.controllers.nodes.parts.pool_status import PoolStatus
from reconcilekit.controllers.nodes.parts.provisioner import Provisioner
from reconcilekit.controllers.nodes.parts.static_pools import StaticPools
from reconcilekit.controllers.nodes.parts.termination import Termination
from reconcilekit.controllers.nodes.provider import (
    InsufficientCapacityError,
    LaunchError,
    NodeClassNotReadyError,
    NodeProvider,
    SoldOut,
)
from reconcilekit.controllers.nodes.scheduling.plan import ExistingNode, NewNode, Plan, PoolOffer
from reconcilekit.controllers.nodes.scheduling.scheduler import Scheduler
from reconcilekit.controllers.nodes.simulation.provider import SimulatedProvider
from reconcilekit.controllers.nodes.timers import Timers

__all__ = [
    "Autoscaler",
    "Disruptor",
    "ExistingNode",
    "Expiration",
    "GarbageCollector",
    "InsufficientCapacityError",
    "LaunchError",
    "Lifecycle",
    "NewNode",
    "NodeClassNotReadyError",
    "NodeProvider",
    "Plan",
    "PodEvents",
    "PoolOffer",
    "PoolStatus",
    "Provisioner",
    "Scheduler",
    "SimulatedProvider",
    "SoldOut",
    "StaticPools",
    "Termination",
    "Timers",
]
