"""What the scheduler is given, and what it answers."""

import functools
from collections.abc import Mapping, Sequence

import attrs

from reconcilekit import ObjectKey, Quantity
from reconcilekit.api.core.v1 import Pod
from reconcilekit.controllers.disruption import InstanceType, NodePool
from reconcilekit.controllers.disruption.api import NodeSelectorRequirement
from reconcilekit.controllers.nodes.rules.amounts import Amounts, requests_of, total
from reconcilekit.controllers.nodes.rules.taints import AnyTaint
from reconcilekit.toolkit.drain import is_finished


@attrs.frozen(kw_only=True, slots=False, eq=False)
class ExistingNode:
    """A Node, or a claim that will have one."""

    name: str
    labels: Mapping[str, str]
    allocatable: Mapping[str, Quantity]
    taints: Sequence[AnyTaint] = ()
    pods: Sequence[Pod] = ()
    """Those that are bound to it."""
    is_initialized: bool = True
    has_room: bool = True
    """If not, as when it is leaving, its Pods still count for spread and affinity."""
    requirements: Sequence[NodeSelectorRequirement] | None = None
    """For a claim that is not launched: what is known of the labels that it will get."""

    @functools.cached_property
    def _live_pods(self) -> list[Pod]:
        return [pod for pod in self.pods if not is_finished(pod)]

    @functools.cached_property
    def _requests(self) -> Amounts:
        return total(*(requests_of(pod.spec, pod.status.container_statuses) for pod in self._live_pods))


@attrs.frozen(eq=False)
class PoolOffer:
    """A pool that may launch nodes, and what it can launch."""

    pool: NodePool
    instance_types: Sequence[InstanceType]
    in_use: Mapping[str, Quantity] = attrs.field(factory=dict, kw_only=True)
    """What counts against its limits already, including `nodes`."""


@attrs.frozen(kw_only=True)
class NewNode:
    """A node to launch. Whichever machine meets `requirements` and `requests` will hold its Pods."""

    pool: NodePool
    pods: Sequence[Pod]
    instance_types: Sequence[InstanceType]
    """The cheapest first, and at most 600."""
    requirements: Sequence[NodeSelectorRequirement]
    labels: Mapping[str, str]
    """Those that it must be given, since no machine has them of itself."""
    requests: Mapping[str, Quantity]
    """Of its Pods and of the DaemonSets."""


@attrs.frozen(kw_only=True)
class Plan:
    """Each Pod is in one of `new_nodes`, `on_existing` and `failures`."""

    new_nodes: Sequence[NewNode]
    on_existing: Mapping[str, Sequence[Pod]]
    """By the node's name."""
    failures: Mapping[ObjectKey, str]
    """Why a Pod fits nowhere."""
    order: Sequence[ObjectKey]
    """The order in which the Pods were placed. Spread and affinity hold if they are bound in it."""
