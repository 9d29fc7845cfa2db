"""Fills in the defaults of an OpenAPI schema, as the API server does for a custom resource."""

from collections.abc import Mapping
from typing import Any

from reconcilekit.model.codecs import copy_json


def with_schema_defaults(value: Any, schema: Mapping[str, Any], /) -> Any:
    """A JSON value with the schema's default for each field that is absent, or is null and may not be."""
    if "default" in schema and value is None and not schema.get("nullable"):
        value = copy_json(schema["default"])
    if isinstance(value, list) and "items" in schema:
        return [with_schema_defaults(item, schema["items"]) for item in value]
    if not isinstance(value, dict):
        return value
    known, others = schema.get("properties", {}), schema.get("additionalProperties")
    others = others if isinstance(others, dict) else {}
    absent = {k: copy_json(one["default"]) for k, one in known.items() if "default" in one and k not in value}
    return {k: with_schema_defaults(item, known.get(k, others)) for k, item in (value | absent).items()}
