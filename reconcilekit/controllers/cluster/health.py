"""What is remembered of a cluster's signs of life, and what follows from it. There is no I/O here.

Every time is a reading of one steady clock of ours, as a duration since its origin. An agent's timestamps are only
ever compared with each other, since its clock may be hours off.
"""

from collections.abc import Mapping
from copy import deepcopy
from datetime import datetime, timedelta
from typing import Literal, Self

import attrs

from reconcilekit import Condition
from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.controllers.cluster.api import Cluster
from reconcilekit.controllers.cluster.taints import (
    NOT_READY_TAINT_TEMPLATE,
    UNREACHABLE_TAINT_TEMPLATE,
    TaintChange,
)

SILENCE_MESSAGE = "The cluster's agent has given no sign of life within its grace period."
LIFT_FAILOVER_TAINTS = TaintChange(remove=(NOT_READY_TAINT_TEMPLATE, UNREACHABLE_TAINT_TEMPLATE))


@attrs.frozen(kw_only=True)
class Health:
    """`is_deaf` says that the last direct read of the Lease failed, so that silence proves nothing."""

    ready: Condition | None
    heard_at: timedelta
    changed_at: timedelta
    renewals: Mapping[str, datetime | None] = attrs.field(factory=dict)
    is_deaf: bool = False

    @classmethod
    def at_first_sight(cls, ready: Condition | None, now: timedelta, *, age: timedelta) -> Self:
        # Raises now for a malformed one, which once kept would fail every later comparison.
        _transition(ready)
        since = now - age if ready is None else now
        return cls(ready=deepcopy(ready), heard_at=since, changed_at=since)

    def with_ready(self, ready: Condition | None, now: timedelta) -> Self:
        if ready == self.ready:
            return self
        # Known by its message, our own verdict is no sign of life even if the reply to its write was lost.
        is_ours = ready is not None and (ready.status, ready.message) == ("Unknown", SILENCE_MESSAGE)
        return attrs.evolve(
            self,
            ready=deepcopy(ready),
            heard_at=self.heard_at if is_ours else now,
            changed_at=self.changed_at if _transition(ready) == _transition(self.ready) else now,
        )

    def with_lease(self, lease: Lease | None, now: timedelta, *, source: Literal["cache", "server"]) -> Self:
        health = self
        if source == "server" and self.is_deaf:
            # The agent may have been shut out as we were, so it gets a whole grace period to come back.
            health = attrs.evolve(self, is_deaf=False, heard_at=now)
        if lease is None:
            return health
        renewed = lease.spec.renew_time
        heard_at = health.heard_at if renewed in self.renewals.values() else now
        return attrs.evolve(health, heard_at=heard_at, renewals={**self.renewals, source: renewed})


@attrs.frozen(kw_only=True)
class HealthPolicy:
    """`failover_timeout` is None if failover is off."""

    grace: timedelta
    startup_grace: timedelta
    failover_timeout: timedelta | None

    def is_overdue(self, cluster: Cluster, health: Health, now: timedelta) -> bool:
        grace = self.startup_grace if cluster.ready is None else self.grace
        return cluster.has_agent and now - health.heard_at > grace

    def silence_reason(self, cluster: Cluster, health: Health, now: timedelta) -> str | None:
        """The reason with which `Ready` must become `Unknown`, if it must."""
        if health.is_deaf or cluster.ready_status == "Unknown" or not self.is_overdue(cluster, health, now):
            return None
        return "ClusterStatusNeverUpdated" if cluster.ready is None else "ClusterStatusUnknown"

    def failover_taints(
        self, cluster: Cluster, health: Health, now: timedelta, *, counting_from: timedelta = timedelta.min
    ) -> TaintChange:
        """No timeout starts before `counting_from`."""

        def timed_out(since: timedelta) -> bool:
            timeout = self.failover_timeout
            return timeout is not None and now - max(since, counting_from) > timeout

        match cluster.ready_status:
            case "True":
                return LIFT_FAILOVER_TAINTS
            case "False" if timed_out(health.changed_at):
                return TaintChange(add=NOT_READY_TAINT_TEMPLATE, remove=(UNREACHABLE_TAINT_TEMPLATE,))
            case "Unknown" if timed_out(health.heard_at) and not (cluster.has_agent and health.is_deaf):
                return TaintChange(add=UNREACHABLE_TAINT_TEMPLATE, remove=(NOT_READY_TAINT_TEMPLATE,))
        return TaintChange()


def _transition(ready: Condition | None) -> tuple[str, datetime | None] | None:
    return None if ready is None else (ready.status, ready.last_transition_time)
