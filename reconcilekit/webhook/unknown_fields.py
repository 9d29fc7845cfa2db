"""Keeps the fields that a defaulter's classes do not know, when it replaces a part of its object."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from reconcilekit.model import FieldError, Model, Unstructured
from reconcilekit.model.base import fields_of, undeclared

_Values = frozenset[tuple[str, str]]


def keep_unknown_fields(before: Any, after: Any, list_map_keys: Sequence[str] = ()) -> None:
    """Whoever assigns a whole new part, such as `spec`, cannot mean to remove what its class does not know."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before.keys() & after.keys():
            keep_unknown_fields(before[key], after[key])
    if isinstance(before, list) and isinstance(after, list):
        for old, new in _successors(before, after, list_map_keys):
            keep_unknown_fields(old, new)
    if not (isinstance(before, Model) and isinstance(after, Model)) or isinstance(after, Unstructured):
        return
    for key, raw in before._undeclared_data().items():
        # One that `after` was made with is still there, or was removed on purpose.
        if key not in after._data:
            undeclared(after).setdefault(key, raw)
    for each in fields_of(type(before)):
        still_there = each.wire_name in after._data or each.name in after._assigned
        if still_there and isinstance(before._data.get(each.wire_name), dict | list):
            keys = each.options.schema.get("x-kubernetes-list-map-keys", ())
            with suppress(FieldError):
                keep_unknown_fields(getattr(before, each.name), getattr(after, each.name), keys)


def _successors(before: list[Any], after: list[Any], keys: Sequence[str]) -> Iterator[tuple[Any, Any]]:
    """Each item that is still in a list, with what it has become. The surest signs of that come first."""
    old, new = (
        {
            index: frozenset(_values(item))
            for index, item in enumerate(items)
            if isinstance(item, Model | list | dict)
        }
        for items in (before, after)
    )

    def pair(index: int, other: int) -> tuple[Any, Any]:
        del old[index], new[other]
        return before[index], after[other]

    def only(names: Sequence[str], values: _Values) -> _Values:
        return frozenset(value for value in values if value[0].removeprefix("/") in names)

    signs: list[Callable[[Any, _Values], Hashable]] = [
        lambda item, values: isinstance(item, Model) and id(item._data),
        lambda item, values: values,
        lambda item, values: only(keys or ["name"], values),
    ]
    for sign in signs:
        candidates = defaultdict[Hashable, deque[int]](deque)
        for other, values in new.items():
            candidates[sign(after[other], values)].append(other)
        for index in list(old):
            if (found := sign(before[index], old[index])) and candidates[found]:
                yield pair(index, candidates[found].popleft())
    for index in sorted(old, key=lambda index: -len(old[index])):
        filled_in = (other for other in chain([index], new) if other in new and old[index] <= new[other])
        for other in list(islice(filled_in, 1)):
            yield pair(index, other)
    for index in sorted(old.keys() & new.keys()) if len(before) == len(after) else ():
        if only(keys, old[index]) <= new[index]:
            yield pair(index, index)


def _values(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Every simple value that the classes know, with its path."""
    if isinstance(value, Model):
        for each in fields_of(type(value)):
            with suppress(FieldError):
                if each.wire_name in value._data or each.name in vars(value):
                    yield from _values(getattr(value, each.name), f"{path}/{each.wire_name}")
                elif each.has_default and not each.factory:
                    yield from _values(each.default(), f"{path}/{each.wire_name}")
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _values(inner, f"{path}/{key}")
    elif value is not None:
        yield path, repr(value)
