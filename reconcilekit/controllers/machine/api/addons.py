"""ClusterResourceSets, which put manifests into workload clusters, and the record of what each cluster has got."""

from datetime import datetime

from reconcilekit import LabelSelector, Model, Resource, field, model, resource
from reconcilekit.controllers.machine.api.parts import Status

_API_VERSION = "addons.cluster.x-k8s.io/v1beta2"


@model
class ResourceReference(Model):
    """Names a ConfigMap or a Secret whose values are manifests."""

    kind: str
    name: str


@model
class ClusterResourceSetSpec(Model):
    """With `ApplyOnce`, the default, a resource is applied once. With `Reconcile`, again whenever it changes."""

    cluster_selector: LabelSelector = field(factory=LabelSelector)
    resources: list[ResourceReference] = field(factory=list)
    strategy: str = ""


@resource(_API_VERSION)
class ClusterResourceSet(Resource):
    """Manifests for the Clusters that it selects."""

    spec: ClusterResourceSetSpec
    status: Status = field(factory=Status)


@model
class ResourceBinding(ResourceReference):
    """Whether a resource was applied, and what it held then."""

    applied: bool
    hash: str = ""
    last_applied_time: datetime | None = None


@model
class ResourceSetBinding(Model):
    """What one set has applied."""

    cluster_resource_set_name: str
    resources: list[ResourceBinding] = field(factory=list)


@model
class ClusterResourceSetBindingSpec(Model):
    """What each set has applied to one Cluster."""

    cluster_name: str
    bindings: list[ResourceSetBinding] = field(factory=list)


@resource(_API_VERSION)
class ClusterResourceSetBinding(Resource):
    """The record of one Cluster, whose name it has."""

    spec: ClusterResourceSetBindingSpec
