"""Recognises a built-in type, such as a Pod template, in a CRD, which spells it out without its name.

The CRD may have been made for an older Kubernetes, and lack fields, or for a newer one, and have a few more.
"""

import functools
import importlib
import re
from collections import defaultdict
from datetime import datetime
from typing import Any, get_args, get_origin

import attrs

from reconcilekit.codegen.keywords import INT_OR_STRING_MARK, RULES, Schema
from reconcilekit.model import Model, ObjectMeta, Quantity, Resource
from reconcilekit.model.base import fields_of
from reconcilekit.model.hints import members

GROUPS = ("core", "apps", "batch", "networking", "policy", "rbac")
_JSON_TYPES: dict[Any, tuple[str, ...]] = {
    str: ("string",),
    bytes: ("string",),
    datetime: ("string",),
    bool: ("boolean",),
    int: ("integer",),
    float: ("number",),
    Quantity: ("string", "integer", "number"),
}
_OWN_CHECKS = {RULES, "maxItems", "maxLength", "maximum", "minItems", "minLength", "minimum", "pattern"}
# With this many fields in all, a likeness is no accident.
_UNMISTAKABLE = 20
_LEAST_COVERAGE = 0.5
_MOST_UNKNOWN = 0.03


@attrs.define
class _Tally:
    known: int = 0
    unknown: int = 0
    has_own_checks: bool = False


def built_in_class(schema: Schema, wire_name: str) -> type[Model] | None:
    """The class that an object's schema describes, where it is the value of a field of that name."""
    names, found = schema["properties"].keys(), []
    # Only these tell a key of a Secret from a key of a ConfigMap.
    words = (
        "".join(each.get("description") or "" for each in schema["properties"].values()) or wire_name
    ).lower()
    for cls in _having(next(iter(names))):
        declared, tally = _hints(cls), _Tally()
        coverage = len(names) / len(declared)
        if coverage < _LEAST_COVERAGE or not names <= declared.keys() or not _fits(schema, cls, tally):
            continue
        is_named, is_described = wire_name in _usual_names()[cls], _first_word(cls) in words
        if tally.known >= _UNMISTAKABLE:
            is_likely = tally.unknown <= _MOST_UNKNOWN * tally.known
        else:
            # A project's own rolling update may look just like a Deployment's, and only core's parts are shared.
            is_plain = cls.__module__.endswith("core.v1") and not tally.unknown and not tally.has_own_checks
            is_exact = coverage == 1 and len(names) >= 3 and is_described
            is_likely = is_plain and (is_exact or (is_named and coverage > _LEAST_COVERAGE))
        if is_likely and _reads_as_much(schema, cls):
            found.append(((-tally.unknown, is_described, is_named, coverage), cls))
    return max(found, key=lambda each: each[0])[1] if found else None


def _reads_as_much(schema: Schema, cls: type[Model]) -> bool:
    """A field that this CRD lets be absent must not raise when it is."""
    return all(
        each.has_default
        or each.wire_name in (schema.get("required") or ())
        or "default" in schema["properties"].get(each.wire_name, ())
        for each in fields_of(cls)
    )


def _fits(schema: Schema, hint: Any, tally: _Tally) -> bool:
    kind, choices = schema.get("type"), [each for each in members(hint) if each is not type(None)]
    if schema.get(INT_OR_STRING_MARK):
        return choices in ([Quantity], [int, str])
    hint = choices[0]
    if hint is Any or not kind:
        return True
    if get_origin(hint) is list:
        return kind == "array" and _fits(schema["items"], get_args(hint)[0], tally)
    if get_origin(hint) is dict:
        values = schema.get("additionalProperties")
        is_map = kind == "object" and not schema.get("properties")
        return is_map and (not isinstance(values, dict) or _fits(values, get_args(hint)[1], tally))
    if not issubclass(hint, Model):
        return any(kind in _JSON_TYPES[each] for each in choices)
    if kind != "object":
        return False
    declared = _hints(hint)
    for name, inner in {} if hint is ObjectMeta else (schema.get("properties") or {}).items():
        if name not in declared:
            tally.unknown += 1
        elif _fits(inner, declared[name], tally):
            tally.known += 1
            tally.has_own_checks |= bool(inner.keys() & _OWN_CHECKS) and not inner.get(INT_OR_STRING_MARK)
        else:
            return False
    return True


def _first_word(cls: type) -> str:
    return re.split("(?<=[a-z])(?=[A-Z])", cls.__name__)[0].lower()


@functools.cache
def _classes() -> list[Any]:
    modules = [importlib.import_module(f"reconcilekit.api.{group}.v1") for group in GROUPS]
    classes = [getattr(module, name) for module in modules for name in module.__all__]
    # A kind's own conditions look alike, but are not a Pod's.
    return [cls for cls in classes if not cls.__name__.endswith("Condition")]


@functools.cache
def _hints(cls: Any) -> dict[str, Any]:
    implied = {"apiVersion": str, "kind": str} if issubclass(cls, Resource) else {}
    return implied | {each.wire_name: each.type for each in fields_of(cls)}


@functools.lru_cache(maxsize=4096)
def _having(wire_name: str) -> list[Any]:
    return [cls for cls in _classes() if wire_name in _hints(cls)]


@functools.cache
def _usual_names() -> dict[Any, set[str]]:
    """The fields in which the built-in kinds hold each class, but for names that say nothing."""
    names: dict[Any, set[str]] = defaultdict(set)
    for cls in _classes():
        for name, hint in _hints(cls).items():
            for inner in get_args(hint) or (hint,):
                names[inner] |= {name} - {"spec", "status"}
    return names
