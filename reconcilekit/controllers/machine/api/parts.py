"""The parts that several kinds share."""

from datetime import datetime
from typing import Any

from reconcilekit import Condition, Model, field, model

GROUP = "cluster.x-k8s.io"
API_VERSION = f"{GROUP}/v1beta2"


@model
class ContractReference(Model):
    """Names a provider's object in the same namespace. Its CRD's labels say which version to use."""

    api_group: str
    kind: str
    name: str


@model
class TemplateReference(Model):
    """Names a provider's template in one version."""

    api_version: str
    kind: str
    name: str


@model
class Metadata(Model):
    """Labels and annotations to pass on."""

    labels: dict[str, str] = field(factory=dict)
    annotations: dict[str, str] = field(factory=dict)


@model
class Gate(Model):
    """A further condition that must be good: True, or with the polarity `Negative` False."""

    condition_type: str
    polarity: str = ""


@model
class MachineTaint(Model):
    """A taint for a Machine's Node. `Always` keeps it there; `OnInitialization` sets it once, on a new Node."""

    key: str
    effect: str
    propagation: str
    value: str = ""


@model
class DeletionTimeouts(Model):
    """How long each step of a Machine's deletion may take. Zero is no limit; by default only the last has one, 10 s."""

    node_drain_timeout_seconds: int | None = None
    node_volume_detach_timeout_seconds: int | None = None
    node_deletion_timeout_seconds: int | None = None


@model
class DeletionOrder(Model):
    """Which surplus Machines go first: `Oldest`, `Newest` or, by default, `Random`."""

    order: str = ""


@model
class Naming(Model):
    """A Go template for names."""

    template: str = ""


@model
class RollingUpdate(Model):
    """How far a rollout may go above and below the wanted count, in Machines or percent. By default 1 and 0."""

    max_surge: int | str | None = None
    max_unavailable: int | str | None = None


@model
class Strategy(Model):
    """`RollingUpdate`, which is the default, or `OnDelete`."""

    type: str = ""
    rolling_update: RollingUpdate = field(factory=RollingUpdate)


@model
class RolloutTime(Model):
    """Machines from before this time are replaced once it has come."""

    after: datetime | None = None


@model
class RolloutStrategy(Model):
    """How Machines are replaced."""

    strategy: Strategy = field(factory=Strategy)


@model
class Rollout(RolloutTime, RolloutStrategy):
    """When and how Machines are replaced."""


@model
class UnhealthyCondition(Model):
    """A state of a condition that is unhealthy once it has lasted."""

    type: str
    status: str
    timeout_seconds: int


@model
class HealthChecks(Model):
    """What makes a Machine unhealthy. By default its Node has 600 s to join; 0 is no limit."""

    node_startup_timeout_seconds: int | None = None
    unhealthy_node_conditions: list[UnhealthyCondition] = field(factory=list)
    unhealthy_machine_conditions: list[UnhealthyCondition] = field(factory=list)


@model
class RemediationTrigger(Model):
    """How many Machines may be unhealthy for any to be remediated. By default all; a range wins if set."""

    unhealthy_less_than_or_equal_to: int | str | None = None
    unhealthy_in_range: str = ""


@model
class Remediation(Model):
    """When unhealthy Machines are remediated, and by whom."""

    trigger_if: RemediationTrigger = field(factory=RemediationTrigger)
    template_ref: TemplateReference | None = None


@model
class RemediationLimit(Model):
    """How many unhealthy Machines may be in deletion at once, in Machines or percent. By default all."""

    max_in_flight: int | str | None = None


@model
class OlderStatus(Model):
    """What consumers of v1beta1 look for."""

    failure_reason: str | None = None
    failure_message: str | None = None
    conditions: list[dict[str, Any]] = field(factory=list)


@model
class Deprecated(Model):
    """Status in the form of earlier versions."""

    v1beta1: OlderStatus = field(factory=OlderStatus)


@model
class Status(Model):
    """What every kind reports."""

    observed_generation: int | None = None
    conditions: list[Condition] = field(factory=list)


@model
class Counters(Model):
    """How many Machines there are, deleting ones included, and how many are in each good state."""

    replicas: int | None = None
    ready_replicas: int | None = None
    available_replicas: int | None = None
    up_to_date_replicas: int | None = None
