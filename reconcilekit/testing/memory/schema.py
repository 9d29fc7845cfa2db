"""Pruning, defaulting and validation by a structural OpenAPI schema, as the server does for custom resources.

JSON Schema libraries know neither the pruning nor the `x-kubernetes-` extensions, and report no field paths in
the server's form.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from reconcilekit.client.errors import StatusCause
from reconcilekit.go_patterns import go_pattern
from reconcilekit.model import with_schema_defaults
from reconcilekit.testing.memory.formats import has_format
from reconcilekit.testing.memory.kinds import FREE_FORM, METADATA, STRING, UNKNOWN, Schema
from reconcilekit.testing.memory.refusals import bad_value, duplicate, missing, unsupported

_EMBEDDED = {"apiVersion": STRING, "kind": STRING, "metadata": METADATA}
_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}
_NO_VALUE = object()


def encode(value: Any) -> bytes:
    """JSON with sorted keys, so that equal values give equal bytes and `true` differs from `1`."""
    return msgspec.json.encode(value, order="sorted")


def field_schema(schema: Schema, name: str) -> Schema | None:
    """The schema of an object's field, or None if the field has no place there."""
    found: Schema | None = schema.get("properties", {}).get(name)
    if schema.get("x-kubernetes-embedded-resource") and name in _EMBEDDED:
        return _EMBEDDED[name]
    if found is not None:
        return found
    additional = schema.get("additionalProperties")
    if isinstance(additional, dict):
        return additional
    if schema.get("unknown"):
        return UNKNOWN
    return FREE_FORM if additional or schema.get("x-kubernetes-preserve-unknown-fields") else None


def pruned(value: Any, schema: Schema, unknown: list[str], path: str = "") -> Any:
    """The value without nulls, or undeclared fields, whose paths go to `unknown`."""
    if schema is FREE_FORM:
        return value
    if isinstance(value, list):
        items = schema.get("items", UNKNOWN if schema is UNKNOWN else FREE_FORM)
        return [pruned(item, items, unknown, f"{path}[{index}]") for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return int(value) if isinstance(value, float) and value.is_integer() else value
    result = {}
    for name, child in value.items():
        inner = field_schema(schema, name)
        if inner is None:
            unknown.append(_join(path, name))
        elif child is not None or inner is FREE_FORM or inner.get("nullable"):
            result[name] = child if type(child) is str else pruned(child, inner, unknown, _join(path, name))
    return result


def conform(value: Any, schema: Schema, unknown: list[str]) -> Any:
    return with_schema_defaults(pruned(value, schema, unknown), schema)


def violations(value: Any, schema: Schema, path: str = "", old: Any = _NO_VALUE) -> Iterator[StatusCause]:
    """What is wrong with a value. As on the real server, a part that equals `old` is not judged again."""
    if schema is FREE_FORM or schema is UNKNOWN or (value is None and schema.get("nullable")):
        return
    if value == old and encode(value) == encode(old):
        return
    expected = _TYPES.get(schema.get("type", ""))
    if schema.get("x-kubernetes-int-or-string"):
        expected = (int, str)
    if expected and type(value) not in expected:
        wanted = schema.get("type", "integer or string")
        yield StatusCause(reason="FieldValueTypeInvalid", field=path, message=f"must be of type {wanted}")
        return
    if "enum" in schema and value not in schema["enum"]:
        yield unsupported(path, schema["enum"])
    if isinstance(value, str):
        yield from _string_violations(value, schema, path)
    elif isinstance(value, dict):
        yield from _object_violations(value, schema, path, old if isinstance(old, dict) else {})
    elif isinstance(value, list):
        yield from _list_violations(value, schema, path)
    elif isinstance(value, int | float):
        yield from _number_violations(value, schema, path)
    yield from _combined_violations(value, schema, path)


def list_identity(item: Any, schema: Schema) -> bytes:
    """What tells an item of a `set` or `map` list from its neighbours."""
    keys = schema.get("x-kubernetes-list-map-keys")
    if not keys or not isinstance(item, dict):
        return encode(item)
    properties = schema["items"].get("properties", {})
    return encode({key: item.get(key, properties.get(key, {}).get("default")) for key in keys})


def _string_violations(value: str, schema: Schema, path: str) -> Iterator[StatusCause]:
    if len(value) > schema.get("maxLength", len(value)):
        message = f"Too long: at most {schema['maxLength']} characters"
        yield StatusCause(reason="FieldValueTooLong", field=path, message=message)
    elif len(value) < schema.get("minLength", 0):
        yield bad_value(path, f"should be at least {schema['minLength']} characters long")
    elif "pattern" in schema and not go_pattern(schema["pattern"]).search(value):
        yield bad_value(path, f"should match '{schema['pattern']}'")
    if "format" in schema and not has_format(value, schema["format"]):
        message = f"must be of type {schema['format']}, by its format"
        yield StatusCause(reason="FieldValueTypeInvalid", field=path, message=message)


def _number_violations(value: float, schema: Schema, path: str) -> Iterator[StatusCause]:
    low, high = schema.get("minimum"), schema.get("maximum")
    if low is not None and (value <= low if schema.get("exclusiveMinimum") else value < low):
        yield bad_value(path, f"{value}: the minimum is {low}")
    if high is not None and (value >= high if schema.get("exclusiveMaximum") else value > high):
        yield bad_value(path, f"{value}: the maximum is {high}")
    if "multipleOf" in schema and not (value / schema["multipleOf"]).is_integer():
        yield bad_value(path, f"{value}: should be a multiple of {schema['multipleOf']}")


def _object_violations(
    value: dict[str, Any], schema: Schema, path: str, old: dict[str, Any]
) -> Iterator[StatusCause]:
    yield from (missing(_join(path, name)) for name in schema.get("required", ()) if name not in value)
    yield from _size_violations(len(value), schema, "Properties", path)
    for name, child in value.items():
        child_schema = field_schema(schema, name)
        if child_schema is not None and not (child_schema is STRING and type(child) is str):
            yield from violations(child, child_schema, _join(path, name), old.get(name, _NO_VALUE))


def _list_violations(value: list[Any], schema: Schema, path: str) -> Iterator[StatusCause]:
    yield from _size_violations(len(value), schema, "Items", path)
    for index, item in enumerate(value):
        yield from violations(item, schema.get("items", FREE_FORM), f"{path}[{index}]")
    if schema.get("x-kubernetes-list-type") in ("set", "map") and not path.startswith("metadata."):
        seen = set()
        for index, item in enumerate(value):
            identity = list_identity(item, schema)
            if identity in seen:
                yield duplicate(f"{path}[{index}]", identity.decode())
            seen.add(identity)


def _size_violations(size: int, schema: Schema, unit: str, path: str) -> Iterator[StatusCause]:
    if size > schema.get(f"max{unit}", size):
        message = f"Too many: {size}: must have at most {schema[f'max{unit}']} items"
        yield StatusCause(reason="FieldValueTooMany", field=path, message=message)
    if size < schema.get(f"min{unit}", 0):
        yield bad_value(path, f"should have at least {schema[f'min{unit}']} items")


def _combined_violations(value: Any, schema: Schema, path: str) -> Iterator[StatusCause]:
    for part in schema.get("allOf", ()):
        yield from violations(value, part, path)
    if "anyOf" in schema and not any(_fits(value, part) for part in schema["anyOf"]):
        yield bad_value(path, "must fit at least one schema (anyOf)")
    if "oneOf" in schema and sum(_fits(value, part) for part in schema["oneOf"]) != 1:
        yield bad_value(path, "must fit exactly one schema (oneOf)")
    if "not" in schema and _fits(value, schema["not"]):
        yield bad_value(path, "must not fit the schema (not)")


def _fits(value: Any, schema: Schema) -> bool:
    return next(violations(value, schema), None) is None


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
