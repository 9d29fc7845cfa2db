"""A Machine's phase, and the conditions that follow from its others."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from reconcilekit import find_condition
from reconcilekit.controllers.machine.api import Machine, MachineDeployment, MachineSet
from reconcilekit.controllers.machine.rules import deployments
from reconcilekit.controllers.machine.rules.conditions import inputs, named, summary
from reconcilekit.controllers.machine.rules.versions import kubelet_differs
from reconcilekit.toolkit import Verdict


def phase_of(machine: Machine) -> str:
    done = machine.status.initialization
    if machine.metadata.deletion_timestamp:
        return "Deleting"
    if machine.status.node_ref and done.infrastructure_provisioned:
        return "Running"
    if machine.spec.provider_id:
        return "Provisioned"
    return "Provisioning" if done.bootstrap_data_secret_created else "Pending"


def readiness(machine: Machine, steps: Sequence[str] = ()) -> Verdict:
    conditions = machine.status.conditions
    types = ["Deleting", "BootstrapConfigReady", "InfrastructureReady", "NodeHealthy", *steps]
    types += ["HealthCheckSucceeded"] if find_condition(conditions, "HealthCheckSucceeded") else []
    return summary("Ready", inputs(conditions, types, machine.spec.readiness_gates))


def availability(machine: Machine, now: datetime) -> tuple[Verdict, datetime | None]:
    """The verdict, and when it will turn by itself."""
    ready = find_condition(machine.status.conditions, "Ready")
    if ready is None or ready.status != "True":
        return Verdict(False, "NotReady"), None
    seconds = machine.spec.min_ready_seconds
    if seconds and now < (due := (ready.last_transition_time or now) + timedelta(seconds=seconds)):
        return Verdict(False, "WaitingForMinReadySeconds"), due
    return Verdict(True, "Available"), None


def currency(
    machine: Machine, machine_set: MachineSet, deployment: MachineDeployment, now: datetime
) -> Verdict:
    if not deployments.matches(deployment, machine_set, now):
        return named("UpToDate", False, f"MachineDeployment {deployment.metadata.name} is to replace it")
    if kubelet_differs(machine, machine.spec.version):
        return Verdict(False, "Updating", f"The kubelet is not yet at {machine.spec.version}")
    return named("UpToDate", True)
