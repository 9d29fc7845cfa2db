"""JSON values as the rules of a schema see them."""

import base64
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from reconcilekit.model import parse_duration

_ESCAPES = {"__": "__underscores__", ".": "__dot__", "-": "__dash__", "/": "__slash__"}
_RESERVED = re.compile(
    "true|false|null|in|as|break|const|continue|else|for|function|if|import|let|loop|package|namespace|return"
    "|var|void|while"
)


def typed(value: Any, schema: Mapping[str, Any]) -> Any:
    """A value as a rule sees it. Raises `ValueError` if a text does not have its format."""
    if isinstance(value, list):
        return [typed(item, schema.get("items", {})) for item in value]
    if isinstance(value, dict):
        if isinstance(additional := schema.get("additionalProperties"), dict):
            return {key: typed(child, additional) for key, child in value.items()}
        properties = schema.get("properties", {})
        return {
            spelling: typed(child, properties.get(name, {}))
            for name, child in value.items()
            if child is not None
            for spelling in spellings(name)
        }
    if isinstance(value, str):
        match schema.get("format"):
            case "byte":
                return base64.b64decode(value)
            case "duration":
                return parse_duration(value)
            case "date" | "date-time":
                moment = datetime.fromisoformat(value.upper())
                return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return float(value) if schema.get("type") == "number" and value is not None else value


def spellings(name: str) -> tuple[str, ...]:
    if _RESERVED.fullmatch(name):
        return name, f"__{name}__"
    return (name if name.isalnum() else re.sub(r"__|[-./]", lambda found: _ESCAPES[found[0]], name),)
