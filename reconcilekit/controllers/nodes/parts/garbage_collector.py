"""Deletes the claims that have lost their machine, and the machines that have no claim."""

from collections.abc import Sequence
from datetime import datetime

from reconcilekit import Controller, Manager, Request, Result, get_logger, is_condition_true
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.disruption import NodeClaim
from reconcilekit.controllers.nodes.keys import REGISTERED
from reconcilekit.controllers.nodes.parts.base import EVERYTHING, Part, backoff
from reconcilekit.controllers.nodes.rules.claims import is_ready

log = get_logger(__name__)


def _without_a_machine(claims: Sequence[NodeClaim], machines: Sequence[NodeClaim]) -> list[NodeClaim]:
    running = {machine.status.provider_id for machine in machines}
    return [
        claim
        for claim in claims
        if is_condition_true(claim.status.conditions, REGISTERED)
        and not claim.metadata.deletion_timestamp
        and claim.status.provider_id not in running
    ]


def _without_a_claim(
    machines: Sequence[NodeClaim], claims: Sequence[NodeClaim], born_before: datetime
) -> list[NodeClaim]:
    claimed = {claim.status.provider_id for claim in claims}
    launching = {claim.metadata.name for claim in claims if not claim.status.provider_id}
    return [
        machine
        for machine in machines
        if machine.status.provider_id
        and machine.status.provider_id not in claimed
        and machine.metadata.name not in launching
        and (machine.metadata.creation_timestamp or born_before) < born_before
    ]


class GarbageCollector(Part):
    """Compares claims and machines every `gc_interval`. If it cannot read both, it deletes nothing."""

    name = "nodeclaim.garbagecollection"
    _events_api = None

    def _register(self, manager: Manager) -> Controller:
        self._index_by_provider_id(manager)
        manager.permit(NodeClaim, "delete")
        manager.permit(Node, "delete")
        builder = manager.controller(name=self.name).source(lambda queue: queue.add(EVERYTHING))
        return builder.complete(self, workers=1, rate_limiter=backoff(self.timers.gc_interval))

    async def reconcile(self, request: Request, /) -> Result:
        """One comparison."""
        # Each side is judged against a later reading of the other, so that what is new is never taken for lost.
        earlier_claims = list(filter(self._manages, await self.client.list(NodeClaim)))
        machines = await self._ask(self.provider.list())
        born_before = self.clock.now() - self.timers.gc_min_age
        strays = _without_a_claim(machines, earlier_claims, born_before)
        if strays:
            strays = _without_a_claim(strays, await self.api_reader.list(NodeClaim), born_before)
        lost = [
            claim
            for claim in _without_a_machine(earlier_claims, machines)
            if not any(map(is_ready, await self._nodes_of(claim)))
        ]
        for claim in lost:
            log.info("deleting a claim whose machine is gone", claim=claim.metadata.name)
            await self.client.delete(claim, missing_ok=True)
        errors = []
        for machine in strays:
            try:
                await self._collect(machine)
            except Exception as error:
                errors.append(error)
        if errors:
            raise ExceptionGroup("some machines without a claim could not be ended", errors)
        return Result(requeue_after=self.timers.gc_interval)

    async def _collect(self, machine: NodeClaim) -> None:
        if self.client.dry_run:
            log.info("dry run: would end a machine that has no claim", providerID=machine.status.provider_id)
            return
        log.info("ending a machine that has no claim", providerID=machine.status.provider_id)
        await self._end_machine(machine)
        for node in await self._nodes_of(machine):
            await self.client.delete(node, missing_ok=True)
