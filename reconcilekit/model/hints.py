"""Reduces an annotation to the few forms that codecs, schemas and strategies know."""

import enum
import types
from collections import abc
from typing import Annotated, Any, Literal, NewType, Union, get_args, get_origin

_CONCRETE = {
    abc.Collection: list,
    abc.Sequence: list,
    abc.MutableSequence: list,
    abc.Mapping: dict,
    abc.MutableMapping: dict,
    abc.Set: set,
    abc.MutableSet: set,
}
SEQUENCES = (list, tuple, set, frozenset)


def simplified(hint: Any, enclosing: tuple[Any, ...] = ()) -> Any:
    """Without `NewType`, `type` aliases and abstract collections. An alias inside itself is `Any`."""
    if isinstance(hint, NewType):
        return simplified(hint.__supertype__, enclosing)
    if type(hint).__name__ == "TypeAliasType":
        return Any if hint in enclosing else simplified(hint.__value__, (*enclosing, hint))
    origin = get_origin(hint)
    if origin is None:
        return _CONCRETE.get(hint, hint)
    if origin is Literal:
        values = tuple(value for value in get_args(hint) if value is not None)
        return hint if values in ((), get_args(hint)) else Literal[values] | None
    first, *rest = get_args(hint) or (Any,)
    if origin is Annotated:
        return Annotated[simplified(first, enclosing), *rest]
    arguments = tuple(simplified(each, enclosing) for each in get_args(hint))
    if origin in (Union, types.UnionType):
        return Union[arguments]  # noqa: UP007
    concrete = _CONCRETE.get(origin, origin)
    if concrete not in (*SEQUENCES, dict):
        return hint
    return concrete[arguments] if arguments else concrete


def members(hint: Any) -> tuple[Any, ...]:
    """The choices of a union, `NoneType` among them, or else the type alone."""
    if get_origin(hint) is Annotated:
        return members(get_args(hint)[0])
    return get_args(hint) if get_origin(hint) in (Union, types.UnionType) else (hint,)


def literal_values(hint: Any) -> list[Any]:
    """What a `Literal` allows, as JSON. Any other type gives nothing."""
    values = get_args(hint) if get_origin(hint) is Literal else ()
    return [value.value if isinstance(value, enum.Enum) else value for value in values]
