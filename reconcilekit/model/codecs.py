"""Converts one field between its JSON and its Python type, and says so when it does not fit."""

import base64
import enum
import math
import types
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin

import msgspec

from reconcilekit.model.duration import format_duration, parse_duration
from reconcilekit.model.location import FieldError, Location, field_error
from reconcilekit.model.quantity import Quantity

__all__ = ["Codec", "MicroTime", "codec_for", "copy_json"]

MicroTime: TypeAlias = Annotated[datetime, "microseconds"]
"""A time that is written with six decimals, as in a Lease. A plain `datetime` is written in whole seconds."""

_JSON_NAMES: dict[type, str] = {
    str: "a string",
    bool: "a boolean",
    int: "an integer",
    float: "a number",
    list: "a list",
    dict: "an object",
    type(None): "null",
}


def copy_json(value: Any) -> Any:
    """A deep copy of decoded JSON."""
    return msgspec.to_builtins(value)


class Codec:
    """Decoded JSON is never changed in place, so `decode` copies whatever its caller could change."""

    expected = "any JSON"
    as_is: tuple[type, ...] = ()
    """The JSON types that are the Python value already."""

    def decode(self, raw: Any, location: Location) -> Any:
        raise NotImplementedError

    def encode(self, value: Any, location: Location) -> Any:
        raise NotImplementedError

    def mismatch(self, value: Any, location: Location) -> FieldError:
        found = _JSON_NAMES.get(type(value), f"a {type(value).__name__}")
        return field_error(location, f"must be {self.expected}, but is {found} that does not fit")


class _Scalar(Codec):
    """A value that JSON and Python hold alike."""

    def __init__(self, expected: str, fits: Callable[[Any], bool], *as_is: type) -> None:
        self.expected, self._fits, self.as_is = expected, fits, as_is

    def decode(self, raw: Any, location: Location) -> Any:
        if not self._fits(raw):
            raise self.mismatch(raw, location)
        return raw

    def encode(self, value: Any, location: Location) -> Any:
        return self.decode(value.value if isinstance(value, enum.Enum) else value, location)


class _Converted(Codec):
    """An immutable value that JSON holds as a string or a number."""

    def __init__(self, expected: str, read: Callable[[Any], Any], write: Callable[[Any], Any]) -> None:
        self.expected, self._read, self._write = expected, read, write

    def decode(self, raw: Any, location: Location) -> Any:
        return self._convert(self._read, raw, location)

    def encode(self, value: Any, location: Location) -> Any:
        return self._convert(self._write, value, location)

    def _convert(self, convert: Callable[[Any], Any], value: Any, location: Location) -> Any:
        try:
            return convert(value)
        except (ValueError, TypeError, AttributeError, OverflowError):
            # The original error would quote the value, which may be a secret.
            raise self.mismatch(value, location) from None


class _FreeForm(Codec):
    def decode(self, raw: Any, location: Location) -> Any:
        return copy_json(raw)

    def encode(self, value: Any, location: Location) -> Any:
        if isinstance(value, dict):
            return _Map(self).encode(value, location)
        if isinstance(value, list | tuple):
            return _List(self).encode(value, location)
        if value is None:
            return None
        for cls in type(value).__mro__:
            if cls in _SIMPLE or hasattr(cls, "_codec"):
                return codec_for(cls).encode(value, location)
        raise self.mismatch(value, location)


class _List(Codec):
    expected = "a list"

    def __init__(self, item: Codec) -> None:
        self._item = item

    def decode(self, raw: Any, location: Location) -> Any:
        if not isinstance(raw, list):
            raise self.mismatch(raw, location)
        return [self._item.decode(item, (location, index)) for index, item in enumerate(raw)]

    def encode(self, value: Any, location: Location) -> Any:
        if not isinstance(value, list | tuple):
            raise self.mismatch(value, location)
        return [self._item.encode(item, (location, index)) for index, item in enumerate(value)]


class _Map(Codec):
    expected = "an object with string keys"

    def __init__(self, item: Codec) -> None:
        self._item = item

    def decode(self, raw: Any, location: Location) -> Any:
        if not isinstance(raw, dict):
            raise self.mismatch(raw, location)
        decode, as_is = self._item.decode, self._item.as_is
        return {
            key: item if type(item) in as_is else decode(item, (location, key)) for key, item in raw.items()
        }

    def encode(self, value: Any, location: Location) -> Any:
        if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
            raise self.mismatch(value, location)
        encode, as_is = self._item.encode, self._item.as_is
        return {
            key: item if type(item) in as_is else encode(item, (location, key)) for key, item in value.items()
        }


class _OneOf(Codec):
    """The first of several types that fits."""

    def __init__(self, choices: list[Codec], *, nullable: bool) -> None:
        self._choices, self._nullable = choices, nullable
        self.expected = " or ".join(choice.expected for choice in choices)
        self.as_is = choices[0].as_is

    def decode(self, raw: Any, location: Location) -> Any:
        return self._first("decode", raw, location)

    def encode(self, value: Any, location: Location) -> Any:
        return self._first("encode", value, location)

    def _first(self, direction: str, value: Any, location: Location) -> Any:
        if value is None and self._nullable:
            return None
        for choice in self._choices:
            try:
                return getattr(choice, direction)(value, location)
            except FieldError:
                if len(self._choices) == 1:
                    raise
        raise self.mismatch(value, location)


def _in_utc(moment: datetime) -> datetime:
    if moment.utcoffset() is None:
        raise ValueError("no time zone")
    return moment.astimezone(UTC)


def _time(precision: str) -> Codec:
    return _Converted(
        "a time with a time zone",
        lambda raw: _in_utc(datetime.fromisoformat(raw)),
        lambda value: _in_utc(value).isoformat(timespec=precision).replace("+00:00", "Z"),
    )


_SIMPLE: dict[Any, Codec] = {
    Any: _FreeForm(),
    str: _Scalar("a string", lambda value: isinstance(value, str), str),
    bool: _Scalar("a boolean", lambda value: isinstance(value, bool), bool),
    int: _Scalar("an integer", lambda value: type(value) is int, int),
    float: _Scalar(
        "a number", lambda value: type(value) is int or (isinstance(value, float) and math.isfinite(value))
    ),
    bytes: _Converted(
        "bytes (base64 in JSON)",
        lambda raw: base64.b64decode(raw, validate=True),
        lambda value: base64.b64encode(value).decode(),
    ),
    datetime: _time("seconds"),
    timedelta: _Converted("a duration", parse_duration, format_duration),
    Quantity: _Converted("a quantity", Quantity, lambda value: str(Quantity(value))),
}


def codec_for(hint: Any) -> Codec:
    """The codec for a resolved annotation. Raises `TypeError` for a type that JSON cannot hold."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin is Annotated:
        return _time("microseconds") if hint == MicroTime else codec_for(arguments[0])
    if origin in (Union, types.UnionType):
        choices = [codec_for(argument) for argument in arguments if argument is not type(None)]
        return _OneOf(choices, nullable=len(choices) < len(arguments))
    if origin is Literal:
        return _Scalar(
            "one of " + ", ".join(map(repr, arguments)),
            lambda value: any(value == one and type(value) is type(one) for one in arguments),
        )
    if origin is list:
        return _List(codec_for(arguments[0] if arguments else Any))
    if origin is dict and arguments[:1] in ((), (str,)):
        return _Map(codec_for(arguments[1] if arguments else Any))
    if hint in _SIMPLE:
        return _SIMPLE[hint]
    if isinstance(hint, type) and issubclass(hint, enum.Enum):
        expected = "one of " + ", ".join(repr(member.value) for member in hint)
        return _Converted(expected, hint, lambda value: hint(value).value)
    if hasattr(hint, "_codec"):
        codec: Codec = hint._codec()
        return codec
    raise TypeError(f"{hint!r} has no JSON form; use a Model, a list, a dict with str keys or a simple type")
