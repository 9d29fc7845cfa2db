"""Pure functions on MachineDeployments and their MachineSets. Give them objects that have their defaults."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from reconcilekit import Resource
from reconcilekit.controllers.machine.api import MachineDeployment, MachineSet, MachineTemplate, keys
from reconcilekit.controllers.machine.rules.amounts import scaled
from reconcilekit.controllers.machine.rules.names import fnv1a
from reconcilekit.controllers.machine.rules.rollout_arithmetic import Limits, Size, grown, share
from reconcilekit.controllers.machine.rules.versions import with_v

_LONG_AGO = datetime.min.replace(tzinfo=UTC)


def _number(obj: Resource, annotation: str) -> int:
    text = obj.metadata.annotations.get(annotation, "")
    return int(text) if text.isdecimal() else 0


def revision(obj: Resource) -> int:
    """The revision of a MachineSet or a MachineDeployment; 0 if it has none."""
    return _number(obj, keys.REVISION)


def max_revision(sets: Iterable[MachineSet]) -> int:
    """The highest revision; 0 if there is none."""
    return max(map(revision, sets), default=0)


def last_desired_replicas(sets: Sequence[MachineSet]) -> int | None:
    """The count that the deployment of these sets last acted on. In a rollout, their sum includes the surge."""
    if recorded := [one for one in sets if keys.DESIRED_REPLICAS in one.metadata.annotations]:
        return _number(max(recorded, key=revision), keys.DESIRED_REPLICAS)
    return sum(one.spec.replicas or 0 for one in sets) if sets else None


def resolve_fenceposts(
    max_surge: int | str | None, max_unavailable: int | str | None, desired: int
) -> tuple[int, int]:
    """Both limits in Machines: the surge rounded up, the other down. If both are 0, one may be unavailable.

    None counts as 0. Raises `ValueError` for what is neither a number nor a percentage.
    """
    surge = scaled(max_surge or 0, desired, round_up=True)
    unavailable = scaled(max_unavailable or 0, desired, round_up=False)
    return (surge, unavailable) if surge or unavailable else (0, 1)


def limits_of(deployment: MachineDeployment) -> Limits:
    replicas, strategy = deployment.spec.replicas or 0, deployment.spec.rollout.strategy
    if strategy.type == "OnDelete":
        return Limits(replicas, 0, 0)
    rolling = strategy.rolling_update
    surge, unavailable = resolve_fenceposts(rolling.max_surge, rolling.max_unavailable, replicas)
    return Limits(replicas, surge, min(unavailable, replicas))


def max_surge(deployment: MachineDeployment) -> int:
    """How many Machines a rollout may have above the wanted count."""
    return limits_of(deployment).surge


def max_unavailable(deployment: MachineDeployment) -> int:
    """How many of the wanted Machines a rollout may leave unavailable."""
    return limits_of(deployment).unavailable


def replacing_fields(template: MachineTemplate) -> dict[str, Any]:
    """The fields whose change replaces Machines."""
    spec = template.spec.to_dict() | {"version": with_v(template.spec.version)}
    return {
        key: spec[key]
        for key in ("bootstrap", "failureDomain", "infrastructureRef", "version")
        if spec.get(key)
    }


def equal_machine_template(first: MachineTemplate, second: MachineTemplate) -> bool:
    """Whether the templates differ only in what can be changed in place."""
    return replacing_fields(first) == replacing_fields(second)


def compute_hash(template: MachineTemplate) -> int:
    """A hash of what cannot be changed in place."""
    return fnv1a(msgspec.json.encode(replacing_fields(template), order="sorted"))


def age_rank(obj: Resource) -> tuple[datetime, str]:
    return obj.metadata.creation_timestamp or _LONG_AGO, obj.metadata.name


def matches(deployment: MachineDeployment, machine_set: MachineSet, now: datetime) -> bool:
    after = deployment.spec.rollout.after
    is_due = after is not None and age_rank(machine_set)[0] < after <= now
    if (
        after
        and is_due
        and machine_set.metadata.annotations.get(keys.CREATED_FOR_ROLLOUT) != after.isoformat()
    ):
        return False
    return equal_machine_template(deployment.spec.template, machine_set.spec.template)


def find_new_machine_set(
    deployment: MachineDeployment, sets: Iterable[MachineSet], now: datetime
) -> MachineSet | None:
    """Of the sets that match the deployment, the one with most replicas, and then the oldest."""
    found = [one for one in sets if not one.metadata.deletion_timestamp and matches(deployment, one, now)]
    return min(found, key=lambda one: (-(one.spec.replicas or 0), age_rank(one)), default=None)


def find_old_machine_sets(
    deployment: MachineDeployment, sets: Sequence[MachineSet], now: datetime
) -> list[MachineSet]:
    """All but the new one, oldest first."""
    new = find_new_machine_set(deployment, sets, now)
    return sorted((one for one in sets if one is not new), key=age_rank)


def size_of(machine_set: MachineSet) -> Size:
    return Size(
        wanted=machine_set.spec.replicas or 0,
        actual=machine_set.status.replicas or 0,
        available=machine_set.status.available_replicas or 0,
        former_total=_number(machine_set, keys.MAX_REPLICAS),
    )


def new_ms_new_replicas(deployment: MachineDeployment, sets: Iterable[MachineSet], new_replicas: int) -> int:
    """What the new set, which is among `sets` and now wants `new_replicas`, may be raised to."""
    return grown(limits_of(deployment), new_replicas, [size_of(one) for one in sets])


def get_proportion(machine_set: MachineSet, deployment: MachineDeployment, to_add: int, added: int) -> int:
    """A set's part of a change by `to_add` replicas, of which other sets have taken `added`."""
    return share(
        size_of(machine_set), limits_of(deployment).most, deployment.status.replicas or 0, to_add, added
    )


def is_saturated(deployment: MachineDeployment, machine_set: MachineSet | None) -> bool:
    """Whether the set alone has all the Machines that the deployment wants, and all are available."""
    if machine_set is None:
        return False
    size = size_of(machine_set)
    return (
        size.wanted
        == size.available
        == _number(machine_set, keys.DESIRED_REPLICAS)
        == deployment.spec.replicas
    )


def deployment_complete(deployment: MachineDeployment) -> bool:
    """Whether its status shows just the wanted Machines, all up to date and available."""
    status = deployment.status
    return (
        status.replicas == status.up_to_date_replicas == status.available_replicas == deployment.spec.replicas
    )
