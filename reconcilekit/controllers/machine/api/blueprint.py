"""ClusterClass, and the topology by which a Cluster uses one."""

from typing import Any

from reconcilekit import Model, Resource, field, model, resource
from reconcilekit.controllers.machine.api.parts import (
    API_VERSION,
    DeletionTimeouts,
    Gate,
    HealthChecks,
    MachineTaint,
    Metadata,
    Naming,
    Remediation,
    Rollout,
    Status,
    TemplateReference,
)


@model
class PartRemediation(Remediation):
    """As a health check's, and for workers how many Machines may be remediated at once."""

    max_in_flight: int | str | None = None


@model
class PartHealthCheck(Model):
    """The MachineHealthCheck of a control plane or a MachineDeployment."""

    enabled: bool | None = None
    checks: HealthChecks = field(factory=HealthChecks)
    remediation: PartRemediation = field(factory=PartRemediation)


@model
class PartDeletion(DeletionTimeouts):
    """As a Machine's, and for workers which go first."""

    order: str = ""


@model
class PartSettings(Model):
    """What both a class and a topology can say of a group of Machines. The topology wins."""

    metadata: Metadata = field(factory=Metadata)
    health_check: PartHealthCheck = field(factory=PartHealthCheck)
    deletion: PartDeletion = field(factory=PartDeletion)
    readiness_gates: list[Gate] = field(factory=list)
    taints: list[MachineTaint] = field(factory=list)
    rollout: Rollout = field(factory=Rollout)
    failure_domain: str = ""
    min_ready_seconds: int | None = None


@model
class Variable(Model):
    """A value for one of the class's variables."""

    name: str
    value: Any = None


@model
class Overrides(Model):
    """Values that hold for one part of a cluster."""

    overrides: list[Variable] = field(factory=list)


@model
class PartTopology(PartSettings):
    """A Cluster's wishes for its control plane, or for some workers."""

    replicas: int | None = None
    variables: Overrides = field(factory=Overrides)


@model
class WorkerTopology(PartTopology):
    """One MachineDeployment of a Cluster."""

    name: str
    class_: str


@model
class WorkersTopology(Model):
    """A Cluster's workers. MachinePools are refused."""

    machine_deployments: list[WorkerTopology] = field(factory=list)
    machine_pools: list[dict[str, Any]] = field(factory=list)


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
    control_plane: PartTopology = field(factory=PartTopology)
    workers: WorkersTopology = field(factory=WorkersTopology)
    variables: list[Variable] = field(factory=list)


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
class WorkerClass(PartSettings):
    """The blueprint of a MachineDeployment."""

    class_: str
    bootstrap: Templated
    infrastructure: Templated
    naming: Naming = field(factory=Naming)


@model
class WorkerClasses(Model):
    """The blueprints of workers."""

    machine_deployments: list[WorkerClass] = field(factory=list)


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
    """A patch that a `PatchGenerator` works out."""

    generate_patches_extension: str = ""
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
    availability_gates: list[Gate] = field(factory=list)


@model
class ClusterClassStatus(Status):
    """The variables that the class offers."""

    variables: list[dict[str, Any]] = field(factory=list)


@resource(API_VERSION)
class ClusterClass(Resource):
    """A blueprint for Clusters."""

    spec: ClusterClassSpec
    status: ClusterClassStatus = field(factory=ClusterClassStatus)
