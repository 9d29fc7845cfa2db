"""How the lists of built-in kinds merge, read from their generated models one field at a time, when needed."""

import functools
import importlib
from collections.abc import Iterator, Mapping
from typing import Any, get_args, get_origin

from reconcilekit.model import Condition, LabelSelector, Model, ObjectMeta
from reconcilekit.model.base import fields_of
from reconcilekit.testing.memory.kinds import FREE_FORM, METADATA, UNKNOWN, Schema, ServedKind


def merge_schema(kind: ServedKind) -> Schema:
    """The schema by which a kind's fields are owned. It serves for no other purpose."""
    return _of_built_in(kind) if kind.body_schema is UNKNOWN else kind.schema


@functools.cache
def _of_built_in(kind: ServedKind) -> Schema:
    module = importlib.import_module(
        f"reconcilekit.api.{kind.group.partition('.')[0] or 'core'}.{kind.version}"
    )
    return _of_type(getattr(module, kind.kind))


def _of_type(hint: Any) -> Schema:
    arguments = get_args(hint)
    if get_origin(hint) is list:
        keyed = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
        return {"items": _of_type(arguments[0]), **(keyed if arguments[0] is Condition else {})}
    if type(None) in arguments:
        return _of_type(arguments[0])
    if hint is ObjectMeta:
        return METADATA
    if hint is LabelSelector:
        return {"x-kubernetes-map-type": "atomic"}
    if isinstance(hint, type) and issubclass(hint, Model):
        return {"properties": _Properties(hint)}
    return FREE_FORM


class _Properties(Mapping[str, Schema]):
    def __init__(self, cls: type[Model]) -> None:
        self._fields = {field.wire_name: field for field in fields_of(cls)}
        self._schemas: dict[str, Schema] = {}

    def __getitem__(self, name: str) -> Schema:
        if name not in self._schemas:
            field = self._fields[name]
            # Ports are keyed by protocol too, and it is the only key that the server has a default for.
            default = {"default": "TCP"} if name == "protocol" else {}
            self._schemas[name] = {**_of_type(field.type), **field.options.schema, **default}
        return self._schemas[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)
