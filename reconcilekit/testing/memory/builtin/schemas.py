"""The schemas of built-in kinds, read from their generated models one type at a time, when needed.

The `title` of a schema is the name of its Go type, by which defaults and checks are found.
"""

import functools
import importlib
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any, get_args, get_origin

from reconcilekit.model import Condition, MicroTime, Model, ObjectMeta, Quantity
from reconcilekit.model.base import ModelField, fields_of
from reconcilekit.testing.memory.kinds import BOOLEAN, FREE_FORM, INTEGER, METADATA, STRING, Schema

_ATOMIC = {"x-kubernetes-map-type": "atomic"}
_KEYED_BY_TYPE = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
# What one manager owns as a whole. The models do not say.
_ATOMIC_PARTS = {
    *("LabelSelector", "NodeSelector", "NodeSelectorTerm", "ScopeSelector", "RoleRef", "Subject"),
    *("LocalObjectReference", "ObjectReference", "SecretReference", "TypedLocalObjectReference"),
    *("ConfigMapKeySelector", "SecretKeySelector", "ObjectFieldSelector", "ResourceFieldSelector"),
    *("ServiceBackendPort", "PodSpec.nodeSelector", "ServiceSpec.selector"),
}
_SIMPLE: dict[Any, Schema] = {
    str: STRING,
    int: INTEGER,
    bool: BOOLEAN,
    bytes: {
        "type": "string",
        "pattern": r"^(([A-Za-z0-9+/]\s*){4})*([A-Za-z0-9+/]{2}(==|[A-Za-z0-9+/]=)\s*)?$",
    },
    datetime: {"type": "string", "format": "date-time", "title": "Time"},
    int | str: {"x-kubernetes-int-or-string": True},
    MicroTime: {"type": "string", "pattern": r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}(Z|[+-]\d\d:\d\d)$"},
    Quantity: {"title": "Quantity"},
    ObjectMeta: METADATA,
}


class _Lazy(Mapping[str, Any]):
    def __init__(self, load: Callable[[], Schema]) -> None:
        self._load = functools.cache(load)

    def __getitem__(self, name: str) -> Any:
        return self._load()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._load())

    def __len__(self) -> int:
        return len(self._load())


def schema_of_kind(group: str, version: str, kind: str) -> Schema:
    module = f"reconcilekit.api.{group.partition('.')[0] or 'core'}.{version}"
    return _Lazy(lambda: _of_type(getattr(importlib.import_module(module), kind)))


@functools.cache
def _of_type(hint: Any) -> Schema:
    arguments = get_args(hint)
    if hint in _SIMPLE:
        return _SIMPLE[hint]
    if type(None) in arguments:
        return _of_type(arguments[0] if len(arguments) == 2 else int | str)
    if get_origin(hint) is list:
        keyed = _KEYED_BY_TYPE if arguments[0] is Condition else {}
        return {"type": "array", "items": _of_type(arguments[0]), **keyed}
    if get_origin(hint) is dict and arguments[1] is not Any:
        return {"type": "object", "additionalProperties": _of_type(arguments[1])}
    if isinstance(hint, type) and issubclass(hint, Model):
        envelope = {"apiVersion": STRING, "kind": STRING} if "metadata" in hint._fields else {}
        properties = _Lazy(lambda: envelope | {each.wire_name: _of_field(each) for each in fields_of(hint)})
        atomic = _ATOMIC if hint.__name__ in _ATOMIC_PARTS else {}
        return {"type": "object", "title": hint.__name__, "properties": properties, "model": hint, **atomic}
    return FREE_FORM


def _of_field(field: ModelField) -> Schema:
    extra = dict(field.options.schema)
    if field.wire_name == "protocol":  # The one key of a list that the server has a default for.
        extra["default"] = "TCP"
    if f"{field.owner.__name__}.{field.wire_name}" in _ATOMIC_PARTS:
        extra |= _ATOMIC
    return {**_of_type(field.type), **extra} if extra else _of_type(field.type)


def parts_of(value: Any, schema: Schema, path: str = "") -> Iterator[tuple[str, Any, str]]:
    """Each part of a value that has a Go type of its own: the type's name, the part and its path."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from parts_of(item, schema.get("items", FREE_FORM), f"{path}[{index}]")
    elif isinstance(value, dict) and "title" in schema:
        yield schema["title"], value, path
        for name, child in value.items():
            if isinstance(child, dict | list):
                yield from parts_of(child, schema["properties"][name], f"{path}.{name}" if path else name)
