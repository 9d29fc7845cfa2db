"""Lists, dictionaries, defaults and types."""

import copy
from collections.abc import Callable, Mapping
from itertools import zip_longest
from typing import Any, NoReturn

from reconcilekit.controllers.gotemplate.budget import TemplateError, constant_time
from reconcilekit.controllers.gotemplate.functions import BUILTINS, Struct, to_text
from reconcilekit.controllers.machine.topology.json_values import identity_of

_KINDS = {
    bool: "bool",
    int: "int",
    float: "float64",
    str: "string",
    list: "slice",
    dict: "map",
    Struct: "ptr",
}
_TYPES = {"slice": "[]interface {}", "map": "map[string]interface {}", "invalid": "<nil>"}


def _items(value: Any) -> list[Any]:
    """Text must not pass for a list of letters."""
    if not isinstance(value, list):
        raise TemplateError(f"it takes a list, not a value of the kind {_kind(value)}")
    return value


def _kind(value: Any) -> str:
    return _KINDS.get(type(value), "invalid")


def _type(value: Any) -> str:
    return _TYPES.get(_kind(value), _kind(value))


def _is(name: str, actual: str) -> bool:
    # In Go every number from a variable is a float64, whereas here a whole one stays whole.
    return name == actual or (actual == "int" and name in ("int64", "float64"))


def _set(target: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    target[_key(key)] = value
    return target


def _key(key: Any) -> str:
    if not isinstance(key, str):
        raise TemplateError("a key must be text")
    return key


def _unset(target: dict[str, Any], key: str) -> dict[str, Any]:
    target.pop(key, None)
    return target


def _dig(*arguments: Any) -> Any:
    *keys, fallback, value = arguments
    for key in keys:
        if key not in (value or {}).keys():  # noqa: SIM118
            return fallback
        value = value[key]
    return value


def _merge(
    target: dict[str, Any], *sources: dict[str, Any] | None, overwrite: bool = False
) -> dict[str, Any]:
    target = {} if target is None else target
    for source in sources:
        for key, value in list((source or {}).items()):
            if isinstance(value, dict) and isinstance(target.get(key), dict):
                _merge(target[key], value, overwrite=overwrite)
            elif overwrite or not target.get(key):
                target[key] = value
    return target


def _without(items: list[Any], *unwanted: Any) -> list[Any]:
    identities = set(map(identity_of, unwanted))
    return [item for item in _items(items) if identity_of(item) not in identities]


def _chunk(size: int, items: list[Any]) -> list[list[Any]]:
    return [items[start : start + size] for start in range(0, len(_items(items)), size)]


def _omit(source: dict[str, Any] | None, *keys: str) -> dict[str, Any]:
    unwanted = set(keys)
    return {key: value for key, value in (source or {}).items() if key not in unwanted}


def _fail(message: Any) -> NoReturn:
    raise TemplateError(to_text(message)[:500])


_CONSTANT_TIME: Mapping[str, Callable[..., Any]] = {
    "default": lambda fallback, value=None: value or fallback,
    "empty": lambda value: not value,
    "coalesce": lambda *values: next(filter(None, values), None),
    "all": lambda *values: all(values),
    "any": lambda *values: any(values),
    "ternary": lambda if_true, if_false, test: if_true if test else if_false,
    "kindOf": _kind,
    "kindIs": lambda name, value: _is(name, _kind(value)),
    "typeOf": _type,
    "typeIs": lambda name, value: _is(name, _type(value)),
    "typeIsLike": lambda name, value: _is(name, _type(value)),
    "first": lambda items: items[0] if _items(items) else None,
    "last": lambda items: items[-1] if _items(items) else None,
    "get": lambda source, key: (source or {}).get(key, ""),
    "hasKey": lambda source, key: key in (source or {}).keys(),  # noqa: SIM118
    "set": _set,
    "unset": _unset,
    "dig": _dig,
}

FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    **{name: constant_time(function) for name, function in _CONSTANT_TIME.items()},
    **dict.fromkeys(("list", "tuple"), lambda *items: list(items)),
    **dict.fromkeys(("append", "push"), lambda items, item: [*_items(items), item]),
    "prepend": lambda items, item: [item, *_items(items)],
    "concat": lambda *lists: [item for items in lists for item in _items(items)],
    "rest": lambda items: _items(items)[1:],
    "initial": lambda items: _items(items)[:-1],
    "reverse": lambda items: _items(items)[::-1],
    "compact": lambda items: list(filter(None, _items(items))),
    "uniq": lambda items: list({identity_of(item): item for item in _items(items)}.values()),
    "without": _without,
    "has": lambda item, items: identity_of(item) in map(identity_of, _items(items or [])),
    "slice": lambda items, *bounds: BUILTINS["slice"](items, *map(int, bounds)) if items else items,
    "chunk": _chunk,
    "dict": lambda *pairs: {
        to_text(key): item for key, item in zip_longest(pairs[::2], pairs[1::2], fillvalue="")
    },
    # Go gives these two in any order.
    "keys": lambda *sources: [key for source in sources for key in sorted((source or {}).keys())],
    "values": lambda source: [source[key] for key in sorted((source or {}).keys())],
    "pluck": lambda key, *sources: [source[key] for source in sources if key in (source or {})],
    "pick": lambda source, *keys: {key: source[key] for key in keys if key in (source or {})},
    "omit": _omit,
    "merge": _merge,
    "mergeOverwrite": lambda *sources: _merge(*sources, overwrite=True),
    "deepCopy": copy.deepcopy,
    "deepEqual": lambda first, second: identity_of(first) == identity_of(second),
    "fail": _fail,
}
