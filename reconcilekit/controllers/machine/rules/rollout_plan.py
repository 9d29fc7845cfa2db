"""How many Machines each of a MachineDeployment's sets should want, from what they and their Machines are like."""

from collections.abc import Mapping, Sequence
from datetime import datetime

import attrs

from reconcilekit import find_condition
from reconcilekit.controllers.machine.api import Machine, MachineDeployment, MachineSet
from reconcilekit.controllers.machine.rules import deployments
from reconcilekit.controllers.machine.rules import rollout_arithmetic as arithmetic
from reconcilekit.controllers.machine.rules.machine_choice import is_available
from reconcilekit.controllers.machine.rules.rollout_arithmetic import Size


@attrs.frozen
class Family:
    """A deployment's sets, oldest first, and the Machines of each by its name."""

    sets: Sequence[MachineSet]
    machines: Mapping[str, Sequence[Machine]]

    @property
    def all_machines(self) -> list[Machine]:
        return [machine for machines in self.machines.values() for machine in machines]

    def size_of(self, machine_set: MachineSet) -> Size:
        """A set's status lags behind its Machines, so each count is the more careful of the two."""
        size, machines = deployments.size_of(machine_set), self.machines[machine_set.metadata.name]
        available = sum(map(is_available, machines))
        size = size._replace(actual=max(size.actual, len(machines)), available=min(size.available, available))
        return size._replace(wanted=0, available=0) if machine_set.metadata.deletion_timestamp else size


@attrs.frozen
class Plan:
    new: MachineSet | None
    replicas: dict[str, int]
    """By set; empty if no scaling may be decided now."""
    first_replicas: int | None = None
    """If a set is to be created, its count."""

    def changes(self, family: Family) -> bool:
        wanted = {one.metadata.name: one.spec.replicas for one in family.sets}
        return self.first_replicas is not None or not self.replicas.items() <= wanted.items()


def plan_for(deployment: MachineDeployment, family: Family, now: datetime, *, may_create: bool) -> Plan:
    sets, limits = family.sets, deployments.limits_of(deployment)
    new = deployments.find_new_machine_set(deployment, sets, now)
    old = [one for one in sets if one is not new]
    # A set that has not finished with its last change may be creating or deleting by the count before it.
    if old and not all(map(_has_caught_up, sets)):
        return Plan(new, {})
    is_rolling = deployment.spec.rollout.strategy.type != "OnDelete"
    if deployment.spec.paused:
        living = [one for one in sets if not one.metadata.deletion_timestamp]
        index = next((index for index, one in enumerate(living) if one is new), None)
        counts = arithmetic.while_paused(
            limits, list(map(family.size_of, living)), index, in_proportion=is_rolling
        )
        return Plan(new, _by_name(living, counts))
    if new is None and not may_create:
        sizes = list(map(family.size_of, old))
        counts = arithmetic.without_new_set(limits, sizes)
        is_lowered = counts != [size.wanted for size in sizes]
        return Plan(None, _by_name(old, counts) if is_lowered else {})
    step = arithmetic.rolling_update if is_rolling else arithmetic.on_delete
    count, counts = step(limits, family.size_of(new) if new else Size(), list(map(family.size_of, old)))
    return Plan(new, _by_name([new, *old], [count, *counts])) if new else Plan(None, {}, count)


def _by_name(sets: Sequence[MachineSet], counts: Sequence[int]) -> dict[str, int]:
    pairs = zip(sets, counts, strict=True)
    return {one.metadata.name: count for one, count in pairs if not one.metadata.deletion_timestamp}


def _has_caught_up(machine_set: MachineSet) -> bool:
    # Unlike the status's own, this condition's generation advances even if the reconcile failed.
    paused = find_condition(machine_set.status.conditions, "Paused")
    seen = (machine_set.status.observed_generation, paused and paused.observed_generation)
    return machine_set.metadata.generation in seen
