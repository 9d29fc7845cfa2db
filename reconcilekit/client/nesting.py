"""Reads JSON that nests deeper than Python can follow, which the API server allows in free-form fields.

One such object must not keep its whole kind from loading. So the too deep part is replaced by a mark, and no
request that holds the mark is sent.
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

_DEEPEST = 200
_MARK = b'"\\u0000nested too deeply to be read"'
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"|([\[{])|([\]}])')


def tolerating_depth(decoder: Callable[[Any], T]) -> Callable[[bytes | msgspec.Raw], T]:
    def decode(text: bytes | msgspec.Raw) -> T:
        try:
            return decoder(text)
        except RecursionError:
            return decoder(_pruned(bytes(text)))

    return decode


decode: Callable[[bytes | msgspec.Raw], Any] = tolerating_depth(msgspec.json.Decoder().decode)


def encode(document: Any) -> bytes:
    text = msgspec.json.encode(document)
    if _MARK in text:
        raise ValueError(
            f"writing this would erase what nests over {_DEEPEST} levels deep; patch other fields"
        )
    return text


def _pruned(text: bytes) -> bytes:
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[1]:
            depth += 1
            if depth == _DEEPEST:
                kept += [text[start : token.start()], _MARK]
        elif token[2]:
            if depth == _DEEPEST:
                start = token.end()
            depth -= 1
    return b"".join([*kept, text[start:]])
