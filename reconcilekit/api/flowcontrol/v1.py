"""The kinds of flowcontrol.apiserver.k8s.io/v1. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from datetime import datetime

from reconcilekit.model import Model, Resource, field, model, resource

__all__ = [
    "ExemptPriorityLevelConfiguration",
    "FlowDistinguisherMethod",
    "FlowSchema",
    "FlowSchemaCondition",
    "FlowSchemaSpec",
    "FlowSchemaStatus",
    "GroupSubject",
    "LimitResponse",
    "LimitedPriorityLevelConfiguration",
    "NonResourcePolicyRule",
    "PolicyRulesWithSubjects",
    "PriorityLevelConfiguration",
    "PriorityLevelConfigurationCondition",
    "PriorityLevelConfigurationReference",
    "PriorityLevelConfigurationSpec",
    "PriorityLevelConfigurationStatus",
    "QueuingConfiguration",
    "ResourcePolicyRule",
    "ServiceAccountSubject",
    "Subject",
    "UserSubject",
]


@model
class ExemptPriorityLevelConfiguration(Model):
    lendable_percent: int | None = None
    nominal_concurrency_shares: int | None = None


@model
class FlowDistinguisherMethod(Model):
    type: str


@model
class PriorityLevelConfigurationReference(Model):
    name: str


@model
class NonResourcePolicyRule(Model):
    non_resource_urls: list[str] = field(factory=list, required=True, name="nonResourceURLs", list_type="set")
    verbs: list[str] = field(factory=list, required=True, list_type="set")


@model
class ResourcePolicyRule(Model):
    api_groups: list[str] = field(factory=list, required=True, list_type="set")
    cluster_scope: bool | None = None
    namespaces: list[str] = field(factory=list, list_type="set")
    resources: list[str] = field(factory=list, required=True, list_type="set")
    verbs: list[str] = field(factory=list, required=True, list_type="set")


@model
class GroupSubject(Model):
    name: str


@model
class ServiceAccountSubject(Model):
    name: str
    namespace: str


@model
class UserSubject(Model):
    name: str


@model
class Subject(Model):
    group: GroupSubject | None = None
    kind: str
    service_account: ServiceAccountSubject | None = None
    user: UserSubject | None = None


@model
class PolicyRulesWithSubjects(Model):
    non_resource_rules: list[NonResourcePolicyRule] = field(factory=list)
    resource_rules: list[ResourcePolicyRule] = field(factory=list)
    subjects: list[Subject] = field(factory=list, required=True)


@model
class FlowSchemaSpec(Model):
    distinguisher_method: FlowDistinguisherMethod | None = None
    matching_precedence: int = 0
    priority_level_configuration: PriorityLevelConfigurationReference = field(
        factory=PriorityLevelConfigurationReference,
        required=True,
    )
    rules: list[PolicyRulesWithSubjects] = field(factory=list)


@model
class FlowSchemaCondition(Model):
    last_transition_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str | None = None
    type: str | None = None


@model
class FlowSchemaStatus(Model):
    conditions: list[FlowSchemaCondition] = field(factory=list, list_map_keys=["type"])


@resource("flowcontrol.apiserver.k8s.io/v1", plural="flowschemas", namespaced=False)
class FlowSchema(Resource):
    spec: FlowSchemaSpec = field(factory=FlowSchemaSpec)
    status: FlowSchemaStatus = field(factory=FlowSchemaStatus)


@model
class QueuingConfiguration(Model):
    hand_size: int = 0
    queue_length_limit: int = 0
    queues: int = 0


@model
class LimitResponse(Model):
    queuing: QueuingConfiguration | None = None
    type: str


@model
class LimitedPriorityLevelConfiguration(Model):
    borrowing_limit_percent: int | None = None
    lendable_percent: int | None = None
    limit_response: LimitResponse = field(factory=LimitResponse)
    nominal_concurrency_shares: int | None = None


@model
class PriorityLevelConfigurationSpec(Model):
    exempt: ExemptPriorityLevelConfiguration | None = None
    limited: LimitedPriorityLevelConfiguration | None = None
    type: str


@model
class PriorityLevelConfigurationCondition(Model):
    last_transition_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str | None = None
    type: str | None = None


@model
class PriorityLevelConfigurationStatus(Model):
    conditions: list[PriorityLevelConfigurationCondition] = field(factory=list, list_map_keys=["type"])


@resource("flowcontrol.apiserver.k8s.io/v1", plural="prioritylevelconfigurations", namespaced=False)
class PriorityLevelConfiguration(Resource):
    spec: PriorityLevelConfigurationSpec = field(factory=PriorityLevelConfigurationSpec)
    status: PriorityLevelConfigurationStatus = field(factory=PriorityLevelConfigurationStatus)
