"""Which of a MachineSet's Machines go, and which first."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs

from reconcilekit import find_condition, is_condition_false, is_condition_true
from reconcilekit.controllers.machine.api import Machine, keys
from reconcilekit.controllers.machine.rules.conditions import is_marked
from reconcilekit.toolkit import Verdict


def deletion_rank(machine: Machine, order: str) -> tuple[bool, float]:
    """The unhealthy come first, and then it goes by `deletion.order`."""
    created = _created(machine)
    is_unhealthy = not machine.status.node_ref or any(
        is_condition_false(machine.status.conditions, type_)
        for type_ in ("NodeHealthy", "HealthCheckSucceeded")
    )
    return not is_unhealthy, {"Oldest": created, "Newest": -created}.get(order, 0)


def surplus(
    machines: Sequence[Machine],
    wanted: int,
    order: Callable[[Machine], Any],
    *,
    spared: int,
    is_held_back: bool,
) -> list[Machine]:
    """The Machines above the wanted count, deleting ones included. Up to `spared` available ones go last."""

    def rank(machine: Machine) -> tuple[object, ...]:
        return (
            not machine.metadata.deletion_timestamp,
            # An available one would be held back, and keep the place of one that can go.
            is_held_back and is_available(machine),
            keys.DELETE_MACHINE not in machine.metadata.annotations,
            order(machine),
            machine.metadata.name,
        )

    if len(machines) <= wanted:
        return []
    ranked = sorted(machines, key=rank)
    useful = [
        one.key for one in ranked if is_available(one) and keys.DELETE_MACHINE not in one.metadata.annotations
    ]
    last = set(useful[::-1][:spared])
    return sorted(ranked, key=lambda one: one.key in last)[: len(machines) - wanted]


def to_remediate(
    machines: Sequence[Machine], most_in_flight: int | None
) -> tuple[list[Machine], list[Machine]]:
    """The marked Machines to delete now, and those that must wait."""
    marked = [machine for machine in machines if is_marked(machine)]
    waiting = [machine for machine in marked if not machine.metadata.deletion_timestamp]
    waiting.sort(
        key=lambda machine: (
            not _is_chosen(machine),
            keys.REMEDIATE_MACHINE not in machine.metadata.annotations,
            -_created(machine),
            machine.metadata.name,
        )
    )
    room = len(waiting) if most_in_flight is None else max(most_in_flight - (len(marked) - len(waiting)), 0)
    return waiting[:room], waiting[room:]


def _is_chosen(machine: Machine) -> bool:
    condition = find_condition(machine.status.conditions, "OwnerRemediated")
    return condition is not None and condition.reason == "MachineDeleting"


def _created(machine: Machine) -> float:
    created = machine.metadata.creation_timestamp
    return created.timestamp() if created else 0


def within_promise(
    chosen: Sequence[Machine], everyone: Sequence[Machine], fewest_available: int
) -> list[Machine]:
    """Those of `chosen` that can go and leave enough available. That may have changed since the set was lowered."""
    available = [one.key for one in everyone if is_available(one)]
    costly = [one.key for one in chosen if one.key in available]
    held = costly[max(len(available) - fewest_available, 0) :]
    return [one for one in chosen if one.key not in held]


def is_available(machine: Machine) -> bool:
    return (
        is_condition_true(machine.status.conditions, "Available") and not machine.metadata.deletion_timestamp
    )


@attrs.frozen(kw_only=True)
class Situation:
    """What the decisions about a set's Machines depend on, beside the Machines."""

    wanted: int
    order: Callable[[Machine], Any]
    is_outdated: bool
    most_in_flight: int | None
    fewest_available: int
    """What the strategy RollingUpdate promises for the whole deployment; otherwise 0."""
    may_hold_back: bool
    """Whether surplus Machines wait until the deployment can do without them."""
    preflight: str
    obstacle: str
    """Why no Machine can be created; empty if one can."""

    def missing(self, machines: Sequence[Machine]) -> int:
        return 0 if self.obstacle else max(self.wanted - len(machines), 0)

    def surplus(self, machines: Sequence[Machine]) -> list[Machine]:
        # A rollout lowers an old set to be rid of an unavailable Machine, and counts on just that one going.
        spared = len(machines) if self.is_outdated else self.fewest_available
        is_held_back = self.may_hold_back and self.fewest_available > 0
        chosen = surplus(machines, self.wanted, self.order, spared=spared, is_held_back=is_held_back)
        return [machine for machine in chosen if not machine.metadata.deletion_timestamp]

    def remediable(self, machines: Sequence[Machine]) -> list[Machine]:
        return [] if self.is_outdated or self.preflight else to_remediate(machines, self.most_in_flight)[0]

    @property
    def why_not_remediated(self) -> Verdict:
        if self.is_outdated:
            return Verdict(False, "CannotBeRemediated", "The rollout will replace it")
        return Verdict(False, "RemediationDeferred", self.preflight or "Other remediations are under way")
