"""The words of a CRD's schema that Kubernetes adds to OpenAPI."""

from typing import Any, TypeAlias

Schema: TypeAlias = dict[str, Any]

EMBEDDED = "x-kubernetes-embedded-resource"
INT_OR_STRING_MARK = "x-kubernetes-int-or-string"
LIST_MAP_KEYS = "x-kubernetes-list-map-keys"
LIST_TYPE = "x-kubernetes-list-type"
MAP_TYPE = "x-kubernetes-map-type"
PRESERVE_UNKNOWN = "x-kubernetes-preserve-unknown-fields"
RULES = "x-kubernetes-validations"

ANYTHING: Schema = {PRESERVE_UNKNOWN: True}
ANY_OBJECT: Schema = {"type": "object", PRESERVE_UNKNOWN: True}
INT_OR_STRING: Schema = {
    "anyOf": [{"type": "integer"}, {"type": "string"}],
    INT_OR_STRING_MARK: True,
}
