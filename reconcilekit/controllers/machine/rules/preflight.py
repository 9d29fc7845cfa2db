"""Whether a new Machine could join its control plane now."""

from collections.abc import Iterator

from reconcilekit.controllers.machine.api import Cluster, MachineSet, keys
from reconcilekit.controllers.machine.rules.contract import Provided
from reconcilekit.controllers.machine.rules.versions import MOST_MINORS_BEHIND, parse_version, with_v


def preflight_failures(machine_set: MachineSet, cluster: Cluster, control_plane: Provided) -> str:
    """The checks that fail and are not skipped; empty if there are none."""
    skipped = [
        name.strip()
        for name in machine_set.metadata.annotations.get(keys.SKIP_PREFLIGHT_CHECKS, "").split(",")
    ]
    if not control_plane.version or "All" in skipped:
        return ""
    failures = _failures(machine_set, cluster, control_plane)
    return "; ".join(
        f"{problem} (preflight check {name})" for name, problem in failures if name not in skipped
    )


def _failures(
    machine_set: MachineSet, cluster: Cluster, control_plane: Provided
) -> Iterator[tuple[str, str]]:
    topology, spec, theirs = (
        cluster.spec.topology,
        machine_set.spec.template.spec,
        parse_version(control_plane.version),
    )
    step = cluster.metadata.annotations.get(keys.UPGRADE_STEP)
    if control_plane.is_provisioning:
        yield "ControlPlaneIsStable", "the control plane is provisioning"
    elif control_plane.is_upgrading:
        yield "ControlPlaneIsStable", "the control plane is upgrading"
    elif topology and with_v(control_plane.version) not in (with_v(topology.version), step):
        yield "ControlPlaneIsStable", f"the control plane is about to be upgraded to {topology.version}"
    if not spec.version:
        return
    ours, skew = (
        parse_version(spec.version),
        f"version {spec.version} with a control plane at {control_plane.version}",
    )
    if ours.major != theirs.major or not 0 <= theirs.minor - ours.minor <= MOST_MINORS_BEHIND:
        yield "KubernetesVersionSkew", f"Kubernetes does not support {skew}"
    bootstrap = spec.bootstrap.config_ref
    is_kubeadm = bootstrap and (bootstrap.api_group, bootstrap.kind) == (
        "bootstrap.cluster.x-k8s.io",
        "KubeadmConfigTemplate",
    )
    if is_kubeadm and (ours.major, ours.minor) != (theirs.major, theirs.minor):
        yield "KubeadmVersionSkew", f"kubeadm does not support {skew}"
    if topology and ours != theirs:
        yield "ControlPlaneVersionSkew", f"a topology does not create Machines of {skew}"
