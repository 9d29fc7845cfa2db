"""Why the server refuses a CRD: its names, its versions, and schemas that are not structural."""

import functools
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from reconcilekit.cel.functions import go_pattern
from reconcilekit.cel.syntax import nested_loops, selections
from reconcilekit.cel.values import spellings
from reconcilekit.client.errors import StatusCause
from reconcilekit.model import Json
from reconcilekit.testing.memory import names
from reconcilekit.testing.memory.kinds import Schema, kinds_of_crd, value_at
from reconcilekit.testing.memory.refusals import NotModelledError, bad_value, forbidden, missing, unsupported
from reconcilekit.testing.memory.rules import broken_rules
from reconcilekit.testing.memory.schema import pruned, violations

Causes = Iterator[StatusCause]

_TYPES = ["array", "boolean", "integer", "number", "object", "string"]
_COLUMN_TYPES = ["boolean", "date", "integer", "number", "string"]
_UNSUPPORTED = (
    "$ref",
    "additionalItems",
    "definitions",
    "dependencies",
    "id",
    "patternProperties",
    "uniqueItems",
)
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
    approval = "api-approved.kubernetes.io"
    if re.search(r"(^|\.)(k8s|kubernetes)\.io$", group) and approval not in (
        value_at(crd, "metadata.annotations") or ()
    ):
        yield missing(f"metadata.annotations[{approval}]", "protected groups must have this annotation")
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


def _root_problems(schema: Schema, path: str) -> Causes:
    if schema.get("type", "object") != "object":
        yield bad_value(f"{path}.type", "must be object at the root")
    if set(value_at(schema, "properties.metadata.properties") or ()) - {"name", "generateName"}:
        yield forbidden(
            f"{path}.properties[metadata]", "must not specify anything other than name and generateName"
        )
    yield from _schema_problems(
        {**schema, "x-kubernetes-embedded-resource": True}, path, has_predecessor=True
    )


def _schema_problems(schema: Schema, path: str, *, has_predecessor: bool) -> Causes:
    properties, additional = schema.get("properties") or {}, schema.get("additionalProperties")
    own = list(_shape_problems(schema, path))
    if isinstance(items := schema.get("items"), dict):
        is_keyed = has_predecessor and schema.get("x-kubernetes-list-type") == "map"
        own += _schema_problems(items, f"{path}.items", has_predecessor=is_keyed)
    if isinstance(additional, dict):
        own += _schema_problems(additional, f"{path}.additionalProperties", has_predecessor=has_predecessor)
    for name, child in properties.items():
        own += _schema_problems(child, f"{path}.properties[{name}]", has_predecessor=has_predecessor)
    yield from own
    for index, rule in enumerate(schema.get("x-kubernetes-validations") or ()):
        here = f"{path}.x-kubernetes-validations[{index}].rule"
        for variable, *fields in selections(rule["rule"]):
            if variable == "oldSelf" and not has_predecessor:
                yield bad_value(here, "oldSelf cannot be used inside a list that is not of type map")
            elif variable in ("self", "oldSelf") and (name := _undefined(schema, fields)):
                yield bad_value(here, f"compilation failed: undefined field '{name}'")
        if any(all(_is_unbounded(schema, each) for each in pair) for pair in nested_loops(rule["rule"])):
            yield forbidden(here, "estimated rule cost exceeds budget; give the lists in it a maxItems")
    if schema.get("default") is not None and not own:
        with suppress(NotModelledError):  # It is raised again when an object is given this default.
            yield from _default_problems(schema, f"{path}.default")


def _shape_problems(schema: Schema, path: str) -> Causes:
    kind = schema.get("type")
    is_open = schema.get("x-kubernetes-int-or-string") or schema.get("x-kubernetes-preserve-unknown-fields")
    if not kind and not is_open:
        yield missing(f"{path}.type", "must not be empty")
    elif kind and kind not in _TYPES:
        yield unsupported(f"{path}.type", _TYPES)
    yield from (
        forbidden(f"{path}.{word}", "it is not supported") for word in _UNSUPPORTED if schema.get(word)
    )
    if schema.get("properties") and schema.get("additionalProperties", True) is not True:
        yield forbidden(
            f"{path}.additionalProperties", "additionalProperties and properties are mutual exclusive"
        )
    try:
        go_pattern(schema.get("pattern", ""))
    except ValueError as error:
        yield bad_value(f"{path}.pattern", str(error))
    if kind == "array" and not isinstance(schema.get("items"), dict):
        yield missing(f"{path}.items", "must be one schema")
    elif kind == "array":
        yield from _list_problems(schema, path)


def _list_problems(schema: Schema, path: str) -> Causes:
    items, list_type = schema["items"], schema.get("x-kubernetes-list-type")
    keys = schema.get("x-kubernetes-list-map-keys") or ()
    if (list_type == "map") != bool(keys):
        yield missing(f"{path}.x-kubernetes-list-map-keys", "a list has keys exactly if its type is map")
    if (
        list_type == "set"
        and items.get("type") == "object"
        and items.get("x-kubernetes-map-type") != "atomic"
    ):
        yield bad_value(f"{path}.items.x-kubernetes-map-type", "must be atomic as item of a set")
    for key in keys:
        field = items.get("properties", {}).get(key)
        if field is None or field.get("type") in ("array", "object"):
            yield bad_value(
                f"{path}.x-kubernetes-list-map-keys", f"{key} must be a scalar property of the items"
            )
        elif key not in items.get("required", ()) and "default" not in field:
            yield missing(
                f"{path}.items.properties[{key}].default", "a key must have a default or be required"
            )


def _default_problems(schema: Schema, path: str) -> Causes:
    unknown: list[str] = []
    default = pruned(schema["default"], schema, unknown)
    if unknown:
        yield bad_value(path, f"must not have unknown fields, such as {unknown[0]}")
    causes = list(violations(default, schema, path))
    yield from causes or (
        bad_value(path, each.message) for each in broken_rules(default, default, schema, [])
    )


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
