"""How Go prints values, and the functions that every Go template has."""

import operator
import re
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any
from urllib.parse import quote_plus

import attrs
import msgspec

from reconcilekit.controllers.gotemplate.budget import TemplateError, constant_time, spend

_VERB = re.compile(r"%([-+# 0]*+)([0-9]{0,3}(?:\.[0-9]{1,3})?)(?:\[([0-9]{1,3})\])?(.)")
_HTML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&#34;", "'": "&#39;", "\0": "\ufffd"})
_JAVASCRIPT = str.maketrans(
    {chr(code): f"\\u{code:04X}" for code in (*range(32), *b"<>&=", 0x2028, 0x2029)}
    | {character: f"\\{character}" for character in "\\'\""}
)


@attrs.frozen(eq=False)
class Struct:
    """A value that prints as `text`, and has `fields`. `source` is for the functions that take it."""

    text: str
    fields: Mapping[str, Callable[[], Any]]
    source: Any

    def __str__(self) -> str:
        return self.text


def to_text(value: Any, /) -> str:
    """A value as Go prints it. What is missing prints as nothing."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float() if value.is_integer():
            return str(int(value))
        case list() | tuple():
            return f"[{' '.join(map(to_text, value))}]"
        case Mapping():
            return f"map[{' '.join(f'{key}:{to_text(value[key])}' for key in sorted(value))}]"
    return str(value)


def _index(value: Any, *keys: Any) -> Any:
    for key in keys:
        if isinstance(value, Mapping):
            value = value.get(key)
        elif value is not None:
            value = _bytes_of(value)
            if type(key) is not int or not 0 <= key < len(value):
                raise TemplateError(f"there is no item {key if type(key) is int else 'of that kind'}")
            value = value[key]
    return value


def _bytes_of(value: Any) -> Any:
    """Go measures and indexes text by its bytes."""
    if not isinstance(value, str):
        return value
    spend(len(value) // 1000)
    return value.encode()


def _slice(value: Any, start: int = 0, end: int | None = None) -> Any:
    items = _bytes_of(value)
    if not 0 <= start <= (end := len(items) if end is None else end) <= len(items):
        raise TemplateError("the bounds are out of range")
    return type(value)(items[start:end].decode() if isinstance(value, str) else items[start:end])


def _print(*values: Any) -> str:
    spaced = [False] + [not (isinstance(a, str) or isinstance(b, str)) for a, b in pairwise(values)]
    return "".join(" " * space + to_text(value) for space, value in zip(spaced, values, strict=False))


def _printf(pattern: str, *values: Any) -> str:
    position = 0

    def fill(verb: re.Match[str]) -> str:
        nonlocal position
        flags, size, chosen, letter = verb.groups()
        if letter == "%":
            return "%"
        position = int(chosen) if chosen else position + 1
        if letter not in "svqtcdboxXeEfFgG" or not 0 < position <= len(values):
            raise TemplateError(f"%{letter} is not supported, or has no value")
        text = _formatted(values[position - 1], flags, size, letter)
        spend(2 + len(text) // 32)
        return text

    return _VERB.sub(fill, pattern)


def _formatted(value: Any, flags: str, size: str, letter: str) -> str:
    if letter in "xX" and isinstance(value, str):
        text = value.encode().hex() if letter == "x" else value.encode().hex().upper()
    elif letter in "doxXeEfFgG":
        return str(f"%{flags}{size}{letter}" % value)
    elif letter in "bc":
        text = format(value, letter)
    else:
        text = msgspec.json.encode(to_text(value)).decode() if letter == "q" else to_text(value)
    padded = f"%{flags}{size}s" % text
    return padded.replace(" ", "0", len(padded) - len(text)) if letter == "b" and "0" in flags else padded


BUILTINS: Mapping[str, Callable[..., Any]] = {
    "not": constant_time(operator.not_),
    "eq": lambda first, second, *more: first in (second, *more),
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "len": constant_time(lambda value: len(_bytes_of(value) or ())),
    "index": constant_time(_index),
    "slice": _slice,
    "print": _print,
    "println": lambda *values: " ".join(map(to_text, values)) + "\n",
    "printf": _printf,
    "html": lambda *values: _print(*values).translate(_HTML),
    "js": lambda *values: _print(*values).translate(_JAVASCRIPT),
    "urlquery": lambda *values: quote_plus(_print(*values)),
}
"""Go's own functions. `and` and `or` are always there."""
