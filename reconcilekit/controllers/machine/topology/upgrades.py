"""Who takes which version next: the control plane first, a minor at a time, and then the workers in turn."""

from collections import Counter
from collections.abc import Sequence

import attrs

from reconcilekit.controllers.machine.api import Cluster, MachinePool, Topology, keys
from reconcilekit.controllers.machine.rules.conditions import listing
from reconcilekit.controllers.machine.rules.versions import (
    MOST_MINORS_BEHIND,
    is_version,
    kubelet_differs,
    kubelets_differ,
    parse_version,
    with_v,
)
from reconcilekit.controllers.machine.topology.state import (
    Current,
    Role,
    Slot,
    TopologyError,
    Workers,
    entries_of,
)
from reconcilekit.toolkit import Verdict


@attrs.define(kw_only=True)
class Versions:
    control_plane: str
    is_control_plane_waiting: bool = False
    workers: dict[Slot, str] = attrs.field(factory=dict)
    """One that is left out gets no change now, so that it rolls only once."""
    under_way: list[str] = attrs.field(factory=list)
    deferred: list[Slot] = attrs.field(factory=list)

    @property
    def verdict(self) -> Verdict:
        if self.under_way:
            return Verdict(False, "ClusterUpgrading", listing(self.under_way, "; "))
        if self.deferred:
            message = f"Deferred: {listing(part.entry for part in self.deferred)}"
            return Verdict(False, f"{self.deferred[0].role}sUpgradeDeferred", message)
        return Verdict(True, "ReconcileSucceeded")


def steps_to(target: str, current: str, listed: Sequence[str]) -> list[str]:
    """The versions that the control plane has yet to take. Raises `TopologyError`."""
    listed = [with_v(one) for one in listed]
    if listed and target not in listed:
        raise TopologyError(f"the version {target} is not among the class's kubernetesVersions")
    if target == current:
        return []
    start, end = parse_version(current), parse_version(target)
    if end < start or end.major != start.major:
        raise TopologyError(f"the control plane is at {current}, and cannot go to the version {target}")
    last_of = {parse_version(one).minor: one for one in listed if is_version(one)}
    between = range(start.minor + 1, end.minor)
    if any(minor not in last_of for minor in between):
        raise TopologyError(
            f"the version {target} would skip a minor from {current}; go through each in turn"
        )
    return [*(last_of[minor] for minor in between), target]


def plan_versions(cluster: Cluster, topology: Topology, listed: Sequence[str], current: Current) -> Versions:
    target, plane = topology.version, current.control_plane
    at = with_v(plane.version) if plane and plane.version else target
    steps = steps_to(target, at, listed)
    is_plane_upgrading = bool(plane and plane.is_upgrading)
    is_plane_stable = plane is not None and not plane.is_provisioning and not is_plane_upgrading
    living = {part: one for part, one in current.workers.items() if not one.metadata.deletion_timestamp}
    upgrading = [part for part, one in living.items() if _is_upgrading(one, current)]
    versions, most = Versions(control_plane=at), _concurrency(cluster)
    versions.under_way += [f"the workers {part.entry} are upgrading" for part in upgrading]
    # Deployments and pools each have a sequence of their own.
    busy, held = Counter(part.role for part in upgrading), set[Role]()
    hooks = [key for key in cluster.metadata.annotations if key.startswith(keys.BEFORE_UPGRADE_HOOK)]
    may_move = is_plane_stable and not (steps and hooks)
    is_any_due = False
    for part, entry in entries_of(topology).items():
        name, annotations = entry.name, entry.metadata.annotations
        if keys.HOLD_UPGRADE_SEQUENCE in annotations:
            held.add(part.role)
        if part not in living:
            if steps or is_plane_upgrading:
                versions.under_way.append(f"the workers {name} are created after the control plane's upgrade")
            elif part not in current.workers:
                versions.workers[part] = target
            continue
        own = with_v(living[part].spec.template.spec.version)
        if own == target:
            versions.workers[part] = own
            continue
        is_due = (
            not steps
            or not own
            or parse_version(steps[0]).minor - parse_version(own).minor > MOST_MINORS_BEHIND
        )
        is_any_due |= is_due
        if part.role in held or keys.DEFER_UPGRADE in annotations:
            versions.deferred.append(part)
        elif is_due and may_move and busy[part.role] < most:
            versions.workers[part] = at
            busy[part.role] += 1
            versions.under_way.append(f"the workers {name} are upgrading")
        else:
            versions.under_way.append(f"the workers {name} wait for their turn")
    if steps and may_move and not upgrading and not is_any_due:
        versions.control_plane, is_plane_upgrading = steps[0], True
    elif steps:
        versions.is_control_plane_waiting = True
        until = f" until the removal of {listing(hooks)}" if hooks else ""
        versions.under_way.append(f"the control plane waits to take {steps[0]}{until}")
    if is_plane_upgrading:
        versions.under_way.append(f"the control plane is upgrading to {versions.control_plane}")
    return versions


def _is_upgrading(workers: Workers, current: Current) -> bool:
    if isinstance(workers, MachinePool):
        return kubelets_differ(workers)
    version = workers.spec.template.spec.version
    return any(
        machine.spec.version != version or kubelet_differs(machine, version)
        for machine in current.machines
        if machine.metadata.labels.get(keys.DEPLOYMENT_NAME) == workers.metadata.name
    )


def _concurrency(cluster: Cluster) -> int:
    text = cluster.metadata.annotations.get(keys.UPGRADE_CONCURRENCY, "1")
    if not text.isdecimal() or int(text) < 1:
        raise TopologyError(
            f"the annotation {keys.UPGRADE_CONCURRENCY} must be a number from 1 up, not {text!r}"
        )
    return int(text)
