"""The structural schema of a model: every type spelled out in place, as a CRD demands."""

import enum
import inspect
import re
import types
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal, Union, get_args, get_origin
from uuid import UUID

import attrs

from reconcilekit.codegen.docstrings import AttributeDocstrings
from reconcilekit.codegen.keywords import (
    ANY_OBJECT,
    ANYTHING,
    INT_OR_STRING,
    LIST_MAP_KEYS,
    LIST_TYPE,
    MAP_TYPE,
    RULES,
    Schema,
)
from reconcilekit.codegen.unions import one_of
from reconcilekit.model import Condition, Model, ObjectMeta, Quantity, Resource, Rule, with_schema_defaults
from reconcilekit.model.base import ModelField, fields_of
from reconcilekit.model.codecs import copy_json
from reconcilekit.model.factories import is_built_in
from reconcilekit.model.fields import camel_case
from reconcilekit.model.hints import SEQUENCES, literal_values
from reconcilekit.model.location import Root

RULE_KEYWORDS = {each.name: camel_case(each.name) for each in attrs.fields(Rule) if each.kw_only}

_NUMBER = r"([0-9]+(\.[0-9]*)?|\.[0-9]+)"
_TEXT: Schema = {"type": "string"}
_SIMPLE: dict[Any, Schema] = {
    Any: ANYTHING,
    str: _TEXT,
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    bytes: {"type": "string", "format": "byte"},
    datetime: {"type": "string", "format": "date-time"},
    date: {"type": "string", "format": "date"},
    UUID: {"type": "string", "format": "uuid"},
    # The patterns keep out what a reconciler could not read.
    timedelta: {"type": "string", "pattern": rf"^[+-]?(0|({_NUMBER}(ns|us|µs|ms|s|m|h))+)$"},
    Quantity: INT_OR_STRING | {"pattern": rf"^[+-]?{_NUMBER}([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$"},
    # Inside a template, the metadata that its author chooses.
    ObjectMeta: {
        "type": "object",
        "properties": {
            **dict.fromkeys(["name", "generateName", "namespace"], _TEXT),
            **{key: {"type": "object", "additionalProperties": _TEXT} for key in ("labels", "annotations")},
            "finalizers": {"type": "array", "items": _TEXT},
        },
    },
}


def schema_of(cls: type[Model]) -> Schema:
    """The schema of `cls` as the root of a document."""
    # In the copy no part occurs twice, so it is safe to edit and YAML writes no aliases.
    schema: Schema = copy_json(_Builder().model(cls, ()))
    return schema


class _Builder:
    def __init__(self) -> None:
        self._docstrings = AttributeDocstrings()

    def model(self, cls: type[Model], enclosing: tuple[type, ...]) -> Schema:
        # A schema cannot refer to itself, so below the first level the server keeps whatever it is given.
        if cls in enclosing:
            return ANY_OBJECT
        if issubclass(cls, Resource) and cls._definition is None:
            return ANY_OBJECT | {"x-kubernetes-embedded-resource": True}
        fields = fields_of(cls)
        properties = {each.wire_name: self._field(each, (*enclosing, cls)) for each in fields}
        if issubclass(cls, Resource):
            properties = {"apiVersion": _TEXT, "kind": _TEXT} | properties
            if not enclosing:  # the server has its own schema for an object's own metadata
                properties["metadata"] = _merged({"type": "object"}, cls._fields["metadata"].options.schema)
        parts = {
            "description": inspect.cleandoc(cls.__doc__ or "").strip(),
            "type": "object",
            "properties": properties,
            "required": [each.wire_name for each in fields if each.is_required],
            RULES: _rules(cls._rules),
        }
        return {key: value for key, value in parts.items() if value}

    def _field(self, declared: ModelField, enclosing: tuple[type, ...]) -> Schema:
        codec = declared.codec  # raises for a type that JSON cannot hold, and names the field
        schema = self._type(declared.type, enclosing)
        # None leaves a field out, so only items and values are ever null.
        schema = _merged(schema, {"nullable": None})
        if None in schema.get("enum", ()):
            schema = schema | {"enum": [value for value in schema["enum"] if value is not None]}
        if description := self._docstrings.find(declared.owner, declared.name):
            schema = schema | {"description": description}
        if rules := _rules(declared.options.rules):
            schema = _merged(schema, {RULES: rules})
        if LIST_TYPE in declared.options.schema:
            schema = _merged(schema, {LIST_MAP_KEYS: None})
        schema = _as_usable_list(_merged(schema, declared.options.schema), declared)
        is_published = declared.has_default and not declared.varies and not declared.is_required
        if not is_published or "default" in declared.options.schema or (value := declared.default()) is None:
            return schema
        default = codec.encode(value, ((None, Root(declared.owner.__name__)), declared.wire_name))
        # The server checks a default against the rules before it fills in the defaults inside it.
        filled = with_schema_defaults(default, schema)
        if isinstance(value, Model) and default.keys() <= {"apiVersion", "kind"}:
            is_wanted = _stands_in_for_absence(declared, filled, schema)
        else:
            # These only say how absence reads; stored, they would have to pass the field's own limits.
            is_wanted = default not in ("", [], {})
        return schema | {"default": filled} if is_wanted else schema

    def _type(self, hint: Any, enclosing: tuple[type, ...]) -> Schema:
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if origin is Annotated:
            return self._type(arguments[0], enclosing)
        if origin in (Union, types.UnionType):
            choices = [self._type(each, enclosing) for each in arguments if each is not type(None)]
            schema = one_of(choices)
            if len(choices) == len(arguments):
                return schema
            return (
                schema | {"nullable": True} | ({"enum": [*schema["enum"], None]} if "enum" in schema else {})
            )
        if origin is Literal:
            return _enumeration(literal_values(hint))
        if origin in SEQUENCES:
            schema = {"type": "array", "items": self._type(arguments[0] if arguments else Any, enclosing)}
            if origin in (set, frozenset):
                return schema | {LIST_TYPE: "set"}
            return schema | ({LIST_TYPE: "map", LIST_MAP_KEYS: ["type"]} if arguments == (Condition,) else {})
        if origin is dict:
            if arguments[1:] in ((), (Any,)):
                return ANY_OBJECT
            return {"type": "object", "additionalProperties": self._type(arguments[1], enclosing)}
        if hint in _SIMPLE:
            return _SIMPLE[hint]
        if issubclass(hint, enum.Enum):
            return _enumeration(member.value for member in hint)
        return self.model(hint, enclosing)


def _stands_in_for_absence(declared: ModelField, filled: Schema, schema: Schema) -> bool:
    """Whether an omitted part needs a default, for the defaults and rules inside it, and surely can have one."""
    owner, rules = declared.owner, [each["rule"] for each in schema.get(RULES, ())]
    is_status = issubclass(owner, Resource) and declared.name == "status"
    is_imported = "__crd__" in vars(owner)
    if is_status or is_imported or is_built_in(owner) or isinstance(declared.default(), Resource):
        return False
    return (
        bool(filled or any("oldSelf" in rule for rule in rules))
        and set(schema.get("required", ())) <= filled.keys()
        and len(filled) >= schema.get("minProperties", 0)
        and not schema.keys() & {"allOf", "anyOf", "oneOf", "not"}
        and not any(_may_demand_more(rule, filled) for rule in rules)
    )


def _may_demand_more(rule: str, filled: Schema) -> bool:
    """A default that fails a rule, such as "one of git and s3", would get the whole CRD refused."""
    guard = re.match(r"\s*!has\((?:self|oldSelf)\.(\w+)\)\s*\|\|", rule)
    if guard and guard[1] not in filled:
        return False
    rule = re.sub(r"has\((self|oldSelf)\.(\w+)\)\s*==\s*has\((self|oldSelf)\.\2\)", "", rule)
    return any(name not in filled for name in re.findall(r"\b(?:self|oldSelf)\.\??(\w+)", rule))


def _enumeration(values: Iterable[Any]) -> Schema:
    return one_of([_SIMPLE[type(value)] | {"enum": [value]} for value in values if value is not None])


def _as_usable_list(schema: Schema, declared: ModelField) -> Schema:
    """The server demands that a set's items are atomic, and that a list map's keys are required or defaulted."""
    if schema.get(LIST_TYPE) == "set":
        atomic = {"object": {MAP_TYPE: "atomic"}, "array": {LIST_TYPE: "atomic", LIST_MAP_KEYS: None}}
        return _merged(schema, {"items": atomic.get(schema.get("items", {}).get("type"), {})})
    if schema.get(LIST_TYPE) == "map" and not schema.get(LIST_MAP_KEYS):
        raise TypeError(f"{declared.owner.__name__}.{declared.name}: a list of type map needs list_map_keys")
    for key in schema.get(LIST_MAP_KEYS, ()):
        items = schema.get("items", {})
        if key not in items.get("properties", ()):
            raise TypeError(
                f"{declared.owner.__name__}.{declared.name}: list_map_keys names {key!r}, but the wire names "
                f"of its items' fields are {list(items.get('properties', ()))}"
            )
        required = items.get("required", [])
        if key not in required and "default" not in items["properties"][key]:
            schema = _merged(schema, {"items": {"required": [*required, key]}})
    return schema


def _rules(rules: Iterable[Rule]) -> list[Schema]:
    return [
        {camel_case(name): value for name, value in attrs.asdict(rule).items() if value is not None}
        for rule in rules
    ]


def _merged(schema: Schema, keywords: Schema) -> Schema:
    """`keywords` laid over `schema`: nested schemas merge, rules add up, and None removes a keyword."""
    merged = dict(schema)
    for key, value in keywords.items():
        if value is None:
            merged.pop(key, None)
        elif key == RULES:
            merged[key] = [*schema.get(key, ()), *value]
        elif key == "properties":
            own = schema.get(key, {})
            merged[key] = own | {name: _merged(own.get(name, {}), each) for name, each in value.items()}
        elif key in ("items", "additionalProperties") and isinstance(value, dict):
            merged[key] = _merged(schema.get(key, {}), value)
        else:
            merged[key] = value
    return merged
