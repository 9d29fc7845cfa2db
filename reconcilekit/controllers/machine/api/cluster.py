"""The Cluster, to which everything else belongs."""

from typing import Any

from reconcilekit import Column, Model, Resource, field, model, resource
from reconcilekit.controllers.machine.api.parts import (
    API_VERSION,
    ContractReference,
    Counters,
    Deprecated,
    Gate,
    Status,
)
from reconcilekit.controllers.machine.api.topology import Topology


@model
class Endpoint(Model):
    """Where a workload cluster's API server listens."""

    host: str = ""
    port: int | None = None

    @property
    def is_valid(self) -> bool:
        """Whether it has both a host and a port."""
        return bool(self.host and self.port)


@model
class NetworkRanges(Model):
    """Address ranges."""

    cidr_blocks: list[str] = field(factory=list)


@model
class ClusterNetwork(Model):
    """The addresses and the domain inside a cluster."""

    service_domain: str = ""
    services: NetworkRanges = field(factory=NetworkRanges)
    pods: NetworkRanges = field(factory=NetworkRanges)


@model
class ClusterSpec(Model):
    """The provider objects of a cluster, or the topology that they are made from."""

    paused: bool | None = None
    infrastructure_ref: ContractReference | None = None
    control_plane_ref: ContractReference | None = None
    control_plane_endpoint: Endpoint = field(factory=Endpoint)
    cluster_network: ClusterNetwork = field(factory=ClusterNetwork)
    availability_gates: list[Gate] = field(factory=list, list_map_keys=["conditionType"])
    topology: Topology | None = None


@model
class ClusterInitialization(Model):
    """Steps that have been completed. They never become false again."""

    infrastructure_provisioned: bool | None = None
    control_plane_initialized: bool | None = None


@model
class ClusterCounters(Counters):
    """The Machines of the control plane, or the workers."""

    desired_replicas: int | None = None


@model
class ClusterStatus(Status):
    """How far a cluster has come."""

    phase: str = ""
    initialization: ClusterInitialization = field(factory=ClusterInitialization)
    failure_domains: list[dict[str, Any]] = field(factory=list)
    control_plane: ClusterCounters | None = None
    workers: ClusterCounters | None = None
    deprecated: Deprecated = field(factory=Deprecated)


@resource(API_VERSION, columns=[Column("Phase", ".status.phase")])
class Cluster(Resource):
    """A workload cluster."""

    spec: ClusterSpec = field(factory=ClusterSpec)
    status: ClusterStatus = field(factory=ClusterStatus)
