"""What a condition is to say, worked out from other conditions. Nothing here reads a clock or a cluster."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from reconcilekit import (
    Condition,
    ObjectMeta,
    find_condition,
    is_condition_false,
    is_condition_true,
)
from reconcilekit.controllers.machine.api import Counters, Gate, Machine, Status
from reconcilekit.toolkit import Verdict, summarize

_MOST_NAMED = 5


class Reporting(Protocol):
    @property
    def metadata(self) -> ObjectMeta: ...
    @property
    def status(self) -> Status: ...


UNREADABLE = Verdict(None, "InternalError", "It could not be read; see the operator's log")


def named(word: str, status: bool | None, message: str = "", *, prefix: str = "") -> Verdict:
    """A verdict whose reason is `X`, `NotX` or `XUnknown`."""
    return Verdict(
        status, prefix + {True: word, False: f"Not{word}", None: f"{word}Unknown"}[status], message
    )


def listing(items: Iterable[str], separator: str = ", ") -> str:
    """The first few in order, so that a message stays short, and the same from one reconcile to the next."""
    ordered = sorted(items)
    more = [f"and {len(ordered) - _MOST_NAMED} more"] if len(ordered) > _MOST_NAMED else []
    return separator.join(ordered[:_MOST_NAMED] + more)


def inputs(
    conditions: Sequence[Condition], types: Iterable[str], gates: Iterable[Gate] = ()
) -> list[tuple[str, Verdict]]:
    """An object's own conditions, of which Deleting is bad when it is true, and those that its gates name."""
    wanted = {type_: type_ != "Deleting" for type_ in types}
    wanted |= {gate.condition_type: gate.polarity != "Negative" for gate in gates}
    return [
        (type_, Verdict.of(find_condition(conditions, type_), good=good)) for type_, good in wanted.items()
    ]


def summary(word: str, parts: Sequence[tuple[str, Verdict]], *, prefix: str = "") -> Verdict:
    """The worst of the parts in Cluster API's words, which name all that are as bad."""
    status = summarize(verdict for _, verdict in parts).status
    worst = (f"{name}: {one.message or one.reason}" for name, one in parts if one.status == status)
    return named(word, status, "" if status else listing(worst, "; "), prefix=prefix)


def over(objects: Sequence[Reporting], type_: str, *, if_none: str = "NoReplicas") -> Verdict:
    """The summary of one condition over several objects."""
    if not objects:
        return Verdict(True, if_none)
    return summary(
        type_,
        [(obj.metadata.name, Verdict.of(find_condition(obj.status.conditions, type_))) for obj in objects],
    )


def any_of(word: str, culprits: Iterable[str]) -> Verdict:
    """True if there are culprits, which the message names."""
    message = listing(culprits)
    return named(word, bool(message), message)


def is_marked(machine: Machine) -> bool:
    """Whether a health check has asked the Machine's owner to replace it."""
    conditions = machine.status.conditions
    return is_condition_false(conditions, "HealthCheckSucceeded") and is_condition_false(
        conditions, "OwnerRemediated"
    )


def remediating(machines: Iterable[Machine]) -> Verdict:
    return any_of("Remediating", (machine.metadata.name for machine in machines if is_marked(machine)))


def of_group(machines: Sequence[Machine], *, actual: int, wanted: int, obstacle: str) -> dict[str, Verdict]:
    """The conditions that MachineSets and MachineDeployments share."""
    change = f"From {actual} to {wanted} Machines"
    growing = f"{change}, but {obstacle}" if obstacle else change
    return {
        "ScalingUp": named("ScalingUp", actual < wanted, growing if actual < wanted else ""),
        "ScalingDown": named("ScalingDown", actual > wanted, change if actual > wanted else ""),
        "Remediating": remediating(machines),
        "MachinesReady": over(machines, "Ready"),
        "MachinesUpToDate": over(machines, "UpToDate"),
    }


def count_into(total: Counters, *, machines: Sequence[Machine] = (), groups: Sequence[Counters] = ()) -> None:
    """Set the four counters to those of the Machines and of the groups together."""

    def with_condition(type_: str) -> int:
        return sum(is_condition_true(machine.status.conditions, type_) for machine in machines)

    total.replicas = len(machines) + sum(group.replicas or 0 for group in groups)
    total.ready_replicas = with_condition("Ready") + sum(group.ready_replicas or 0 for group in groups)
    total.available_replicas = with_condition("Available") + sum(
        group.available_replicas or 0 for group in groups
    )
    total.up_to_date_replicas = with_condition("UpToDate") + sum(
        group.up_to_date_replicas or 0 for group in groups
    )
