"""Decides whether a node's pods have been quiet for long enough to consolidate it."""

from datetime import datetime, timedelta

from reconcilekit import Clock, Result, SystemClock, find_condition
from reconcilekit.controllers.disruption.api import CONSOLIDATABLE, INITIALIZED, NEVER, NodeClaim, NodePool
from reconcilekit.controllers.disruption.conditions import ConditionSet
from reconcilekit.model import parse_duration


def _time_left(pool: NodePool, claim: NodeClaim, now: datetime) -> timedelta | None:
    """How much of the quiet period is left, or None if none is running."""
    setting = pool.spec.disruption.consolidate_after
    initialized = find_condition(claim.status.conditions, INITIALIZED)
    if setting == NEVER or initialized is None or initialized.status != "True":
        return None
    period = parse_duration(setting)
    if not period:
        return period
    start = claim.status.last_pod_event_time or initialized.last_transition_time
    return None if start is None else max(period - (now - start), timedelta(0))


class Consolidation:
    """Sets or removes `Consolidatable` on the claim that it is given, and writes nothing."""

    def __init__(self, *, clock: Clock | None = None) -> None:
        self.clock = clock or SystemClock()

    async def reconcile(self, node_pool: NodePool, node_claim: NodeClaim, /) -> Result:
        """Judge one claim. While its quiet period runs, the result asks to come back when that ends."""
        conditions = ConditionSet(node_claim, clock=self.clock)
        left = _time_left(node_pool, node_claim, self.clock.now())
        if left == timedelta(0):
            conditions.set_true(CONSOLIDATABLE)
            return Result()
        conditions.clear(CONSOLIDATABLE)
        return Result(requeue_after=left)
