"""Kubernetes objects as attrs classes that convert lazily and lose nothing. There is no I/O here."""

from reconcilekit.model.base import Model, undeclared
from reconcilekit.model.codecs import MicroTime
from reconcilekit.model.conditions import (
    find_condition,
    is_condition_false,
    is_condition_true,
    remove_condition,
    set_condition,
)
from reconcilekit.model.declaration import model
from reconcilekit.model.defaulting import with_schema_defaults
from reconcilekit.model.duration import format_duration, parse_duration
from reconcilekit.model.fields import Rule, field
from reconcilekit.model.identity import GroupVersionKind, ObjectKey
from reconcilekit.model.kinds import Kind, KindView, metadata_only
from reconcilekit.model.location import FieldError
from reconcilekit.model.merge_patch import Json
from reconcilekit.model.meta import (
    Condition,
    LabelSelector,
    LabelSelectorRequirement,
    ManagedFieldsEntry,
    ObjectMeta,
    OwnerReference,
)
from reconcilekit.model.ownership import (
    AlreadyOwnedError,
    add_finalizer,
    controller_of,
    is_controlled_by,
    remove_finalizer,
    remove_owner_reference,
    set_controller_reference,
    set_owner_reference,
)
from reconcilekit.model.quantity import Quantity
from reconcilekit.model.resource import (
    Column,
    Resource,
    ResourceDefinition,
    ScalePaths,
    definition_of,
    resource,
)
from reconcilekit.model.selectors import Fields, FieldSelector, FieldTerm, Labels, Requirement, Selector
from reconcilekit.model.unstructured import PartialObjectMetadata, Unstructured

__all__ = [
    "AlreadyOwnedError",
    "Column",
    "Condition",
    "FieldError",
    "FieldSelector",
    "FieldTerm",
    "Fields",
    "GroupVersionKind",
    "Json",
    "Kind",
    "KindView",
    "LabelSelector",
    "LabelSelectorRequirement",
    "Labels",
    "ManagedFieldsEntry",
    "MicroTime",
    "Model",
    "ObjectKey",
    "ObjectMeta",
    "OwnerReference",
    "PartialObjectMetadata",
    "Quantity",
    "Requirement",
    "Resource",
    "ResourceDefinition",
    "Rule",
    "ScalePaths",
    "Selector",
    "Unstructured",
    "add_finalizer",
    "controller_of",
    "definition_of",
    "field",
    "find_condition",
    "format_duration",
    "is_condition_false",
    "is_condition_true",
    "is_controlled_by",
    "metadata_only",
    "model",
    "parse_duration",
    "remove_condition",
    "remove_finalizer",
    "remove_owner_reference",
    "resource",
    "set_condition",
    "set_controller_reference",
    "set_owner_reference",
    "undeclared",
    "with_schema_defaults",
]
