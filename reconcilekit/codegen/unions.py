"""The schema of a union. A CRD gives each place one shape, and allows only checks of values under `anyOf`."""

import json
from collections.abc import Sequence

from reconcilekit.codegen.keywords import ANY_OBJECT, ANYTHING, INT_OR_STRING, PRESERVE_UNKNOWN, RULES, Schema

_BOUNDS = {f"{end}{what}" for end in ("min", "max") for what in ("imum", "Items", "Length", "Properties")}
_VALUE_CHECKS = _BOUNDS | {"enum", "exclusiveMaximum", "exclusiveMinimum", "format", "multipleOf", "pattern"}


def one_of(choices: Sequence[Schema]) -> Schema:
    """Raises `TypeError` for a CEL rule that could not be kept to its own member."""
    if all(choice == choices[0] for choice in choices):
        return choices[0]
    kinds = {choice.get("type") for choice in choices}
    schema = ANYTHING
    if kinds == {"integer", "string"}:
        schema = INT_OR_STRING
    elif kinds == {"integer", "number"}:
        schema = {"type": "number"}
    elif kinds == {"object"}:
        return _one_of_objects(choices)
    elif kinds == {"array"}:
        return {"type": "array", "items": one_of([choice["items"] for choice in choices])}
    elif kinds in ({"string"}, {"integer"}, {"number"}, {"boolean"}):
        schema = {"type": choices[0]["type"]}
    if all("enum" in choice for choice in choices):
        values = {json.dumps(value): value for choice in choices for value in choice["enum"]}
        return schema | {"enum": list(values.values())}
    return schema


def _one_of_objects(choices: Sequence[Schema]) -> Schema:
    if all("additionalProperties" in choice for choice in choices):
        return {
            "type": "object",
            "additionalProperties": one_of([c["additionalProperties"] for c in choices]),
        }
    if any(choice.keys() & {"additionalProperties", PRESERVE_UNKNOWN} for choice in choices):
        return ANY_OBJECT
    properties, own = {}, [choice.get("properties", {}) for choice in choices]
    for name in {name: None for each in own for name in each}:
        variants = [each[name] for each in own if name in each]
        # A default would be written into the other members too.
        is_shared = len(variants) == len(choices) and all(each == variants[0] for each in variants)
        properties[name] = one_of([each if is_shared else _without(each, "default") for each in variants])
    schema: Schema = {"type": "object", "properties": properties}
    if rules := [rule for choice in choices for rule in _rules_of(choice, choices, properties)]:
        schema[RULES] = rules
    branches = [_checks(choice, schema) for choice in choices]
    return schema | {"anyOf": branches} if all(branches) else schema


def _checks(member: Schema, union: Schema) -> Schema:
    """What a member demands of a value that the union's own schema does not."""
    checks = {key: value for key, value in member.items() if key in _VALUE_CHECKS and union.get(key) != value}
    if required := [name for name in member.get("required", ()) if name not in union.get("required", ())]:
        checks["required"] = required
    shared = union.get("properties", {})
    inner = {
        name: _checks(each, shared[name])
        for name, each in member.get("properties", {}).items()
        if name in shared
    }
    if inner := {name: each for name, each in inner.items() if each}:
        checks["properties"] = inner
    if "items" in member and "items" in union and (items := _checks(member["items"], union["items"])):
        checks["items"] = items
    return checks


def _rules_of(member: Schema, choices: Sequence[Schema], merged: Schema) -> list[Schema]:
    own = member.get("properties", {})
    for name, each in own.items():
        if each.get(RULES, []) != merged[name].get(RULES, []) and each.get("type") != "object":
            raise TypeError(f"the members of a union have different rules for {name}; put them on the models")
    if RULES not in member:
        return []
    others = [choice.get("properties", {}) for choice in choices if choice is not member]
    for name, each in own.items():
        taken = [value for other in others for value in other.get(name, {}).get("enum", ())]
        is_tag = "enum" in each and all("enum" in other.get(name, {}) for other in others)
        if is_tag and not any(value in taken for value in each["enum"]):
            test = f"has(self.{name}) && self.{name} in {json.dumps(each['enum'])}"
        elif name in member.get("required", ()) and not any(name in other for other in others):
            test = f"has(self.{name})"
        else:
            continue
        return [rule | {"rule": f"!({test}) || ({rule['rule']})"} for rule in member[RULES]]
    raise TypeError(
        "a member of a union has rules, so it needs a Literal field that tells it from the others"
    )


def _without(schema: Schema, keyword: str) -> Schema:
    return {key: value for key, value in schema.items() if key != keyword}
