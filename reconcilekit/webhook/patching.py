"""The JSON Patch from the object that the API server sent to the one that the defaulters left."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from reconcilekit.model import FieldError, Model, Unstructured
from reconcilekit.model.base import fields_of, undeclared
from reconcilekit.model.merge_patch import Json, same_json

__all__ = ["json_patch", "keep_unknown_fields"]


def json_patch(old: Any, new: Any, path: str = "") -> Iterator[Json]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            inner = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
            if key not in new:
                yield {"op": "remove", "path": inner}
            elif key not in old:
                yield {"op": "add", "path": inner, "value": new[key]}
            else:
                yield from json_patch(old[key], new[key], inner)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from json_patch(before, after, f"{path}/{index}")
    elif not same_json(old, new):
        yield {"op": "replace", "path": path, "value": new}


def keep_unknown_fields(before: Any, after: Any) -> None:
    """Whoever assigns a whole new part, such as `spec`, cannot mean to remove what its class does not know."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before.keys() & after.keys():
            keep_unknown_fields(before[key], after[key])
    if not (isinstance(before, Model) and isinstance(after, Model)) or isinstance(after, Unstructured):
        return
    for key, raw in before._undeclared_data().items():
        # One that `after` was made with is still there, or was removed on purpose.
        if key not in after._data:
            undeclared(after).setdefault(key, raw)
    for each in fields_of(type(before)):
        still_there = each.wire_name in after._data or each.name in after._assigned
        if still_there and isinstance(before._data.get(each.wire_name), dict):
            with suppress(FieldError):
                keep_unknown_fields(getattr(before, each.name), getattr(after, each.name))
