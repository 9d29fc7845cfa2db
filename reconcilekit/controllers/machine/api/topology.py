"""The topology by which a Cluster uses a ClusterClass."""

from typing import Any

from reconcilekit import Model, field, model
from reconcilekit.controllers.machine.api.blueprint import (
    HealthCheckClass,
    PartSettings,
    PoolSettings,
    WorkerHealthCheckClass,
    WorkerSettings,
)
from reconcilekit.controllers.machine.api.parts import Rollout, RolloutTime


@model
class Variable(Model):
    """A value for one of the class's variables."""

    name: str
    value: Any = None


@model
class Overrides(Model):
    """Values that hold for one part of a cluster."""

    overrides: list[Variable] = field(factory=list, list_map_keys=["name"])


@model
class HealthCheckTopology(HealthCheckClass):
    """Replaces the class's health check whole, if it says anything. With `enabled` false there is none."""

    enabled: bool | None = None


@model
class WorkerHealthCheckTopology(WorkerHealthCheckClass, HealthCheckTopology):
    """As a control plane's, with a limit on remediations."""


@model
class PartTopology(PartSettings):
    """What a Cluster can say of any of its parts. Without `replicas`, the count is left to others."""

    replicas: int | None = None
    variables: Overrides = field(factory=Overrides)
    health_check: HealthCheckTopology = field(factory=HealthCheckTopology)


@model
class ControlPlaneTopology(PartTopology):
    """A Cluster's control plane."""

    rollout: RolloutTime = field(factory=RolloutTime)


@model
class WorkerTopology(WorkerSettings, PartTopology):
    """One MachineDeployment of a Cluster."""

    name: str
    class_: str
    health_check: WorkerHealthCheckTopology = field(factory=WorkerHealthCheckTopology)
    rollout: Rollout = field(factory=Rollout)


@model
class PoolTopology(PoolSettings):
    """One MachinePool of a Cluster. Without `replicas`, the count is left to others."""

    name: str
    replicas: int | None = None
    variables: Overrides = field(factory=Overrides)


@model
class WorkersTopology(Model):
    """A Cluster's workers."""

    machine_deployments: list[WorkerTopology] = field(factory=list, list_map_keys=["name"])
    machine_pools: list[PoolTopology] = field(factory=list, list_map_keys=["name"])


@model
class ClassReference(Model):
    """Names a ClusterClass, by default in the Cluster's namespace."""

    name: str
    namespace: str = ""


@model
class Topology(Model):
    """A Cluster's class, version, sizes and variables."""

    class_ref: ClassReference
    version: str
    control_plane: ControlPlaneTopology = field(factory=ControlPlaneTopology)
    workers: WorkersTopology = field(factory=WorkersTopology)
    variables: list[Variable] = field(factory=list, list_map_keys=["name"])
