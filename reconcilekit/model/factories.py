"""Tells a factory of a constant, which a CRD can publish as a default, from one like `uuid4` or `datetime.now`.

Calling it twice cannot tell, since a clock or a choice among few often repeats. So a factory counts as constant
only if all that its code names is known to be.
"""

import builtins
import copy
import enum
import functools
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta, timezone
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from uuid import UUID

from reconcilekit.model.duration import parse_duration
from reconcilekit.model.quantity import Quantity

_VALUES = (
    type(None),
    bool,
    int,
    float,
    str,
    bytes,
    date,
    datetime,
    UUID,
    timedelta,
    timezone,
    Quantity,
    enum.Enum,
)
_PURE_FUNCTIONS = (
    *_VALUES,
    list,
    dict,
    set,
    frozenset,
    tuple,
    range,
    sorted,
    copy.copy,
    copy.deepcopy,
    parse_duration,
)
_PURE_METHODS = {"copy", "from_dict", "fromisoformat", "fromkeys", "items", "split", "value"}


def is_constant(factory: Callable[[], Any], /) -> bool:
    seen: dict[int, Any] = {}

    def is_pure(value: Any) -> bool:
        if id(value) in seen or isinstance(value, _VALUES) or any(value is each for each in _PURE_FUNCTIONS):
            return True
        seen[id(value)] = value
        if isinstance(value, type) and hasattr(value, "_codec"):
            return all(is_pure(each.factory) for each in value._fields.values())  # type: ignore[attr-defined]
        match value:
            case list() | tuple() | set() | frozenset():
                return all(map(is_pure, value))
            case dict():
                return all(map(is_pure, value.values()))
            case functools.partial():
                return is_pure([value.func, value.args, value.keywords])
            case FunctionType():
                return is_built_in(value) or is_pure(list(_named_by(value)))
            case _ if isinstance(value, MethodType) or hasattr(value, "__self__"):
                return value.__name__ in _PURE_METHODS and is_pure(value.__self__)
        return isinstance(value, enum.EnumType) or hasattr(value, "_codec")

    return is_pure(factory) and factory() == factory()


def is_built_in(definition: Any, /) -> bool:
    """Our own kinds have only constant defaults, and a look into their factories would import other groups."""
    return str(definition.__module__).startswith(("reconcilekit.api.", "reconcilekit.model."))


def _named_by(function: FunctionType) -> Iterator[Any]:
    """Every value that a function may use, with `object` for a name that cannot be looked up."""
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    scope = vars(builtins) | function.__globals__
    names = set(_names_in(function.__code__))
    found = {name: scope[name] for name in names if name in scope}
    reached = [*enclosed, *found.values()]
    for holder in reached:
        for name in names if isinstance(holder, ModuleType | enum.EnumType) else ():
            if hasattr(holder, name) and not any(getattr(holder, name) is each for each in reached):
                found[name] = getattr(holder, name)
                reached.append(found[name])
    yield from (value for value in reached if not isinstance(value, ModuleType))
    yield from (function.__defaults__, function.__kwdefaults__)
    if names - found.keys() - _PURE_METHODS:
        yield object


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)
