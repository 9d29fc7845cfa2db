"""What the autoscaler needs from a cloud, or from a rack."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Protocol

from reconcilekit import Clock, Error, SystemClock
from reconcilekit.controllers.disruption import CloudProvider, NodeClaim
from reconcilekit.controllers.nodes.timers import Timers

_UNAVAILABLE_FOR = Timers().unavailable_for


class InsufficientCapacityError(Error):
    """The cloud has no machine for this claim now. The claim is deleted, and its Pods are planned for again."""


class NodeClassNotReadyError(Error):
    """The claim's node class cannot launch machines. The claim is deleted."""


class LaunchError(Error):
    """A launch that is tried again, like one that raised anything else. `Launched` gets this CamelCase reason."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class NodeProvider(CloudProvider, Protocol):
    """A `CloudProvider` that also launches and ends machines.

    A machine is described by a `NodeClaim` that has its claim's name. That has the machine's `creationTimestamp`,
    labels and annotations, and in its status `providerID`, `imageID`, `capacity` and `allocatable`.
    """

    async def create(self, node_claim: NodeClaim, /) -> NodeClaim:
        """Launch a machine that meets the claim. Repeated for a claim, even by a new process, it gives the same one.

        It raises `InsufficientCapacityError` or `NodeClassNotReadyError` if trying again would not help.
        """
        ...

    async def get(self, provider_id: str, /) -> NodeClaim:
        """One machine. Raises `NodeClaimNotFoundError` if it is gone."""
        ...

    async def list(self) -> Sequence[NodeClaim]:
        """All of this cluster's machines that are not ending. If it cannot tell, it must raise."""
        ...

    async def delete(self, node_claim: NodeClaim, /) -> None:
        """Start to end the machine with the claim's `providerID`, or without one, the machine that was made for it.

        It is called again and again, until it raises `NodeClaimNotFoundError`.
        """
        ...


class SoldOut:
    """Remembers for a while what a cloud has run out of, so that a provider can report it as not `available`."""

    def __init__(self, lasting: timedelta = _UNAVAILABLE_FOR, *, clock: Clock | None = None) -> None:
        self._lasting, self._clock = lasting, clock or SystemClock()
        self._until: dict[tuple[str | None, ...], datetime] = {}

    def add(
        self, instance_type: str | None = None, zone: str | None = None, capacity_type: str | None = None
    ) -> None:
        """Note a shortage. What is left out stands for all, as in `add(capacity_type="spot")`."""
        self._until[instance_type, zone, capacity_type] = self._clock.now() + self._lasting

    def has(self, instance_type: str, zone: str, capacity_type: str, /) -> bool:
        """Whether a shortage covers this offering."""
        return bool(self._until) and any(
            self._until[key] > self._clock.now()
            for one in (instance_type, None)
            for where in (zone, None)
            for how in (capacity_type, None)
            if (key := (one, where, how)) in self._until
        )

    def current(self) -> frozenset[tuple[str | None, ...]]:
        """The shortages that still last. A catalogue can be kept for as long as this stays the same."""
        now = self._clock.now()
        self._until = {key: until for key, until in self._until.items() if until > now}
        return frozenset(self._until)
