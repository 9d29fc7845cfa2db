"""Takes away empty, drifted and underused nodes, within their pools' budgets, after their replacements are up."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

import attrs

from reconcilekit import (
    Controller,
    Manager,
    NotFoundError,
    ObjectKey,
    Request,
    Result,
    get_logger,
    is_condition_true,
)
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.disruption import ConditionSet, NodeClaim
from reconcilekit.controllers.disruption.api import CONSOLIDATABLE, DRIFTED, INITIALIZED
from reconcilekit.controllers.nodes.disrupting import Candidate, Move, Search
from reconcilekit.controllers.nodes.fleet import awaits_first_launch, is_marked
from reconcilekit.controllers.nodes.keys import DISRUPTED, DISRUPTION_REASON
from reconcilekit.controllers.nodes.parts.base import AT_ONCE, EVERYTHING, backoff
from reconcilekit.controllers.nodes.parts.rounds import Rounds, unhurried
from reconcilekit.controllers.nodes.rules import taints
from reconcilekit.controllers.nodes.rules.budgets import Reason, cron_library

log = get_logger(__name__)

_UNDER_WAY = ObjectKey(name="under-way")


class _Proposal(NamedTuple):
    reason: Reason
    claims: list[str]
    due: datetime


@attrs.define
class _Disruption:
    """Of one claim. It is kept only in memory, so that a restart finds marks without one, and undoes them."""

    deadline: datetime
    replacements: list[str] | None = None
    """None if it could not be begun."""
    is_final: bool = False


class Disruptor(Rounds):
    """Acts on the `Drifted` and `Consolidatable` conditions that `disruption.Controller` keeps."""

    name = "disruptor"

    def _register(self, manager: Manager) -> Controller:
        cron_library()  # If it is missing, say so now, and not at the first budget with a schedule.
        self._join(manager)
        self._index_by_provider_id(manager)
        self._under_way: dict[str, _Disruption] = {}
        self._proposal: _Proposal | None = None
        self._tried: dict[str, datetime] = {}
        manager.permit(Node, "patch")
        manager.permit(NodeClaim, "patch", subresource="status")
        return (
            manager.controller(name=self.name)
            .source(lambda queue: queue.add(EVERYTHING))
            .watches(NodeClaim, lambda _: _UNDER_WAY if self._under_way else None)
            .complete(self, workers=1, rate_limiter=backoff(self.timers.disruption_interval))
        )

    async def reconcile(self, request: Request, /) -> Result | None:
        """Carry on with the disruptions that are under way, or look for the next."""
        async with self._ledger.turn:
            if request.key == _UNDER_WAY:
                await self._carry_on()
                return Result(requeue_after=self.timers.disruption_interval) if self._under_way else None
            claims = await self._claims()
            await self._undo_forgotten(claims)
            return Result(requeue_after=await self._search(claims))

    async def _search(self, claims: list[NodeClaim]) -> timedelta:
        """Gives the time until the next search."""
        proposal, now, interval = self._proposal, self.clock.now(), self.timers.disruption_interval
        if proposal and now < proposal.due:
            return proposal.due - now
        oldest = now - self.timers.launch_timeout
        if any(
            awaits_first_launch(one) and (one.metadata.creation_timestamp or now) > oldest for one in claims
        ):
            return interval
        self._proposal = None
        if not any(
            is_condition_true(one.status.conditions, mark)
            for one in claims
            for mark in (DRIFTED, CONSOLIDATABLE)
        ):
            return interval

        fleet = await self._fleet()
        search = Search(
            fleet,
            nominated={name for name, until in self._ledger.nominated.items() if until > fleet.now},
            nomination_window=self.timers.nomination_window,
            tried={one.metadata.name: when for one in claims if (when := self._tried.get(one.metadata.name))},
        )
        move = await self._think(lambda: search.move_for(*proposal[:2]) if proposal else search.next_move())
        self._tried = search.tried
        for obj, why in search.obstacles:
            self.recorder.normal(obj, "DisruptionBlocked", why)
        if move is None:
            return interval
        if move.reason != "Drifted" and proposal is None:
            names = [one.name for one in move.candidates]
            self._proposal = _Proposal(move.reason, names, fleet.now + self.timers.validation_delay)
            return max(self.timers.validation_delay, AT_ONCE)
        await self._begin(move)
        return interval if self.client.dry_run else AT_ONCE

    async def _begin(self, move: Move) -> None:
        self._nominate(move.receivers)
        self._wake(_UNDER_WAY)
        for candidate in move.candidates:
            # Noted before the first write, since one whose reply is lost may still have taken effect.
            disruption = _Disruption(self.clock.now() + self.timers.replacement_timeout)
            self._under_way[candidate.name] = disruption
            self._ledger.chosen.add(candidate.name)
            await self._mark(candidate, move.reason)
            made = [await self._create_claim(node) for node in move.replacements]
            disruption.replacements = [claim.metadata.name for claim in made]
            log.info("disrupting a node", claim=candidate.name, reason=move.reason, replacements=len(made))
            self.recorder.normal(candidate.claim, "Disrupting", f"its node is taken away as {move.reason}")

    async def _mark(self, candidate: Candidate, reason: Reason) -> None:
        # Both writes are locked, so they fail if either object has changed since the decision.
        taints.add_taints(candidate.node, [taints.disrupted_taint()])
        await self.client.patch(candidate.node, optimistic_lock=True)
        ConditionSet(candidate.claim, clock=self.clock).set_true(DISRUPTION_REASON, reason, reason)
        await self.client.patch_status(candidate.claim)

    async def _carry_on(self) -> None:
        errors = []
        for name, disruption in list(self._under_way.items()):
            try:
                if await self._conclude(name, disruption):
                    del self._under_way[name]
                    self._ledger.chosen.discard(name)
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]

    async def _conclude(self, name: str, disruption: _Disruption) -> bool:
        """Delete the claim or undo its marks, unless it is too early for both."""
        claim = await self.client.find(NodeClaim, name)
        if claim is None or claim.metadata.deletion_timestamp:
            return True
        if not disruption.is_final:
            found = [await self.client.find(NodeClaim, one) for one in disruption.replacements or ()]
            alive = [one for one in found if one and not one.metadata.deletion_timestamp]
            if disruption.replacements is None or len(alive) < len(found):
                return await self._undo(name, "it could not be begun, or a replacement has gone")
            if not all(is_condition_true(one.status.conditions, INITIALIZED) for one in alive):
                is_late = self.clock.now() >= disruption.deadline
                return is_late and await self._undo(name, "its replacements were not initialised in time")
            disruption.is_final = True
        await self.client.delete(claim, missing_ok=True)
        return True

    async def _undo_forgotten(self, claims: list[NodeClaim]) -> None:
        async for claim in unhurried(claims):
            if claim.metadata.name not in self._under_way and not claim.metadata.deletion_timestamp:
                nodes = await self._nodes_of(claim)
                if is_marked(claim, next(iter(nodes), None)):
                    await self._undo(claim.metadata.name, "it was interrupted")

    async def _undo(self, name: str, why: str) -> bool:
        """It reads past the cache, which may lack the very marks that must go."""
        claim = await self.api_reader.find(NodeClaim, name)
        if claim is None or claim.metadata.deletion_timestamp:
            return True
        node = await self.api_reader.find(Node, claim.status.node_name) if claim.status.node_name else None
        if node and node.metadata.deletion_timestamp:
            return True
        with suppress(NotFoundError):
            if node:
                taints.remove_taint(node, DISRUPTED)
                await self.client.patch(node, optimistic_lock=True)
            ConditionSet(claim, clock=self.clock).clear(DISRUPTION_REASON)
            await self.client.patch_status(claim)
        self.recorder.warning(claim, "DisruptionUndone", f"its node stays, since {why}")
        return True
