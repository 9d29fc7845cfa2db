"""The structural schema of a model: every type spelled out in place, as a CRD demands."""

import enum
import inspect
import types
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin

import attrs

from reconcilekit.codegen.docstrings import AttributeDocstrings
from reconcilekit.model import Condition, Model, ObjectMeta, Quantity, Resource, Rule
from reconcilekit.model.base import ModelField, fields_of
from reconcilekit.model.codecs import copy_json
from reconcilekit.model.fields import camel_case
from reconcilekit.model.location import Root

Schema: TypeAlias = dict[str, Any]

LIST_MAP_KEYS = "x-kubernetes-list-map-keys"
LIST_TYPE = "x-kubernetes-list-type"
PRESERVE_UNKNOWN = "x-kubernetes-preserve-unknown-fields"
RULES = "x-kubernetes-validations"
RULE_KEYWORDS = {each.name: camel_case(each.name) for each in attrs.fields(Rule) if each.kw_only}
INT_OR_STRING: Schema = {
    "anyOf": [{"type": "integer"}, {"type": "string"}],
    "x-kubernetes-int-or-string": True,
}

_NUMBER = r"([0-9]+(\.[0-9]*)?|\.[0-9]+)"
_TEXT: Schema = {"type": "string"}
_SIMPLE: dict[Any, Schema] = {
    Any: {PRESERVE_UNKNOWN: True},
    str: _TEXT,
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    bytes: {"type": "string", "format": "byte"},
    datetime: {"type": "string", "format": "date-time"},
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
_ANY_OBJECT: Schema = {"type": "object", PRESERVE_UNKNOWN: True}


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
            return _ANY_OBJECT
        if issubclass(cls, Resource) and cls._definition is None:
            return _ANY_OBJECT | {"x-kubernetes-embedded-resource": True}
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
            "required": [each.wire_name for each in fields if _is_required(each)],
            RULES: _rules(cls._rules),
        }
        return {key: value for key, value in parts.items() if value}

    def _field(self, declared: ModelField, enclosing: tuple[type, ...]) -> Schema:
        codec = declared.codec  # raises for a type that JSON cannot hold, and names the field
        schema = self._type(declared.type, enclosing)
        if declared.has_default:
            schema = {key: value for key, value in schema.items() if key != "nullable"}
        if description := self._docstrings.find(declared.owner, declared.name):
            schema = schema | {"description": description}
        is_published = declared.has_default and not declared.varies and not _is_required(declared)
        if is_published and (value := declared.default()) is not None:
            default = codec.encode(value, ((None, Root(declared.owner.__name__)), declared.wire_name))
            # These only say how absence reads; stored, they would have to pass the field's own limits.
            empty_kind = isinstance(value, Resource) and default.keys() <= {"apiVersion", "kind"}
            if default not in ("", [], {}) and not empty_kind:
                schema = schema | {"default": default}
        if rules := _rules(declared.options.rules):
            schema = _merged(schema, {RULES: rules})
        if LIST_TYPE in declared.options.schema:
            schema = _merged(schema, {LIST_MAP_KEYS: None})
        return _with_usable_keys(_merged(schema, declared.options.schema), declared)

    def _type(self, hint: Any, enclosing: tuple[type, ...]) -> Schema:
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if origin is Annotated:
            return self._type(arguments[0], enclosing)
        if origin in (Union, types.UnionType):
            choices = [self._type(each, enclosing) for each in arguments if each is not type(None)]
            return _one_of(choices) | ({"nullable": True} if len(choices) < len(arguments) else {})
        if origin is Literal:
            return _enumeration(arguments)
        if origin is list:
            schema = {"type": "array", "items": self._type(arguments[0] if arguments else Any, enclosing)}
            return schema | ({LIST_TYPE: "map", LIST_MAP_KEYS: ["type"]} if arguments == (Condition,) else {})
        if origin is dict:
            if arguments[1:] in ((), (Any,)):
                return _ANY_OBJECT
            return {"type": "object", "additionalProperties": self._type(arguments[1], enclosing)}
        if hint in _SIMPLE:
            return _SIMPLE[hint]
        if issubclass(hint, enum.Enum):
            return _enumeration(member.value for member in hint)
        return self.model(hint, enclosing)


def _is_required(declared: ModelField) -> bool:
    return not declared.has_default if declared.options.required is None else declared.options.required


def _enumeration(values: Iterable[Any]) -> Schema:
    return _one_of([_SIMPLE[type(value)] | {"enum": [value]} for value in values if value is not None])


def _one_of(choices: Sequence[Schema]) -> Schema:
    """A structural schema has one type, so most unions can only be left open."""
    if len(choices) == 1:
        return choices[0]
    kinds = {choice.get("type") for choice in choices}
    schema = _SIMPLE[Any]
    if kinds == {"integer", "string"}:
        schema = INT_OR_STRING
    elif kinds == {"integer", "number"}:
        schema = _SIMPLE[float]
    elif kinds == {"object"}:
        schema = _ANY_OBJECT
    elif kinds in ({"string"}, {"integer"}, {"number"}, {"boolean"}):
        schema = {"type": choices[0]["type"]}
    if all("enum" in choice for choice in choices):
        return schema | {"enum": [value for choice in choices for value in choice["enum"]]}
    return schema


def _with_usable_keys(schema: Schema, declared: ModelField) -> Schema:
    """The server demands that each key of a list map is required or has a default."""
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
