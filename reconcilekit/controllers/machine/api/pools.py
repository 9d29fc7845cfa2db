"""The MachinePool: a group of servers that a provider scales, such as an auto scaling group."""

from typing import Any

from reconcilekit import Column, Model, Resource, field, model, resource
from reconcilekit.controllers.machine.api.machines import MachineInitialization, MachineTemplate
from reconcilekit.controllers.machine.api.parts import API_VERSION, Counters, Deprecated, Status
from reconcilekit.model import ScalePaths


@model
class MachinePoolSpec(Model):
    """The template's references name the provider's objects themselves, and not templates."""

    cluster_name: str
    replicas: int | None = None
    template: MachineTemplate
    provider_id_list: list[str] = field(factory=list, name="providerIDList")
    failure_domains: list[str] = field(factory=list)


@model
class MachinePoolStatus(Status, Counters):
    """The pool's Nodes, and how many of them have each version of the kubelet."""

    phase: str = ""
    initialization: MachineInitialization = field(factory=MachineInitialization)
    node_refs: list[dict[str, Any]] = field(factory=list)
    versions: list[dict[str, Any]] = field(factory=list)
    deprecated: Deprecated = field(factory=Deprecated)


@resource(API_VERSION, scale=ScalePaths(), columns=[Column("Phase", ".status.phase")])
class MachinePool(Resource):
    """A number of like servers, which their provider creates and replaces."""

    spec: MachinePoolSpec
    status: MachinePoolStatus = field(factory=MachinePoolStatus)
