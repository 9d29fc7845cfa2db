"""Comparing values in linear time, whatever a user gives."""

from collections.abc import Hashable, Iterator
from typing import Any


def identity_of(value: Any) -> Hashable:
    """Equal for the values that JSON holds equal: 1 and 1.0, but not 1 and true."""
    if isinstance(value, dict):
        return frozenset((key, identity_of(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(identity_of, value))
    # As text, since numbers can be chosen so that their hashes collide.
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


def values_in(value: Any) -> Iterator[Any]:
    """The value itself, and all that it holds."""
    waiting = [value]
    while waiting:
        yield (one := waiting.pop())
        waiting += one.values() if isinstance(one, dict) else one if isinstance(one, list) else ()
