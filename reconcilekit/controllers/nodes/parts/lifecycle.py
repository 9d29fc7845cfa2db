"""Takes a claim from its creation to an initialised Node, and from its deletion to an ended machine."""

import asyncio
from datetime import UTC, timedelta

from reconcilekit import (
    Controller,
    Manager,
    ObjectKey,
    ObjectReconciler,
    Result,
    get_logger,
    is_condition_true,
    public_message,
)
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.disruption import ConditionSet, NodeClaim
from reconcilekit.controllers.disruption.api import INITIALIZED, LAUNCHED
from reconcilekit.controllers.nodes import keys
from reconcilekit.controllers.nodes.parts.base import AT_ONCE, Part, backoff
from reconcilekit.controllers.nodes.provider import (
    InsufficientCapacityError,
    LaunchError,
    NodeClassNotReadyError,
)
from reconcilekit.controllers.nodes.rules import claims as rules

log = get_logger(__name__)


class Lifecycle(Part, ObjectReconciler[NodeClaim]):
    """Launches, registers and initialises each claim, gives up on one that takes too long, and ends its machine."""

    name = "nodeclaim.lifecycle"
    finalizer = keys.FINALIZER
    saves_status = True
    default_workers = 100  # A launch holds its worker for as long as the cloud takes.
    _runs_steps = True

    def _register(self, manager: Manager) -> Controller:
        self._index_by_provider_id(manager)
        manager.permit(NodeClaim, "delete")
        manager.permit(NodeClaim, "update", subresource="finalizers")
        manager.permit(Node, "patch", "delete")
        builder = manager.controller(NodeClaim, name=self.name, predicates=[self._manages])
        builder.watches(Node, self._waiting_for)
        return builder.complete(self, workers=self.workers, rate_limiter=backoff(timedelta(minutes=1)))

    async def _waiting_for(self, node: Node) -> list[ObjectKey]:
        return [
            claim.key
            for claim in await self._claims_of(node)
            if claim.metadata.deletion_timestamp
            or not is_condition_true(claim.status.conditions, INITIALIZED)
        ]

    def is_paused(self, claim: NodeClaim, /) -> bool:
        """Also for the claims of other providers, which have the same finalizer."""
        return not self._manages(claim) or super().is_paused(claim)

    async def reconcile(self, claim: NodeClaim, /) -> Result | None:
        """Take the claim as far as it can go now."""
        conditions = ConditionSet(claim, clock=self.clock)
        if not conditions.is_true(LAUNCHED):
            return await self._launch(claim, conditions)
        if conditions.is_true(INITIALIZED):
            return None
        nodes = await self._nodes_of(claim)
        if not conditions.is_true(keys.REGISTERED) and not await self._register_node(
            claim, nodes, conditions
        ):
            left = await self._time_left(claim, self.timers.registration_timeout, "registered")
            return Result(requeue_after=left)
        await self._initialize(claim, nodes, conditions)
        return None

    async def _launch(self, claim: NodeClaim, conditions: ConditionSet) -> Result | None:
        # A machine for a claim that has just gone would have nobody to end it.
        live = await self.api_reader.find(NodeClaim, claim.key)
        if live is None or live.metadata.uid != claim.metadata.uid or live.metadata.deletion_timestamp:
            return None
        if not (left := await self._time_left(claim, self.timers.launch_timeout, "launched")):
            return None
        self._stop_a_dry_run(f"launch a machine for {claim.metadata.name}")
        try:
            async with asyncio.timeout(left.total_seconds()):
                machine = await self.provider.create(claim)
            if not machine.status.provider_id:
                raise TypeError("the provider's create must return a machine with status.providerID")
        except (InsufficientCapacityError, NodeClassNotReadyError) as error:
            self.recorder.warning(claim, type(error).__name__, public_message(error))
            await self.client.delete(claim, missing_ok=True)
            return None
        except Exception as error:
            reason = error.reason if isinstance(error, LaunchError) else "LaunchFailed"
            conditions.set_unknown(LAUNCHED, reason, _without_log_id(error))
            self._wake(claim.key, after=left)
            raise
        # The labels go first: a launched claim without them would look drifted.
        claim.metadata.labels = rules.labels_at_launch(claim, machine)
        claim.metadata.annotations.update(machine.metadata.annotations)
        await self.client.patch(claim)
        claim.status.provider_id, claim.status.image_id = machine.status.provider_id, machine.status.image_id
        claim.status.capacity, claim.status.allocatable = machine.status.capacity, machine.status.allocatable
        conditions.set_true(LAUNCHED)
        log.info("launched a machine", providerID=machine.status.provider_id)
        return Result(requeue_after=AT_ONCE)  # Its Node is touched only once the providerID is stored.

    async def _register_node(self, claim: NodeClaim, nodes: list[Node], conditions: ConditionSet) -> bool:
        if not nodes:
            conditions.set_unknown(keys.REGISTERED, "NodeNotFound", "the machine has not joined the cluster")
        elif len(nodes) > 1:
            conditions.set_false(keys.REGISTERED, "MultipleNodesFound", "several Nodes have its providerID")
        else:
            # A second time would bring back the startup taints that have been taken off since.
            if not rules.is_registered(nodes[0]):
                rules.register(nodes[0], claim)
                await self.client.patch(nodes[0], optimistic_lock=True)
            claim.status.node_name = nodes[0].metadata.name
            conditions.set_true(keys.REGISTERED)
        return len(nodes) == 1

    async def _initialize(self, claim: NodeClaim, nodes: list[Node], conditions: ConditionSet) -> None:
        if len(nodes) != 1:
            conditions.set_unknown(
                INITIALIZED, "NodeNotFound", "it needs exactly one Node with its providerID"
            )
        elif why := rules.why_not_initialized(claim, nodes[0]):
            conditions.set_unknown(INITIALIZED, *why)
        else:
            nodes[0].metadata.labels[keys.INITIALIZED_LABEL] = "true"
            await self.client.patch(nodes[0])
            conditions.set_true(INITIALIZED)

    async def _time_left(self, claim: NodeClaim, timeout: timedelta, goal: str) -> timedelta | None:
        """With none left, the claim is deleted."""
        now = self.clock.now()
        if (left := (claim.metadata.creation_timestamp or now) + timeout - now) > timedelta(0):
            return left
        self.recorder.warning(claim, "TimedOut", f"it was not {goal} within {timeout}, and is deleted")
        await self.client.delete(claim, missing_ok=True)
        return None

    async def finalize(self, claim: NodeClaim, /) -> Result | None:
        """Have the Node drained, and then end the machine."""
        again = Result(requeue_after=self.timers.terminate_poll)
        if keys.DEADLINE not in claim.metadata.annotations and (deadline := rules.deadline_of(claim)):
            claim.metadata.annotations[keys.DEADLINE] = f"{deadline.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
            await self.client.patch(claim)
        if not claim.status.provider_id:
            await self._find_machine(claim)
        nodes = await self._nodes_of(claim)
        if is_condition_true(claim.status.conditions, keys.REGISTERED) or any(
            map(rules.is_registered, nodes)
        ):
            await self._delete_nodes(nodes)
            if nodes:
                return again
        if not await self._end_machine(claim):
            ConditionSet(claim, clock=self.clock).set_true(keys.INSTANCE_TERMINATING)
            return again
        await self._delete_nodes(await self._nodes_of(claim))
        return None

    async def _find_machine(self, claim: NodeClaim) -> None:
        """A launch may have got through unheard. Only its providerID leads to the Node that it left."""
        for machine in await self._ask(self.provider.list()):
            if machine.metadata.name == claim.metadata.name:
                claim.status.provider_id = machine.status.provider_id
                await self.client.patch_status(claim)
                return

    async def _delete_nodes(self, nodes: list[Node]) -> None:
        for node in nodes:
            if not node.metadata.deletion_timestamp:
                await self.client.delete(node, missing_ok=True)


def _without_log_id(error: Exception) -> str:
    """A message that changed with each retry would cost a write each time."""
    return public_message(error).partition("; see the operator's log")[0]
