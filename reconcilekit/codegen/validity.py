"""What an API server would refuse in a CRD's schema, so that it is found before any server is asked."""

import math
from collections.abc import Iterator
from typing import Any

from reconcilekit.codegen.keywords import (
    EMBEDDED,
    INT_OR_STRING_MARK,
    LIST_MAP_KEYS,
    LIST_TYPE,
    PRESERVE_UNKNOWN,
    Schema,
)
from reconcilekit.go_patterns import go_pattern

_NUMBERS = ("minimum", "maximum", "multipleOf")
_SIZED: dict[type, str] = {str: "Length", list: "Items", dict: "Properties"}
_COUNTS = tuple(f"{end}{what}" for end in ("min", "max") for what in _SIZED.values())
_FLAGS = ("exclusiveMinimum", "exclusiveMaximum", "nullable", INT_OR_STRING_MARK, PRESERVE_UNKNOWN)
_UNSUPPORTED = ("$ref", "additionalItems", "definitions", "dependencies", "patternProperties", "uniqueItems")
_TYPES: dict[str, tuple[type, ...]] = {
    "array": (list,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "object": (dict,),
    "string": (str,),
}


def schema_problems(schema: Schema, path: str = "") -> Iterator[str]:
    """Each as a path and what to do. CEL rules and formats are left to the server."""
    if problem := next(_keyword_problems(schema), None) or next(_shape_problems(schema), None):
        yield path + problem
        return
    inner = dict(schema.get("properties") or {})
    inner |= {
        key: schema[key] for key in ("items", "additionalProperties") if isinstance(schema.get(key), dict)
    }
    problems = [
        problem for name, each in inner.items() for problem in schema_problems(each, f"{path}{name}.")
    ]
    yield from problems
    if not problems and schema.get("default") is not None and (why := _misfit(schema["default"], schema)):
        yield f"{path}default {why}"


def _keyword_problems(schema: Schema) -> Iterator[str]:
    for keyword in (*_NUMBERS, *_COUNTS):
        value = schema.get(keyword)
        is_number = type(value) is int or (
            keyword in _NUMBERS and type(value) is float and math.isfinite(value)
        )
        if value is not None and not is_number:
            wanted = "a whole number" if keyword in _COUNTS else "a number"
            yield f"{keyword} is {value!r}; write {wanted}{', without quotes' if isinstance(value, str) else ''}"
    for keyword in _FLAGS:
        if not isinstance(schema.get(keyword), bool | None):
            yield f"{keyword} is {schema[keyword]!r}; write true or false"
    yield from (
        f"{keyword} is not allowed in a CRD; remove it" for keyword in _UNSUPPORTED if schema.get(keyword)
    )
    for keyword in ("enum", "required", LIST_MAP_KEYS):
        if not isinstance(schema.get(keyword), list | None):
            yield f"{keyword} is not a list; write one"
    if not all(isinstance(name, str) for name in schema.get("required") or ()):
        yield "required has an entry that is not text; put it in quotes"
    try:
        go_pattern(schema.get("pattern") or "")
    except (TypeError, ValueError):
        yield f"pattern {schema['pattern']!r} is not one that Go can read, which has no look-around or back-references"


def _shape_problems(schema: Schema) -> Iterator[str]:
    kind, items = schema.get("type"), schema.get("items")
    if not kind and not (schema.get(INT_OR_STRING_MARK) or schema.get(PRESERVE_UNKNOWN)):
        yield f"type is missing; add it, or {PRESERVE_UNKNOWN}"
    if kind and str(kind) not in _TYPES:
        yield f"type is {kind!r}; write one of {', '.join(_TYPES)}"
    if kind == "array" and not isinstance(items, dict):
        yield "items is missing; an array needs one schema for them"
    if schema.get("properties") and schema.get("additionalProperties") not in (None, True):
        yield "additionalProperties cannot stand beside properties; remove one"
    if schema.get(LIST_TYPE) not in (None, "atomic", "set", "map"):
        yield f"{LIST_TYPE} is {schema[LIST_TYPE]!r}; write atomic, set or map"
    if (schema.get(LIST_TYPE) == "map") != bool(schema.get(LIST_MAP_KEYS)):
        yield f"{LIST_MAP_KEYS} and the list type map need each other; write both"
    for key in schema.get(LIST_MAP_KEYS) or ():
        declared = ((items or {}).get("properties") or {}).get(key)
        if declared is None or not ("default" in declared or key in ((items or {}).get("required") or ())):
            yield f"{LIST_MAP_KEYS} names {key!r}; make that a field of the items, required or with a default"


def _misfit(value: Any, schema: Schema) -> str | None:
    """Why a default is not a value of its own field."""
    if value is None:
        return None
    types = (int, str) if schema.get(INT_OR_STRING_MARK) else _TYPES.get(schema.get("type", ""))
    if (
        types
        and type(value) not in types
        and not (types == (int,) and type(value) is float and value.is_integer())
    ):
        return (
            f"has {value!r}, which is not of type {schema.get('type', 'integer or string')}; check its quotes"
        )
    if schema.get("enum") and value not in schema["enum"]:
        return f"has {value!r}, which is not in the enum"
    if isinstance(value, str) and not go_pattern(schema.get("pattern") or "").search(value):
        return f"has {value!r}, which does not match the pattern"
    measure, unit = (len(value), _SIZED[type(value)]) if type(value) in _SIZED else (value, "imum")
    least, most = schema.get(f"min{unit}"), schema.get(f"max{unit}")
    if least is not None and (measure < least or (measure == least and schema.get("exclusiveMinimum"))):
        return f"has {value!r}, which is below the min{unit}"
    if most is not None and (measure > most or (measure == most and schema.get("exclusiveMaximum"))):
        return f"has {value!r}, which is above the max{unit}"
    return next(filter(None, _inner_misfits(value, schema)), None)


def _inner_misfits(value: Any, schema: Schema) -> Iterator[str | None]:
    if isinstance(value, list):
        yield from (_misfit(item, schema.get("items") or {}) for item in value)
    elif isinstance(value, dict):
        known, others = schema.get("properties") or {}, schema.get("additionalProperties")
        yield from (
            f"lacks the required {name}" for name in schema.get("required") or () if name not in value
        )
        for name, item in value.items():
            if name in known or isinstance(others, dict):
                yield _misfit(item, known.get(name) or others or {})
            elif known and not (others or schema.get(PRESERVE_UNKNOWN) or schema.get(EMBEDDED)):
                yield f"has {name!r}, which is no field"
