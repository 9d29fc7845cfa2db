"""A Cluster's status, from what belongs to it."""

from collections.abc import Iterator, Sequence

import attrs

from reconcilekit import controller_of, find_condition, is_condition_true
from reconcilekit.controllers.machine.api import (
    Cluster,
    ClusterCounters,
    Gate,
    Machine,
    MachineDeployment,
    MachinePool,
    MachineSet,
    keys,
)
from reconcilekit.controllers.machine.rules.conditions import (
    any_of,
    count_into,
    inputs,
    over,
    remediating,
    summary,
)
from reconcilekit.controllers.machine.rules.contract import Provided
from reconcilekit.controllers.machine.rules.relations import controller_key
from reconcilekit.toolkit import Verdict

_TOPOLOGY_FAULTS = (
    "Paused",
    "ReconcileFailed",
    "ClusterClassNotReconciled",
    "NotReconciled",
    "ReconciledUnknown",
)


@attrs.frozen
class Members:
    """What bears a Cluster's name."""

    deployments: list[MachineDeployment]
    sets: list[MachineSet]
    pools: list[MachinePool]
    machines: list[Machine]

    @property
    def control_plane_machines(self) -> list[Machine]:
        return [machine for machine in self.machines if keys.CONTROL_PLANE in machine.metadata.labels]

    @property
    def workers(self) -> list[Machine]:
        return [machine for machine in self.machines if keys.CONTROL_PLANE not in machine.metadata.labels]

    @property
    def groups(self) -> list[MachineDeployment | MachineSet | MachinePool]:
        """Those that no other group counts."""
        alone = [one for one in self.sets if not controller_key(one, MachineDeployment)]
        return [*self.deployments, *self.pools, *alone]


def phase_of(cluster: Cluster) -> str:
    if cluster.metadata.deletion_timestamp:
        return "Deleting"
    if (
        cluster.status.initialization.infrastructure_provisioned
        and cluster.spec.control_plane_endpoint.is_valid
    ):
        return "Provisioned"
    return "Provisioning" if cluster.spec.infrastructure_ref or cluster.spec.control_plane_ref else "Pending"


def counters_of(
    machines: Sequence[Machine], groups: Sequence[MachineDeployment | MachineSet | MachinePool] = ()
) -> ClusterCounters:
    counters = ClusterCounters(
        desired_replicas=len(machines) + sum(group.spec.replicas or 0 for group in groups)
    )
    count_into(counters, machines=machines, groups=[group.status for group in groups])
    return counters


def worker_counters(members: Members) -> ClusterCounters:
    return counters_of([machine for machine in members.workers if not controller_of(machine)], members.groups)


def of_members(members: Members, control_plane: Provided | None) -> dict[str, Verdict]:
    def saying(type_: str) -> Iterator[str]:
        if control_plane and (control_plane.condition(type_) or {}).get("status") == "True":
            yield f"{control_plane.obj.gvk.kind} {control_plane.obj.metadata.name}"
        for group in members.groups:
            if is_condition_true(group.status.conditions, type_):
                yield f"{group.gvk.kind} {group.metadata.name}"

    verdicts = {type_: any_of(type_, saying(type_)) for type_ in ("ScalingUp", "ScalingDown", "RollingOut")}
    verdicts["Remediating"] = remediating(members.machines)
    # Upstream's pool controller, which may run beside ours, reports no such condition.
    pools = [one for one in members.pools if find_condition(one.status.conditions, "Available")]
    verdicts["WorkersAvailable"] = over([*members.deployments, *pools], "Available", if_none="NoWorkers")
    for prefix, machines in (("ControlPlane", members.control_plane_machines), ("Worker", members.workers)):
        verdicts |= {f"{prefix}Machines{type_}": over(machines, type_) for type_ in ("Ready", "UpToDate")}
    return verdicts


def availability(cluster: Cluster, gates: Sequence[Gate], *, is_probed: bool) -> Verdict:
    conditions = cluster.status.conditions
    types = ["Deleting", "InfrastructureReady", "ControlPlaneAvailable", "WorkersAvailable"]
    types += ["RemoteConnectionProbe"] if is_probed else []
    topology = find_condition(conditions, "TopologyReconciled")
    # An upgrade makes the condition false, but takes nothing away from availability.
    if cluster.spec.topology and (topology is None or topology.reason in _TOPOLOGY_FAULTS):
        types.append("TopologyReconciled")
    return summary("Available", inputs(conditions, types, gates))


def keep_older_condition(cluster: Cluster) -> None:
    """ProviderObjects that were built for v1beta1 wait for ControlPlaneInitialized in the older list."""
    current = find_condition(cluster.status.conditions, "ControlPlaneInitialized")
    older = cluster.status.deprecated.v1beta1.conditions
    if current and not any(
        (one.get("type"), one.get("status")) == (current.type, current.status) for one in older
    ):
        entry = {key: current.to_dict()[key] for key in ("type", "status", "lastTransitionTime")}
        if current.status != "True":
            entry |= {"severity": "Info", "reason": "WaitingForControlPlaneProviderInitialized"}
        older[:] = [*(one for one in older if one.get("type") != current.type), entry]
