"""Machines, and the kinds that create, check and drain them."""

from datetime import datetime
from typing import Any

from reconcilekit import Column, LabelSelector, Model, Resource, field, model, resource
from reconcilekit.controllers.machine.api.parts import (
    API_VERSION,
    ContractReference,
    Counters,
    DeletionOrder,
    DeletionTimeouts,
    Deprecated,
    Gate,
    HealthChecks,
    MachineTaint,
    Metadata,
    Naming,
    Remediation,
    RemediationLimit,
    Rollout,
    Status,
)
from reconcilekit.model import ScalePaths

_ATOMIC = {"x-kubernetes-map-type": "atomic"}
_SCALE = ScalePaths(label_selector=".status.selector")
_PHASE = Column("Phase", ".status.phase")


@model
class Bootstrap(Model):
    """Where a Machine's bootstrap data comes from."""

    config_ref: ContractReference | None = None
    data_secret_name: str | None = None


@model
class MachineSpec(Model):
    """One server that is to become a Node."""

    cluster_name: str
    bootstrap: Bootstrap = field(factory=Bootstrap)
    infrastructure_ref: ContractReference
    version: str = ""
    provider_id: str = field(default="", name="providerID")
    failure_domain: str = ""
    min_ready_seconds: int | None = None
    readiness_gates: list[Gate] = field(factory=list, list_map_keys=["conditionType"])
    taints: list[MachineTaint] = field(factory=list, list_map_keys=["key", "effect"])
    deletion: DeletionTimeouts = field(factory=DeletionTimeouts)


@model
class NodeReference(Model):
    """Names a Node of the workload cluster."""

    name: str


@model
class MachineInitialization(Model):
    """Steps that have been completed. They never become false again."""

    bootstrap_data_secret_created: bool | None = None
    infrastructure_provisioned: bool | None = None


@model
class DeletionProgress(Model):
    """When each step of a deletion began."""

    wait_for_pre_drain_hook_start_time: datetime | None = None
    node_drain_start_time: datetime | None = None
    wait_for_node_volume_detach_start_time: datetime | None = None
    wait_for_pre_terminate_hook_start_time: datetime | None = None


@model
class MachineStatus(Status):
    """How far a Machine has come."""

    phase: str = ""
    last_updated: datetime | None = None
    initialization: MachineInitialization = field(factory=MachineInitialization)
    node_ref: NodeReference | None = None
    node_info: dict[str, Any] = field(factory=dict)
    addresses: list[dict[str, str]] = field(factory=list)
    failure_domain: str = ""
    certificates_expiry_date: datetime | None = None
    deletion: DeletionProgress = field(factory=DeletionProgress)
    deprecated: Deprecated = field(factory=Deprecated)


@resource(API_VERSION, columns=[_PHASE, Column("Version", ".spec.version")])
class Machine(Resource):
    """A server of a cluster. It is replaced rather than changed."""

    spec: MachineSpec
    status: MachineStatus = field(factory=MachineStatus)


@model
class MachineTemplate(Model):
    """What Machines are made from. Its references name templates."""

    metadata: Metadata = field(factory=Metadata)
    spec: MachineSpec


@model
class MachineSetSpec(Model):
    """A number of like Machines."""

    cluster_name: str
    replicas: int | None = None
    selector: LabelSelector = field(factory=LabelSelector, schema=_ATOMIC)
    template: MachineTemplate
    machine_naming: Naming = field(factory=Naming)
    deletion: DeletionOrder = field(factory=DeletionOrder)


@model
class MachineSetStatus(Status, Counters):
    """How many Machines there are."""

    selector: str = ""


@resource(API_VERSION, scale=_SCALE)
class MachineSet(Resource):
    """Keeps a number of Machines."""

    spec: MachineSetSpec
    status: MachineSetStatus = field(factory=MachineSetStatus)


@model
class MachineDeploymentSpec(MachineSetSpec):
    """A number of like Machines, and how to replace them."""

    paused: bool | None = None
    rollout: Rollout = field(factory=Rollout)
    remediation: RemediationLimit = field(factory=RemediationLimit)


@model
class MachineDeploymentStatus(MachineSetStatus):
    """How many Machines there are, over all MachineSets."""

    phase: str = ""


@resource(API_VERSION, scale=_SCALE, columns=[_PHASE])
class MachineDeployment(Resource):
    """Replaces Machines, within limits, when their template changes."""

    spec: MachineDeploymentSpec
    status: MachineDeploymentStatus = field(factory=MachineDeploymentStatus)


@model
class MachineHealthCheckSpec(Model):
    """Which Machines to check, and for what."""

    cluster_name: str
    selector: LabelSelector = field(factory=LabelSelector, schema=_ATOMIC)
    checks: HealthChecks = field(factory=HealthChecks)
    remediation: Remediation = field(factory=Remediation)


@model
class MachineHealthCheckStatus(Status):
    """How many of the checked Machines are healthy."""

    targets: list[str] = field(factory=list)
    expected_machines: int | None = None
    current_healthy: int | None = None
    remediations_allowed: int | None = None


@resource(API_VERSION)
class MachineHealthCheck(Resource):
    """Marks unhealthy Machines, for their owner to replace."""

    spec: MachineHealthCheckSpec
    status: MachineHealthCheckStatus = field(factory=MachineHealthCheckStatus)


@model
class DrainBehavior(Model):
    """`Drain` (lower orders first), `Skip` or `WaitCompleted`."""

    behavior: str
    order: int | None = None


@model
class DrainedMachines(Model):
    """Selects Machines by their own labels and their Cluster's."""

    selector: LabelSelector | None = field(default=None, schema=_ATOMIC)
    cluster_selector: LabelSelector | None = field(default=None, schema=_ATOMIC)


@model
class DrainedPods(Model):
    """Selects Pods by their own labels and their Namespace's."""

    selector: LabelSelector | None = field(default=None, schema=_ATOMIC)
    namespace_selector: LabelSelector | None = field(default=None, schema=_ATOMIC)


@model
class MachineDrainRuleSpec(Model):
    """What happens to which Pods on which Machines."""

    drain: DrainBehavior
    machines: list[DrainedMachines] = field(factory=list)
    pods: list[DrainedPods] = field(factory=list)


@resource(API_VERSION)
class MachineDrainRule(Resource):
    """Changes how some Pods are drained."""

    spec: MachineDrainRuleSpec
