"""Whether a Machine is healthy, and whether so many are not that nothing should be done about it."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import attrs

from reconcilekit import Condition, find_condition, is_condition_true
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.machine.api import (
    Cluster,
    HealthChecks,
    Machine,
    RemediationTrigger,
    UnhealthyCondition,
    keys,
)
from reconcilekit.controllers.machine.rules.amounts import parse_range, scaled
from reconcilekit.controllers.machine.rules.node_sync import of_node
from reconcilekit.toolkit import Verdict

HEALTHY = Verdict(True, "HealthCheckSucceeded")


class Timeout(NamedTuple):
    """A state that makes a Machine unhealthy if it lasts beyond `end`."""

    end: datetime
    reason: str
    message: str


@attrs.frozen
class Judgement:
    """Without a verdict, the Machine is pending."""

    verdict: Verdict | None = None
    running: Sequence[Timeout] = ()

    @property
    def is_healthy(self) -> bool:
        return self.verdict == HEALTHY

    @property
    def is_unhealthy(self) -> bool:
        return self.verdict is not None and not self.is_healthy


def judge(
    machine: Machine, node: Node | None, cluster: Cluster, checks: HealthChecks, now: datetime
) -> Judgement:
    if keys.REMEDIATE_MACHINE in machine.metadata.annotations:
        return Judgement(
            Verdict(False, "HasRemediateAnnotation", f"It has the annotation {keys.REMEDIATE_MACHINE}")
        )
    conditions = cluster.status.conditions
    if not is_condition_true(conditions, "InfrastructureReady") or not (
        keys.CONTROL_PLANE in machine.metadata.labels
        or is_condition_true(conditions, "ControlPlaneInitialized")
    ):
        return Judgement()
    entries = checks.unhealthy_machine_conditions
    timeouts = list(_timeouts("Machine", _up_to_date(machine, node), entries, now)) if entries else []
    if node:
        timeouts += _timeouts("Node", node.status.conditions, checks.unhealthy_node_conditions, now)
    elif machine.status.node_ref:
        if not any(now > timeout.end for timeout in timeouts):
            return Judgement(
                Verdict(False, "NodeDeleted", f"Node {machine.status.node_ref.name} has been deleted")
            )
    elif seconds := checks.node_startup_timeout_seconds:
        starts = (
            machine.metadata.creation_timestamp,
            _true_since(machine.status.conditions, "InfrastructureReady"),
            _true_since(conditions, "InfrastructureReady"),
            _true_since(conditions, "ControlPlaneInitialized"),
        )
        end = max(filter(None, starts), default=now) + timedelta(seconds=seconds)
        timeouts.append(Timeout(end, "NodeStartupTimeout", f"No Node has joined within {seconds} s"))
    if over := next((timeout for timeout in timeouts if now > timeout.end), None):
        return Judgement(Verdict(False, over.reason, over.message))
    if timeouts or node is None or machine.metadata.deletion_timestamp:
        return Judgement(running=timeouts)
    return Judgement(HEALTHY)


def _up_to_date(machine: Machine, node: Node | None) -> list[Condition]:
    """After an outage, what a Machine says of its Node may be long past."""
    actual = of_node(node) if node else {}
    return [
        one
        for one in machine.status.conditions
        if one.type not in actual or actual[one.type].status == Verdict.of(one).status
    ]


def _timeouts(
    kind: str, conditions: Sequence[Any], entries: Sequence[UnhealthyCondition], now: datetime
) -> Iterator[Timeout]:
    for entry in entries:
        condition = find_condition(conditions, entry.type)
        if condition and condition.status == entry.status:
            end = (condition.last_transition_time or now) + timedelta(seconds=entry.timeout_seconds)
            message = (
                f"The {kind}'s {entry.type} is {entry.status}, which is allowed for {entry.timeout_seconds} s"
            )
            yield Timeout(end, f"Unhealthy{kind}", message)


def _true_since(conditions: Sequence[Condition], type_: str) -> datetime | None:
    condition = find_condition(conditions, type_)
    return condition.last_transition_time if condition and condition.status == "True" else None


def remediations_allowed(trigger: RemediationTrigger, *, expected: int, healthy: int) -> int | None:
    """How many more Machines may become unhealthy; None if there is to be no remediation."""
    if trigger.unhealthy_in_range:
        fewest, most = parse_range(trigger.unhealthy_in_range)
    else:
        limit = trigger.unhealthy_less_than_or_equal_to
        fewest, most = 0, scaled("100%" if limit is None else limit, expected, round_up=False)
    unhealthy = expected - healthy
    return most - unhealthy if fewest <= unhealthy <= most else None
