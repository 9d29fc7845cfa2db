"""Why the server refuses a CRD: its names, its versions, and schemas that are not structural."""

import functools
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from reconcilekit.cel.syntax import nested_loops, selections
from reconcilekit.cel.values import spellings
from reconcilekit.client.errors import StatusCause
from reconcilekit.codegen.validity import schema_problems
from reconcilekit.model import Json
from reconcilekit.testing.crds import APPROVAL, needs_approval
from reconcilekit.testing.memory import names
from reconcilekit.testing.memory.kinds import Schema, kinds_of_crd, value_at
from reconcilekit.testing.memory.refusals import NotModelledError, bad_value, forbidden, missing, unsupported
from reconcilekit.testing.memory.rules import broken_rules

Causes = Iterator[StatusCause]

_COLUMN_TYPES = ["boolean", "date", "integer", "number", "string"]
_ENVELOPE = ("apiVersion", "kind", "metadata")


def crd_problems(crd: Mapping[str, Any]) -> tuple[StatusCause, ...]:
    return _remembered(msgspec.json.encode(dict(crd)))


@functools.lru_cache(maxsize=64)
def _remembered(text: bytes) -> tuple[StatusCause, ...]:
    # Checking a large CRD takes longer than a whole test.
    crd = msgspec.json.decode(text)
    try:
        kinds_of_crd(crd)
        return tuple(_problems(crd))
    except KeyError as error:
        return (missing(error.args[0]),)


def _problems(crd: Json) -> Causes:
    spec = crd["spec"]
    group, versions = spec["group"], spec["versions"]
    if value_at(crd, "metadata.name") != f"{spec['names']['plural']}.{group}":
        yield bad_value("metadata.name", 'must be spec.names.plural + "." + spec.group')
    if "." not in group or not names.SUBDOMAIN.fits(group):
        yield bad_value("spec.group", "should be a domain with at least one dot")
    if needs_approval(group) and APPROVAL not in (value_at(crd, "metadata.annotations") or ()):
        yield missing(f"metadata.annotations[{APPROVAL}]", "protected groups must have this annotation")
    yield from names.LETTER_FIRST_LABEL.problems(spec["names"]["plural"], "spec.names.plural")
    if spec["scope"] not in ("Cluster", "Namespaced"):
        yield unsupported("spec.scope", ["Cluster", "Namespaced"])
    if sum(version["storage"] for version in versions) != 1:
        yield bad_value("spec.versions", "must have exactly one version marked as storage version")
    if len({version["name"] for version in versions}) < len(versions):
        yield bad_value("spec.versions", "must contain unique version names")
    for index, version in enumerate(versions):
        path = f"spec.versions[{index}]"
        yield from names.LETTER_FIRST_LABEL.problems(version["name"], f"{path}.name")
        for number, column in enumerate(version.get("additionalPrinterColumns") or ()):
            if column["type"] not in _COLUMN_TYPES:
                yield unsupported(f"{path}.additionalPrinterColumns[{number}].type", _COLUMN_TYPES)
            if not column["jsonPath"].startswith("."):
                yield bad_value(
                    f"{path}.additionalPrinterColumns[{number}].jsonPath", "must start with a dot"
                )
        schema = version["schema"]["openAPIV3Schema"]
        for number, field in enumerate(version.get("selectableFields") or ()):
            if _undefined(schema, field["jsonPath"].split(".")[1:]):
                yield bad_value(f"{path}.selectableFields[{number}].jsonPath", "is not a field of the schema")
        yield from _root_problems(schema, f"{path}.schema.openAPIV3Schema")


def _root_problems(schema: Json, path: str) -> Causes:
    if schema.get("type", "object") != "object":
        yield bad_value(f"{path}.type", "must be object at the root")
    if set(value_at(schema, "properties.metadata.properties") or ()) - {"name", "generateName"}:
        yield forbidden(
            f"{path}.properties[metadata]", "must not specify anything other than name and generateName"
        )
    if problems := [bad_value(path, problem) for problem in schema_problems(schema)]:
        yield from problems
    else:
        yield from _rule_problems(
            {**schema, "x-kubernetes-embedded-resource": True}, path, has_predecessor=True
        )


def _rule_problems(schema: Schema, path: str, *, has_predecessor: bool) -> Causes:
    properties, additional = schema.get("properties") or {}, schema.get("additionalProperties")
    if isinstance(items := schema.get("items"), dict):
        list_type = schema.get("x-kubernetes-list-type")
        yield from _rule_problems(
            items, f"{path}.items", has_predecessor=has_predecessor and list_type == "map"
        )
        if (list_type, items.get("type")) == ("set", "object") and items.get(
            "x-kubernetes-map-type"
        ) != "atomic":
            yield bad_value(f"{path}.items.x-kubernetes-map-type", "must be atomic as item of a set")
    if isinstance(additional, dict):
        yield from _rule_problems(additional, f"{path}.additionalProperties", has_predecessor=has_predecessor)
    for name, child in properties.items():
        yield from _rule_problems(child, f"{path}.properties[{name}]", has_predecessor=has_predecessor)
    for index, rule in enumerate(schema.get("x-kubernetes-validations") or ()):
        here = f"{path}.x-kubernetes-validations[{index}].rule"
        for variable, *fields in selections(rule["rule"]):
            if variable == "oldSelf" and not has_predecessor:
                yield bad_value(here, "oldSelf cannot be used inside a list that is not of type map")
            elif variable in ("self", "oldSelf") and (name := _undefined(schema, fields)):
                yield bad_value(here, f"compilation failed: undefined field '{name}'")
        if any(all(_is_unbounded(schema, each) for each in pair) for pair in nested_loops(rule["rule"])):
            yield forbidden(here, "estimated rule cost exceeds budget; give the lists in it a maxItems")
    if (default := schema.get("default")) is not None:
        with suppress(NotModelledError):  # It is raised again when an object is given this default.
            broken = broken_rules(default, default, schema, [])
            yield from (bad_value(f"{path}.default", each.message) for each in broken)


def _is_unbounded(schema: Schema, selection: list[str]) -> bool:
    variable, *fields = selection
    for name in fields:
        schema = schema.get("properties", {}).get(name, {})
    return variable in ("self", "oldSelf") and schema.get("type") == "array" and "maxItems" not in schema


def _undefined(schema: Schema, fields: list[str]) -> str | None:
    for name in fields:
        is_envelope = schema.get("x-kubernetes-embedded-resource") and name in _ENVELOPE
        if schema.get("type") != "object" or schema.get("additionalProperties") or is_envelope:
            return None
        known = {each: one for key, one in schema.get("properties", {}).items() for each in spellings(key)}
        if name not in known:
            return name
        schema = known[name]
    return None
