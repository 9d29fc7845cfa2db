"""Turns the schemas of one module into model classes.

What an annotation cannot say goes into `field(...)`, so that a CRD made from the result validates alike.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import attrs

from reconcilekit.codegen.keywords import (
    INT_OR_STRING,
    LIST_MAP_KEYS,
    LIST_TYPE,
    PRESERVE_UNKNOWN,
    RULES,
    Schema,
)
from reconcilekit.codegen.names import class_name, field_name
from reconcilekit.codegen.schema import RULE_KEYWORDS, schema_of
from reconcilekit.codegen.source import (
    IMPORTED_NAMES,
    Code,
    call,
    class_source,
    docstring,
    literal,
    statement,
)
from reconcilekit.model import Condition, LabelSelector, Model, Resource
from reconcilekit.model.base import fields_of
from reconcilekit.model.fields import camel_case

# In a class body, a field hides the type or function of its name from the lines below it.
_HIDDEN_BY_A_FIELD = {"bool", "bytes", "datetime", "dict", "field", "float", "int", "list", "self", "str"}
_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
_ZEROS = {"str": "", "int": 0, "float": 0.0, "bool": False}
_STRING_FORMATS = {"date-time": "datetime", "byte": "bytes"}
_FIELD_OPTIONS = {
    camel_case(option): option
    for option in (
        "minimum",
        "maximum",
        "min_length",
        "max_length",
        "pattern",
        "format",
        "min_items",
        "max_items",
    )
} | {LIST_TYPE: "list_type", LIST_MAP_KEYS: "list_map_keys"}


@attrs.frozen
class Type:
    """An annotation, and the keywords of its schema that it does not imply."""

    annotation: str
    keywords: Schema = attrs.field(factory=dict)
    shape: Literal["scalar", "collection", "object"] = "scalar"
    empty: Code | None = None
    """The factory of an empty value."""
    plain: bool = False
    """Whether its JSON is also its Python value."""


@attrs.frozen
class Place:
    """Where a schema stands. An object there becomes a class of this `name`."""

    name: str
    wire_name: str = ""
    is_item: bool = False
    is_top: bool = False
    starts_empty: bool = False
    """Whether it is a status, or a required part of one, which a new object lacks."""


class Field(NamedTuple):
    source: str
    description: str


class Translator:
    """Collects classes, each after those that it uses."""

    def __init__(self, *, descriptions: bool) -> None:
        self.classes: dict[str, str] = {}
        self.modules: dict[str, str] = {}
        """The modules of other groups that the classes name, by their aliases."""
        self._descriptions = descriptions
        self._taken = set(IMPORTED_NAMES)

    def claim(self, wanted: str) -> str:
        """A class name that nothing else in the module has."""
        name = class_name(wanted, self._taken)
        self._taken.add(name)
        return name

    def add_resource(
        self,
        name: str,
        schema: Schema,
        api_version: str,
        options: Mapping[str, Any],
        leftovers: Schema | None = None,
    ) -> None:
        properties = dict(schema.get("properties") or {})
        for implied in ("apiVersion", "kind"):
            properties.pop(implied, None)
        limits = properties.pop("metadata", {}).get("properties")
        fields = self._described(self._fields(name, {**schema, "properties": properties}, Resource))
        extras: Schema = {"schema": {"properties": limits}} if limits else {}
        if "metadata" in (schema.get("required") or ()):
            extras["required"] = True
        if extras:
            fields.insert(0, statement("metadata: ObjectMeta = field", factory=Code("ObjectMeta"), **extras))
        if leftovers is not None:
            fields.insert(0, f"__crd__: ClassVar[dict[str, Any]] = {literal(leftovers)}\n")
        decorator = statement("@resource", api_version, **options, **_rules(schema))
        self.classes[name] = class_source(decorator, name, "Resource", self._description(schema), fields)

    def add_model(self, name: str, fields: list[Field], description: str) -> None:
        self.classes[name] = class_source("@model", name, "Model", description, self._described(fields))

    def class_for(self, schema: Schema, place: Place) -> str:
        """The name of the class for an object with properties."""
        name = self.claim(place.name)
        self.add_model(name, self._fields(name, schema, Model), self._class_description(schema, place))
        return name

    def type_of(self, schema: Schema, place: Place) -> Type:
        keywords = {key: value for key, value in schema.items() if key not in ("type", "description")}
        if schema.get("x-kubernetes-int-or-string"):
            keywords = {key: value for key, value in keywords.items() if INT_OR_STRING.get(key) != value}
            if "[KMGTPE]i" in keywords.get("pattern", ""):
                return Type("Quantity", _without(keywords, "pattern"))
            return Type("int | str", keywords, plain=True)
        match schema.get("type"):
            case "object" if schema.get("properties"):
                keywords = _without(keywords, "properties", "required")
                annotation = _shared_model(schema) or self.class_for(schema, place)
                return Type(annotation, keywords, "object", Code(annotation))
            case "object" if isinstance(schema.get("additionalProperties"), dict):
                return self._collection("dict[str, {}]", "additionalProperties", keywords, place, "Value")
            case "object":
                if not keywords.pop(PRESERVE_UNKNOWN, False):
                    keywords[PRESERVE_UNKNOWN] = None
                return Type("dict[str, Any]", keywords, "collection", Code("dict"), plain=True)
            case "array":
                return self._collection("list[{}]", "items", keywords, place, "Item")
            case "string" if schema.get("format") in _STRING_FORMATS:
                return Type(_STRING_FORMATS[keywords.pop("format")], keywords)
            # An enumeration stays a plain value, so that one which its owner adds later can be read.
            case str(scalar) if scalar in _SCALARS:
                return Type(_SCALARS[scalar], keywords, plain=True)
        return Type("Any", _without(keywords, PRESERVE_UNKNOWN), plain=True)

    def declaration(self, owner: str, wire_name: str, found: Type, *, required: bool) -> tuple[Type, Schema]:
        """The type of a field, and the arguments of `field` that say what it reads as when absent."""
        default = found.keywords.get("default")
        marks: Schema = {"required": True} if required else {}
        if found.keywords.get("format") == "password":
            marks["repr"] = False
        if found.plain and default not in (None, "", [], {}) and not required:
            found = attrs.evolve(found, keywords=_without(found.keywords, "default"))
            if isinstance(default, list | dict):
                return found, {"factory": Code(f"lambda: {literal(default)}"), **marks}
            return found, {"default": default, **marks}
        if required and default is None and not found.keywords.get("nullable"):
            return found, _without(marks, "required")
        if found.shape == "collection" or default == {}:
            return found, {"factory": found.empty or Code("dict"), **marks}
        return optional(found), {"default": None, **marks}

    def _collection(self, template: str, keyword: str, keywords: Schema, place: Place, suffix: str) -> Type:
        item = self.type_of(
            keywords.get(keyword) or {}, Place(place.name + suffix, place.wire_name, is_item=True)
        )
        keywords = _without(keywords, keyword)
        if item.keywords.get("nullable"):
            item = optional(item)
        if item.keywords:
            keywords[keyword] = item.keywords
        if item.annotation == "Condition" and keyword == "items":
            keywords.setdefault(LIST_TYPE, "atomic")
        empty = Code(template.partition("[")[0])
        return Type(template.format(item.annotation), keywords, "collection", empty, item.plain)

    def _fields(
        self, owner: str, schema: Schema, base: type[Model], *, starts_empty: bool = False
    ) -> list[Field]:
        properties = {name: each for name, each in (schema.get("properties") or {}).items() if name}
        needed = schema.get("required") or ()
        empty_at_first = ["status"] if base is Resource else needed if starts_empty else ()
        types = {
            name: self.type_of(
                each,
                Place(
                    owner + name[0].upper() + name[1:],
                    name,
                    is_top=base is Resource,
                    starts_empty=name in empty_at_first,
                ),
            )
            for name, each in properties.items()
        }
        taken = {*_HIDDEN_BY_A_FIELD, *dir(base), *self.modules}
        fields = []
        for wire_name, found in types.items():
            name = field_name(wire_name, taken)
            taken.add(name)
            found, options = self.declaration(owner, wire_name, found, required=wire_name in needed)
            if wire_name in empty_at_first and not options.keys() & {"default", "factory"}:
                found, zero = _with_zero(found)
                options = zero | {"required": True} | options
            # So that `widget.status.phase` needs no check for None, as with the built-in kinds.
            if base is Resource and name in ("spec", "status") and found.empty and "default" in options:
                found, options = types[wire_name], {"factory": found.empty, **_without(options, "default")}
            if camel_case(name) != wire_name:
                options["name"] = wire_name
            source = _field_source(f"{name}: {found.annotation}", options | _options(found.keywords))
            fields.append(Field(source, self._description(properties[wire_name])))
        return fields

    def _described(self, fields: list[Field]) -> list[str]:
        return [f"{source}\n{docstring(text)}\n" if text else source for source, text in fields]

    def _class_description(self, schema: Schema, place: Place) -> str:
        """Unless the field that holds it has said the same."""
        return self._description(schema) if place.is_item or not place.wire_name else ""

    def _description(self, schema: Schema) -> str:
        return str(schema.get("description") or "").strip() if self._descriptions else ""


def optional(found: Type) -> Type:
    return (
        found if found.annotation == "Any" else attrs.evolve(found, annotation=f"{found.annotation} | None")
    )


def _with_zero(found: Type) -> tuple[Type, Schema]:
    """What a required field reads as before anybody has written it, as in Go."""
    if found.empty:
        return found, {"factory": found.empty}
    if found.annotation in _ZEROS:
        return found, {"default": _ZEROS[found.annotation]}
    return optional(found), {"default": None}


def _shared_model(schema: Schema) -> str | None:
    """The class in `reconcilekit.model` with these fields, which the helpers there can then work on."""
    for shared in (Condition, LabelSelector):
        same_names = schema["properties"].keys() == {each.wire_name for each in fields_of(shared)}
        if same_names and _outline(schema) == _outline(schema_of(shared)):
            return shared.__name__
    return None


def _outline(schema: Schema) -> object:
    properties = {name: _outline(each) for name, each in (schema.get("properties") or {}).items()}
    items = schema.get("items")
    return schema.get("type"), properties, set(schema.get("required") or ()), items and _outline(items)


def _field_source(start: str, options: Schema) -> str:
    if not options:
        return start
    if list(options) == ["default"]:
        return f"{start} = {literal(options['default'])}"
    return statement(f"{start} = field", **options)


def _options(keywords: Schema) -> Schema:
    options = {option: keywords[key] for key, option in _FIELD_OPTIONS.items() if key in keywords}
    if "list_map_keys" in options:
        options.pop("list_type", None)
    others = _without(keywords, RULES, *_FIELD_OPTIONS)
    return options | _rules(keywords) | ({"schema": others} if others else {})


def _rules(schema: Schema) -> Schema:
    rules = [
        call("Rule", rule["rule"], **{name: rule[key] for name, key in RULE_KEYWORDS.items() if key in rule})
        for rule in schema.get(RULES) or ()
    ]
    return {"rules": rules} if rules else {}


def _without(schema: Schema, *keys: str) -> Schema:
    return {key: value for key, value in schema.items() if key not in keys}
