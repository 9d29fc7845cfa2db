"""Creates claims for the Pods that have no place."""

from datetime import datetime, timedelta

from reconcilekit import (
    Controller,
    DeleteEvent,
    Enqueuer,
    Manager,
    NotReady,
    ObjectEvent,
    Request,
    Result,
    UpdateEvent,
    field_changed,
)
from reconcilekit.api.core.v1 import Node, Pod
from reconcilekit.controllers.disruption import NodeClaim
from reconcilekit.controllers.nodes.fleet import Fleet, awaits_first_launch, is_marked
from reconcilekit.controllers.nodes.parts.base import EVERYTHING, backoff
from reconcilekit.controllers.nodes.parts.rounds import Rounds, unhurried
from reconcilekit.controllers.nodes.rules.pods import is_pending
from reconcilekit.controllers.nodes.scheduling.plan import Plan


class _Batch:
    """Notes when Pods turn pending."""

    def __init__(self, provisioner: "Provisioner") -> None:
        self._clock, self._timers = provisioner.clock, provisioner.timers
        self._span: tuple[datetime, datetime] | None = None

    async def handle(self, event: ObjectEvent[Pod], queue: Enqueuer) -> None:
        was_pending = isinstance(event, UpdateEvent) and is_pending(event.old)
        if not isinstance(event, DeleteEvent) and is_pending(event.obj) and not was_pending:
            now = self._clock.now()
            self._span = (self._span[0] if self._span else now, now)
            queue.add(EVERYTHING)

    def time_left(self) -> timedelta | None:
        """With none left, the next Pod starts a new batch."""
        if self._span:
            first, last = self._span
            left = min(last + self._timers.batch_idle, first + self._timers.batch_max) - self._clock.now()
            if left > timedelta(0):
                return left
        self._span = None
        return None


def _is_deleted(obj: Node | NodeClaim) -> bool:
    return obj.metadata.deletion_timestamp is not None


class Provisioner(Rounds):
    """Plans for the pending Pods and for those of leaving nodes, and creates a claim for each new node."""

    name = "provisioner"

    def _register(self, manager: Manager) -> Controller:
        self._join(manager)
        self._batch, self._is_waiting = _Batch(self), False
        return (
            manager.controller(name=self.name)
            .watches(Pod, self._batch)
            .watches(Node, lambda _: EVERYTHING, predicates=[_is_deleted, field_changed(_is_deleted)])
            .watches(
                NodeClaim,
                lambda _: EVERYTHING,
                predicates=[_is_leaving_with_a_node, field_changed(_is_leaving_with_a_node)],
            )
            .watches(NodeClaim, lambda _: EVERYTHING if self._is_waiting else None)
            .complete(self, workers=1, rate_limiter=backoff(self.timers.provision_retry))
        )

    async def reconcile(self, request: Request, /) -> Result | None:
        """One round."""
        if left := self._batch.time_left():
            return Result(requeue_after=left)
        async with self._ledger.turn:
            await self._wait_for_launches()
            fleet = await self._fleet()
            if not await self._think(lambda: fleet.homeless):
                return None
            await self._carry_out(fleet, await self._think(fleet.plan))
        return Result(requeue_after=self.timers.provision_retry)

    async def _wait_for_launches(self) -> None:
        """Until then nobody knows how much room a claim has."""
        self._is_waiting, oldest = True, self.clock.now() - self.timers.launch_timeout
        async for claim in unhurried(await self._claims()):
            if awaits_first_launch(claim) and (claim.metadata.creation_timestamp or oldest) > oldest:
                message = f"NodeClaim {claim.key} has not been launched yet"
                raise NotReady("WaitingForLaunch", message, self.timers.provision_retry)
        self._is_waiting = False

    async def _carry_out(self, fleet: Fleet, plan: Plan) -> None:
        self._nominate([fleet.by_name[name] for name in plan.on_existing])
        unused = fleet.why_not_offered()
        async for pod in unhurried(fleet.homeless if plan.failures else ()):
            if why := plan.failures.get(pod.key):
                self.recorder.warning(pod, "FailedScheduling", "; ".join([why, *unused]))
        errors: dict[
            str, Exception
        ] = {}  # By pool, since one whose claims are refused must not stop the others.
        for node in plan.new_nodes:
            if node.pool.metadata.name in errors:
                continue
            try:
                claim = await self._create_claim(node)
            except Exception as error:
                errors[node.pool.metadata.name] = error
                continue
            async for pod in unhurried(node.pods):
                self.recorder.normal(
                    pod, "Nominated", f"it should run on NodeClaim {claim.key}", related=claim
                )
        if errors:
            raise next(iter(errors.values()))


def _is_leaving_with_a_node(claim: NodeClaim) -> bool:
    return bool(claim.status.node_name) and (_is_deleted(claim) or is_marked(claim, None))
