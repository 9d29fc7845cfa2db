"""ClusterClass, the blueprint of Clusters."""

from typing import Any

from reconcilekit import Model, Resource, field, model, resource
from reconcilekit.controllers.machine.api.parts import (
    API_VERSION,
    DeletionOrder,
    DeletionTimeouts,
    Gate,
    HealthChecks,
    MachineTaint,
    Metadata,
    Naming,
    Remediation,
    RemediationLimit,
    RolloutStrategy,
    Status,
    TemplateReference,
)


@model
class WorkerRemediation(Remediation, RemediationLimit):
    """When workers are remediated, by whom, and how many at once."""


@model
class WorkerDeletion(DeletionTimeouts, DeletionOrder):
    """How long the deletion of a worker may take, and which go first."""


@model
class HealthCheckClass(Model):
    """The MachineHealthCheck of a control plane. If this says nothing, there is none."""

    checks: HealthChecks = field(factory=HealthChecks)
    remediation: Remediation = field(factory=Remediation)


@model
class WorkerHealthCheckClass(HealthCheckClass):
    """The MachineHealthCheck of a MachineDeployment. The limit on remediations holds even without one."""

    remediation: WorkerRemediation = field(factory=WorkerRemediation)


@model
class PartSettings(Model):
    """What both a class and a topology can say of a control plane or of workers. The topology wins."""

    metadata: Metadata = field(factory=Metadata)
    health_check: HealthCheckClass = field(factory=HealthCheckClass)
    deletion: DeletionTimeouts = field(factory=DeletionTimeouts)
    readiness_gates: list[Gate] = field(factory=list, list_map_keys=["conditionType"])
    taints: list[MachineTaint] = field(factory=list, list_map_keys=["key", "effect"])


@model
class WorkerSettings(PartSettings):
    """What both can say of workers."""

    health_check: WorkerHealthCheckClass = field(factory=WorkerHealthCheckClass)
    deletion: WorkerDeletion = field(factory=WorkerDeletion)
    rollout: RolloutStrategy = field(factory=RolloutStrategy)
    failure_domain: str = ""
    min_ready_seconds: int | None = None


@model
class Templated(Model):
    """Something that is made from a provider's template."""

    template_ref: TemplateReference


@model
class InfrastructureClass(Templated):
    """The blueprint of the infrastructure cluster."""

    naming: Naming = field(factory=Naming)


@model
class ControlPlaneClass(PartSettings, Templated):
    """The blueprint of the control plane."""

    naming: Naming = field(factory=Naming)
    machine_infrastructure: Templated | None = None


@model
class WorkerClass(WorkerSettings):
    """The blueprint of a MachineDeployment."""

    class_: str
    bootstrap: Templated
    infrastructure: Templated
    naming: Naming = field(factory=Naming)


@model
class PoolSettings(Model):
    """What both a class and a topology can say of a MachinePool. The topology wins."""

    class_: str
    metadata: Metadata = field(factory=Metadata)
    deletion: DeletionTimeouts = field(factory=DeletionTimeouts)
    taints: list[MachineTaint] = field(factory=list, list_map_keys=["key", "effect"])
    failure_domains: list[str] = field(factory=list)
    min_ready_seconds: int | None = None


@model
class PoolClass(PoolSettings):
    """The blueprint of a MachinePool."""

    bootstrap: Templated
    infrastructure: Templated
    naming: Naming = field(factory=Naming)


@model
class WorkerClasses(Model):
    """The blueprints of workers."""

    machine_deployments: list[WorkerClass] = field(factory=list, list_map_keys=["class"])
    machine_pools: list[PoolClass] = field(factory=list, list_map_keys=["class"])


@model
class VariableSchema(Model):
    """What a variable's value must be like."""

    open_api_v3_schema: dict[str, Any] = field(name="openAPIV3Schema")


@model
class VariableDefinition(Model):
    """A variable that Clusters can set."""

    name: str
    required: bool
    schema: VariableSchema


@model
class PatchDefinition(Model):
    """JSON Patch operations, and the templates that they are for."""

    selector: dict[str, Any]
    json_patches: list[dict[str, Any]]


@model
class ExternalPatch(Model):
    """A patch that a `PatchGenerator` works out. The other two extensions are refused."""

    generate_patches_extension: str = ""
    validate_topology_extension: str = ""
    discover_variables_extension: str = ""
    settings: dict[str, str] = field(factory=dict)


@model
class ClassPatch(Model):
    """Fits templates to one Cluster."""

    name: str
    enabled_if: str = ""
    definitions: list[PatchDefinition] = field(factory=list)
    external: ExternalPatch = field(factory=ExternalPatch)


@model
class ClusterClassSpec(Model):
    """Templates, and how Clusters may vary them."""

    infrastructure: InfrastructureClass
    control_plane: ControlPlaneClass
    workers: WorkerClasses = field(factory=WorkerClasses)
    variables: list[VariableDefinition] = field(factory=list)
    patches: list[ClassPatch] = field(factory=list)
    kubernetes_versions: list[str] = field(factory=list)
    availability_gates: list[Gate] = field(factory=list, list_map_keys=["conditionType"])


@model
class ClusterClassStatus(Status):
    """The variables that the class offers."""

    variables: list[dict[str, Any]] = field(factory=list)


@resource(API_VERSION)
class ClusterClass(Resource):
    """A blueprint for Clusters."""

    spec: ClusterClassSpec
    status: ClusterClassStatus = field(factory=ClusterClassStatus)
