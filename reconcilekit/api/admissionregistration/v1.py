"""The kinds of admissionregistration.k8s.io/v1. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from reconcilekit.model import Condition, LabelSelector, Model, Resource, field, model, resource

__all__ = [
    "ApplyConfiguration",
    "AuditAnnotation",
    "ExpressionWarning",
    "JSONPatch",
    "MatchCondition",
    "MatchResources",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
    "MutatingAdmissionPolicyBindingSpec",
    "MutatingAdmissionPolicySpec",
    "MutatingWebhook",
    "MutatingWebhookConfiguration",
    "Mutation",
    "NamedRuleWithOperations",
    "ParamKind",
    "ParamRef",
    "RuleWithOperations",
    "ServiceReference",
    "TypeChecking",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingAdmissionPolicyBindingSpec",
    "ValidatingAdmissionPolicySpec",
    "ValidatingAdmissionPolicyStatus",
    "ValidatingWebhook",
    "ValidatingWebhookConfiguration",
    "Validation",
    "Variable",
    "WebhookClientConfig",
]


@model
class ApplyConfiguration(Model):
    expression: str | None = None


@model
class AuditAnnotation(Model):
    key: str
    value_expression: str


@model
class ExpressionWarning(Model):
    field_ref: str
    warning: str


@model
class JSONPatch(Model):
    expression: str | None = None


@model
class MatchCondition(Model):
    expression: str
    name: str


@model
class NamedRuleWithOperations(Model):
    api_groups: list[str] = field(factory=list)
    api_versions: list[str] = field(factory=list)
    operations: list[str] = field(factory=list)
    resource_names: list[str] = field(factory=list)
    resources: list[str] = field(factory=list)
    scope: str | None = None


@model
class MatchResources(Model):
    exclude_resource_rules: list[NamedRuleWithOperations] = field(factory=list)
    match_policy: str | None = None
    namespace_selector: LabelSelector | None = None
    object_selector: LabelSelector | None = None
    resource_rules: list[NamedRuleWithOperations] = field(factory=list)


@model
class Mutation(Model):
    apply_configuration: ApplyConfiguration | None = None
    json_patch: JSONPatch | None = None
    patch_type: str


@model
class ParamKind(Model):
    api_version: str | None = None
    kind: str | None = None


@model
class Variable(Model):
    expression: str
    name: str


@model
class MutatingAdmissionPolicySpec(Model):
    failure_policy: str | None = None
    match_conditions: list[MatchCondition] = field(factory=list, list_map_keys=["name"])
    match_constraints: MatchResources | None = None
    mutations: list[Mutation] = field(factory=list)
    param_kind: ParamKind | None = None
    reinvocation_policy: str | None = None
    variables: list[Variable] = field(factory=list)


@resource("admissionregistration.k8s.io/v1", plural="mutatingadmissionpolicies", namespaced=False)
class MutatingAdmissionPolicy(Resource):
    spec: MutatingAdmissionPolicySpec = field(factory=MutatingAdmissionPolicySpec)


@model
class ParamRef(Model):
    name: str | None = None
    namespace: str | None = None
    parameter_not_found_action: str | None = None
    selector: LabelSelector | None = None


@model
class MutatingAdmissionPolicyBindingSpec(Model):
    match_resources: MatchResources | None = None
    param_ref: ParamRef | None = None
    policy_name: str | None = None


@resource("admissionregistration.k8s.io/v1", plural="mutatingadmissionpolicybindings", namespaced=False)
class MutatingAdmissionPolicyBinding(Resource):
    spec: MutatingAdmissionPolicyBindingSpec = field(factory=MutatingAdmissionPolicyBindingSpec)


@model
class ServiceReference(Model):
    name: str
    namespace: str
    path: str | None = None
    port: int | None = None


@model
class WebhookClientConfig(Model):
    ca_bundle: bytes | None = None
    service: ServiceReference | None = None
    url: str | None = None


@model
class RuleWithOperations(Model):
    api_groups: list[str] = field(factory=list)
    api_versions: list[str] = field(factory=list)
    operations: list[str] = field(factory=list)
    resources: list[str] = field(factory=list)
    scope: str | None = None


@model
class MutatingWebhook(Model):
    admission_review_versions: list[str] = field(factory=list, required=True)
    client_config: WebhookClientConfig = field(factory=WebhookClientConfig, required=True)
    failure_policy: str | None = None
    match_conditions: list[MatchCondition] = field(factory=list, list_map_keys=["name"])
    match_policy: str | None = None
    name: str
    namespace_selector: LabelSelector | None = None
    object_selector: LabelSelector | None = None
    reinvocation_policy: str | None = None
    rules: list[RuleWithOperations] = field(factory=list)
    side_effects: str
    timeout_seconds: int | None = None


@resource("admissionregistration.k8s.io/v1", plural="mutatingwebhookconfigurations", namespaced=False)
class MutatingWebhookConfiguration(Resource):
    webhooks: list[MutatingWebhook] = field(factory=list, list_map_keys=["name"])


@model
class TypeChecking(Model):
    expression_warnings: list[ExpressionWarning] = field(factory=list)


@model
class Validation(Model):
    expression: str
    message: str | None = None
    message_expression: str | None = None
    reason: str | None = None


@model
class ValidatingAdmissionPolicySpec(Model):
    audit_annotations: list[AuditAnnotation] = field(factory=list)
    failure_policy: str | None = None
    match_conditions: list[MatchCondition] = field(factory=list, list_map_keys=["name"])
    match_constraints: MatchResources | None = None
    param_kind: ParamKind | None = None
    validations: list[Validation] = field(factory=list)
    variables: list[Variable] = field(factory=list, list_map_keys=["name"])


@model
class ValidatingAdmissionPolicyStatus(Model):
    conditions: list[Condition] = field(factory=list, list_map_keys=["type"])
    observed_generation: int | None = None
    type_checking: TypeChecking | None = None


@resource("admissionregistration.k8s.io/v1", plural="validatingadmissionpolicies", namespaced=False)
class ValidatingAdmissionPolicy(Resource):
    spec: ValidatingAdmissionPolicySpec = field(factory=ValidatingAdmissionPolicySpec)
    status: ValidatingAdmissionPolicyStatus = field(factory=ValidatingAdmissionPolicyStatus)


@model
class ValidatingAdmissionPolicyBindingSpec(Model):
    match_resources: MatchResources | None = None
    param_ref: ParamRef | None = None
    policy_name: str
    validation_actions: list[str] = field(factory=list, required=True, list_type="set")


@resource("admissionregistration.k8s.io/v1", plural="validatingadmissionpolicybindings", namespaced=False)
class ValidatingAdmissionPolicyBinding(Resource):
    spec: ValidatingAdmissionPolicyBindingSpec = field(
        factory=ValidatingAdmissionPolicyBindingSpec,
        required=True,
    )


@model
class ValidatingWebhook(Model):
    admission_review_versions: list[str] = field(factory=list, required=True)
    client_config: WebhookClientConfig = field(factory=WebhookClientConfig, required=True)
    failure_policy: str | None = None
    match_conditions: list[MatchCondition] = field(factory=list, list_map_keys=["name"])
    match_policy: str | None = None
    name: str
    namespace_selector: LabelSelector | None = None
    object_selector: LabelSelector | None = None
    rules: list[RuleWithOperations] = field(factory=list)
    side_effects: str
    timeout_seconds: int | None = None


@resource("admissionregistration.k8s.io/v1", plural="validatingwebhookconfigurations", namespaced=False)
class ValidatingWebhookConfiguration(Resource):
    webhooks: list[ValidatingWebhook] = field(factory=list, list_map_keys=["name"])
