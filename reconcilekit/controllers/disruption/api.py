"""Karpenter's NodePool and NodeClaim, as far as the controller packages use them. Other fields survive their writes."""

from datetime import datetime
from typing import ClassVar

from reconcilekit import Condition, Model, Quantity, Resource, field, model, resource

__all__ = [
    "Budget",
    "NodeClaim",
    "NodeClaimResources",
    "NodeClaimSpec",
    "NodeClaimStatus",
    "NodeClaimTemplate",
    "NodeClaimTemplateSpec",
    "NodeClassReference",
    "NodePool",
    "NodePoolDisruption",
    "NodePoolSpec",
    "NodePoolStatus",
    "NodeSelectorRequirement",
    "Taint",
    "TemplateMetadata",
]

HASH_ANNOTATION = "karpenter.sh/nodepool-hash"
HASH_VERSION_ANNOTATION = "karpenter.sh/nodepool-hash-version"
NEVER = "Never"

LAUNCHED = "Launched"
INITIALIZED = "Initialized"
DRIFTED = "Drifted"
CONSOLIDATABLE = "Consolidatable"


@model
class NodeClassReference(Model):
    """Names the object that holds a node's cloud configuration."""

    group: str
    kind: str
    name: str


@model
class NodeSelectorRequirement(Model):
    """One test of a node's label."""

    key: str
    operator: str
    values: list[str] = field(factory=list)
    min_values: int | None = None


@model
class Taint(Model):
    """A taint that new nodes get."""

    key: str
    effect: str
    value: str | None = None


@model
class TemplateMetadata(Model):
    """What new nodes are labelled and annotated with. The hash tells an empty map from an absent one."""

    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


@model
class NodeClaimTemplateSpec(Model):
    """What a pool asks of its nodes."""

    node_class_ref: NodeClassReference
    requirements: list[NodeSelectorRequirement] = field(factory=list)
    taints: list[Taint] | None = None
    startup_taints: list[Taint] | None = None
    termination_grace_period: str | None = None
    expire_after: str = "720h"


@model
class NodeClaimTemplate(Model):
    """What a pool's claims are made from."""

    metadata: TemplateMetadata = field(factory=TemplateMetadata)
    spec: NodeClaimTemplateSpec


@model
class Budget(Model):
    """How many of a pool's nodes may be leaving at once: a count or a percentage."""

    nodes: str = "10%"
    reasons: list[str] | None = None
    schedule: str | None = None
    duration: str | None = None


@model
class NodePoolDisruption(Model):
    """How long a node's pods must be quiet before it may be consolidated: a duration, or `Never`."""

    consolidate_after: str = "0s"
    consolidation_policy: str = "WhenEmptyOrUnderutilized"
    budgets: list[Budget] | None = None


@model
class NodePoolSpec(Model):
    """A pool with `replicas` is static: its size is fixed."""

    template: NodeClaimTemplate
    disruption: NodePoolDisruption = field(factory=NodePoolDisruption)
    replicas: int | None = None
    limits: dict[str, Quantity] = field(factory=dict)
    weight: int | None = None


@model
class NodePoolStatus(Model):
    """Whether a pool can launch nodes, and what those that it has add up to."""

    conditions: list[Condition] = field(factory=list)
    resources: dict[str, Quantity] = field(factory=dict)
    nodes: int | None = None


@resource("karpenter.sh/v1", namespaced=False)
class NodePool(Resource):
    """A group of nodes that are made from one template."""

    ready_dependents: ClassVar[tuple[str, ...]] = ("ValidationSucceeded", "NodeClassReady")

    spec: NodePoolSpec
    status: NodePoolStatus = field(factory=NodePoolStatus)


@model
class NodeClaimResources(Model):
    """What a machine must have allocatable."""

    requests: dict[str, Quantity] = field(factory=dict)


@model
class NodeClaimSpec(Model):
    """What was asked for when the node was launched."""

    node_class_ref: NodeClassReference
    requirements: list[NodeSelectorRequirement] = field(factory=list)
    resources: NodeClaimResources = field(factory=NodeClaimResources)
    taints: list[Taint] = field(factory=list)
    startup_taints: list[Taint] = field(factory=list)
    termination_grace_period: str | None = None
    expire_after: str = "720h"


@model
class NodeClaimStatus(Model):
    """What is known of the machine."""

    conditions: list[Condition] = field(factory=list)
    last_pod_event_time: datetime | None = None
    image_id: str | None = field(default=None, name="imageID")
    provider_id: str | None = field(default=None, name="providerID")
    node_name: str | None = None
    capacity: dict[str, Quantity] = field(factory=dict)
    allocatable: dict[str, Quantity] = field(factory=dict)


@resource("karpenter.sh/v1", namespaced=False)
class NodeClaim(Resource):
    """One machine, from its launch to its termination."""

    ready_dependents: ClassVar[tuple[str, ...]] = (LAUNCHED, "Registered", INITIALIZED)

    spec: NodeClaimSpec
    status: NodeClaimStatus = field(factory=NodeClaimStatus)
