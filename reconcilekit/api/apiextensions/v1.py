"""The kinds of apiextensions.k8s.io/v1. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from reconcilekit.model import Model, Resource, field, model, resource

__all__ = [
    "CustomResourceColumnDefinition",
    "CustomResourceConversion",
    "CustomResourceDefinition",
    "CustomResourceDefinitionCondition",
    "CustomResourceDefinitionNames",
    "CustomResourceDefinitionSpec",
    "CustomResourceDefinitionStatus",
    "CustomResourceDefinitionVersion",
    "CustomResourceSubresourceScale",
    "CustomResourceSubresourceStatus",
    "CustomResourceSubresources",
    "CustomResourceValidation",
    "ExternalDocumentation",
    "JSONSchemaProps",
    "SelectableField",
    "ServiceReference",
    "ValidationRule",
    "WebhookClientConfig",
    "WebhookConversion",
]


@model
class CustomResourceColumnDefinition(Model):
    description: str | None = None
    format: str | None = None
    json_path: str
    name: str
    priority: int | None = None
    type: str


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
class WebhookConversion(Model):
    client_config: WebhookClientConfig | None = None
    conversion_review_versions: list[str] = field(factory=list, required=True)


@model
class CustomResourceConversion(Model):
    strategy: str
    webhook: WebhookConversion | None = None


@model
class CustomResourceDefinitionNames(Model):
    categories: list[str] = field(factory=list)
    kind: str
    list_kind: str | None = None
    plural: str
    short_names: list[str] = field(factory=list)
    singular: str | None = None


@model
class ExternalDocumentation(Model):
    description: str | None = None
    url: str | None = None


@model
class ValidationRule(Model):
    field_path: str | None = None
    message: str | None = None
    message_expression: str | None = None
    optional_old_self: bool | None = None
    reason: str | None = None
    rule: str


@model
class JSONSchemaProps(Model):
    ref: str | None = field(default=None, name="$ref")
    schema: str | None = field(default=None, name="$schema")
    additional_items: Any = None
    additional_properties: Any = None
    all_of: list[JSONSchemaProps] = field(factory=list)
    any_of: list[JSONSchemaProps] = field(factory=list)
    default: Any = None
    definitions: dict[str, JSONSchemaProps] = field(factory=dict)
    dependencies: dict[str, Any] = field(factory=dict)
    description: str | None = None
    enum: list[Any] = field(factory=list)
    example: Any = None
    exclusive_maximum: bool | None = None
    exclusive_minimum: bool | None = None
    external_docs: ExternalDocumentation | None = None
    format: str | None = None
    id: str | None = None
    items: Any = None
    max_items: int | None = None
    max_length: int | None = None
    max_properties: int | None = None
    maximum: float | None = None
    min_items: int | None = None
    min_length: int | None = None
    min_properties: int | None = None
    minimum: float | None = None
    multiple_of: float | None = None
    not_: JSONSchemaProps | None = None
    nullable: bool | None = None
    one_of: list[JSONSchemaProps] = field(factory=list)
    pattern: str | None = None
    pattern_properties: dict[str, JSONSchemaProps] = field(factory=dict)
    properties: dict[str, JSONSchemaProps] = field(factory=dict)
    required: list[str] = field(factory=list)
    title: str | None = None
    type: str | None = None
    unique_items: bool | None = None
    x_kubernetes_embedded_resource: bool | None = field(default=None, name="x-kubernetes-embedded-resource")
    x_kubernetes_int_or_string: bool | None = field(default=None, name="x-kubernetes-int-or-string")
    x_kubernetes_list_map_keys: list[str] = field(factory=list, name="x-kubernetes-list-map-keys")
    x_kubernetes_list_type: str | None = field(default=None, name="x-kubernetes-list-type")
    x_kubernetes_map_type: str | None = field(default=None, name="x-kubernetes-map-type")
    x_kubernetes_preserve_unknown_fields: bool | None = field(
        default=None,
        name="x-kubernetes-preserve-unknown-fields",
    )
    x_kubernetes_validations: list[ValidationRule] = field(
        factory=list,
        name="x-kubernetes-validations",
        list_map_keys=["rule"],
    )


@model
class CustomResourceValidation(Model):
    open_api_v3_schema: JSONSchemaProps | None = field(default=None, name="openAPIV3Schema")


@model
class SelectableField(Model):
    json_path: str


@model
class CustomResourceSubresourceScale(Model):
    label_selector_path: str | None = None
    spec_replicas_path: str
    status_replicas_path: str


@model
class CustomResourceSubresourceStatus(Model):
    pass


@model
class CustomResourceSubresources(Model):
    scale: CustomResourceSubresourceScale | None = None
    status: CustomResourceSubresourceStatus | None = None


@model
class CustomResourceDefinitionVersion(Model):
    additional_printer_columns: list[CustomResourceColumnDefinition] = field(factory=list)
    deprecated: bool | None = None
    deprecation_warning: str | None = None
    name: str
    schema: CustomResourceValidation | None = None
    selectable_fields: list[SelectableField] = field(factory=list)
    served: bool
    storage: bool
    subresources: CustomResourceSubresources | None = None


@model
class CustomResourceDefinitionSpec(Model):
    conversion: CustomResourceConversion | None = None
    group: str
    names: CustomResourceDefinitionNames = field(factory=CustomResourceDefinitionNames, required=True)
    preserve_unknown_fields: bool | None = None
    scope: str
    versions: list[CustomResourceDefinitionVersion] = field(factory=list, required=True)


@model
class CustomResourceDefinitionCondition(Model):
    last_transition_time: datetime | None = None
    message: str | None = None
    observed_generation: int | None = None
    reason: str | None = None
    status: str
    type: str


@model
class CustomResourceDefinitionStatus(Model):
    accepted_names: CustomResourceDefinitionNames = field(factory=CustomResourceDefinitionNames)
    conditions: list[CustomResourceDefinitionCondition] = field(factory=list, list_map_keys=["type"])
    observed_generation: int | None = None
    stored_versions: list[str] = field(factory=list)


@resource("apiextensions.k8s.io/v1", plural="customresourcedefinitions", namespaced=False)
class CustomResourceDefinition(Resource):
    spec: CustomResourceDefinitionSpec = field(factory=CustomResourceDefinitionSpec, required=True)
    status: CustomResourceDefinitionStatus = field(factory=CustomResourceDefinitionStatus)
