"""Defaults and checks for a class's variables. Their schemas are OpenAPI, as in a CRD."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from jsonschema import Draft4Validator, FormatChecker, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match

from reconcilekit.controllers.machine.api import ClusterClass, Topology, Variable
from reconcilekit.controllers.machine.topology.formats import UNCHECKABLE, has_format
from reconcilekit.controllers.machine.topology.json_values import identity_of, values_in
from reconcilekit.controllers.machine.topology.state import TopologyError, entries_of
from reconcilekit.controllers.machine.topology.variable_rules import RULES, check_rules, compiled
from reconcilekit.go_patterns import go_pattern
from reconcilekit.model import Json, with_schema_defaults

_MOST_VALUES = 20_000
# Nothing else is passed on, least of all a $ref, which could name an address.
_KEYWORDS = (
    *("type", "enum", "pattern", "format", "uniqueItems", "required", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
)


def _format(_validator: object, name: str, value: object, _schema: object) -> Iterator[ValidationError]:
    if isinstance(value, str) and not has_format(value, name):
        yield ValidationError(name)


def _pattern(_validator: object, pattern: str, value: object, _schema: object) -> Iterator[ValidationError]:
    if isinstance(value, str) and not go_pattern(pattern).search(value):
        yield ValidationError(pattern)


def _unique(_validator: object, _wanted: bool, value: object, _schema: object) -> Iterator[ValidationError]:
    if isinstance(value, list) and len(set(map(identity_of, value))) < len(value):
        yield ValidationError("uniqueItems")


# The library's own take exponential and quadratic time.
_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft4Validator, {"format": _format, "pattern": _pattern, "uniqueItems": _unique}
)


def schemas_of(cluster_class: ClusterClass) -> dict[str, Json]:
    """Each variable's schema. Raises `TopologyError` if a definition cannot be used."""
    schemas: dict[str, Json] = {}
    for definition in cluster_class.spec.variables:
        name, schema = definition.name, definition.schema.open_api_v3_schema
        if name == "builtin" or name in schemas:
            raise TopologyError(f"the variable name {name} is reserved, or is defined twice; choose another")
        try:
            Draft4Validator.check_schema(_as_json_schema(schema), format_checker=FormatChecker(()))
        except (SchemaError, AttributeError, KeyError, TypeError, RecursionError) as error:
            raise TopologyError(
                f"the schema of variable {name} is malformed: {getattr(error, 'message', error)}"
            ) from None
        except TopologyError as error:
            raise TopologyError(f"the schema of variable {name} cannot be used: {error}") from None
        schemas[name] = schema
    return schemas


def complete_variables(topology: Topology, cluster_class: ClusterClass) -> None:
    """Fill the defaults into the topology, and check all its values. Raises `TopologyError`."""
    schemas, given = schemas_of(cluster_class), values_of(topology.variables)
    for definition in cluster_class.spec.variables:
        name = definition.name
        if name not in given and "default" in schemas[name]:
            topology.variables.append(Variable(name=name, value=schemas[name]["default"]))
        elif name not in given and definition.required:
            raise TopologyError(f"the variable {name} is required; add it to spec.topology.variables")
    parts, room = (
        [topology.control_plane.variables, *(one.variables for one in entries_of(topology).values())],
        _MOST_VALUES,
    )
    for variable in [*topology.variables, *(one for part in parts for one in part.overrides)]:
        if variable.name not in schemas:
            raise TopologyError(
                f"ClusterClass {cluster_class.metadata.name} defines no variable {variable.name}"
            )
        room -= sum(1 for _ in islice(values_in(variable.value), room + 1))
        if room < 0:
            raise TopologyError(f"with {variable.name}, the variables have over {_MOST_VALUES:,} values")
        try:
            variable.value = with_schema_defaults(variable.value, schemas[variable.name])
            _check(variable, schemas[variable.name])
            check_rules(variable.name, variable.value, schemas[variable.name])
        except RecursionError:
            raise TopologyError(f"the variable {variable.name} is nested too deep") from None


def values_of(variables: Sequence[Variable]) -> Json:
    return {variable.name: variable.value for variable in variables}


def _check(variable: Variable, schema: Json) -> None:
    if error := best_match(islice(_Validator(_as_json_schema(schema)).iter_errors(variable.value), 100)):
        # The library's own message would quote the value, which may be a secret; these two quote only keys.
        names_keys = error.validator in ("required", "additionalProperties")
        problem = (
            error.message if names_keys else f"it must satisfy {error.validator}: {error.validator_value}"
        )
        raise TopologyError(f"the variable {variable.name}{error.json_path[1:]} is invalid: {problem}")


def _is_set(value: object) -> bool:
    # JSON Schema refuses an empty list, and even a false `exclusiveMinimum` without a `minimum`.
    return value is not False and value not in (None, [])


def _as_json_schema(schema: Mapping[str, Any], *, is_closed: bool = True) -> Json:
    """Unknown fields are refused, except inside `allOf` and its like, which describe only some of them."""
    result = {key: schema[key] for key in _KEYWORDS if _is_set(schema.get(key))}
    if result.get("format", "").replace("-", "") in UNCHECKABLE:
        raise TopologyError(f"the format {result['format']} is not supported; use a pattern")
    try:
        go_pattern(result.get("pattern", ""))
    except ValueError:
        raise TopologyError(
            f"the pattern {result['pattern']} is no regular expression in Go's syntax"
        ) from None
    for rule in schema.get(RULES, ()):
        compiled(rule)
    if schema.get("x-kubernetes-int-or-string"):
        result["type"] = ["integer", "string"]
    result["properties"] = {
        key: _as_json_schema(one, is_closed=is_closed) for key, one in schema.get("properties", {}).items()
    }
    for key in ("items", "additionalProperties"):
        if key in schema:
            result[key] = (
                schema[key]
                if isinstance(schema[key], bool)
                else _as_json_schema(schema[key], is_closed=is_closed)
            )
    if (
        is_closed
        and schema.get("type") == "object"
        and not schema.get("x-kubernetes-preserve-unknown-fields")
    ):
        result.setdefault("additionalProperties", False)
    for key in ("allOf", "anyOf", "oneOf"):
        if schema.get(key):
            result[key] = [_as_json_schema(one, is_closed=False) for one in schema[key]]
    if "not" in schema:
        result["not"] = _as_json_schema(schema["not"], is_closed=False)
    return result
