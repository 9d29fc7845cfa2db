"""What the controllers need to know from a cloud."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import attrs

from reconcilekit import Error, GroupVersionKind, Quantity
from reconcilekit.controllers.disruption.api import NodeClaim, NodeClassReference, NodePool
from reconcilekit.controllers.disruption.labels import LabelScheme
from reconcilekit.controllers.disruption.requirements import Requirements


class NodeClaimNotFoundError(Error):
    """The machine behind a claim is gone."""


@attrs.frozen
class Offering:
    """One way to get an instance type, such as on demand in one zone. Drift ignores `available`."""

    requirements: Requirements
    available: bool = True
    price: float | None = attrs.field(default=None, kw_only=True)
    """In any one unit, such as dollars an hour. Without it, no node is replaced to save money."""


@attrs.frozen
class InstanceType:
    """A size of machine."""

    name: str
    offerings: Sequence[Offering]
    requirements: Requirements = attrs.field(factory=Requirements, kw_only=True)
    """The labels that its machines have in every offering, such as their architecture."""
    capacity: Mapping[str, Quantity] = attrs.field(factory=dict, kw_only=True)
    """What a machine has, including `pods`."""
    overhead: Mapping[str, Quantity] = attrs.field(factory=dict, kw_only=True)
    """The part of `capacity` that the system keeps for itself."""

    @property
    def allocatable(self) -> dict[str, Quantity]:
        """What is left for Pods."""
        return {
            name: max(amount - self.overhead[name], Quantity(0)) if name in self.overhead else amount
            for name, amount in self.capacity.items()
        }


class CloudProvider(Protocol):
    """Answers for one cloud. A method that cannot tell must raise, which leaves `Drifted` as it is."""

    @property
    def node_classes(self) -> Sequence[GroupVersionKind]:
        """The kinds of node class that it serves. Claims that refer to others are left alone."""
        ...

    @property
    def labels(self) -> LabelScheme:
        """The default scheme with the cloud's own keys."""
        ...

    async def get_instance_types(self, node_pool: NodePool, /) -> Sequence[InstanceType]:
        """Every type that exists, sold out or not. An empty answer means that it cannot tell."""
        ...

    async def is_drifted(self, node_claim: NodeClaim, /) -> str | None:
        """A CamelCase reason if the machine no longer fits its node class. May raise `NodeClaimNotFoundError`."""
        ...


def is_managed(provider: CloudProvider, reference: NodeClassReference) -> bool:
    return any(gvk.group == reference.group and gvk.kind == reference.kind for gvk in provider.node_classes)
