"""Splits a template into plain text and the tokens of its actions, and reads literals."""

import re
from collections import deque
from collections.abc import Iterator
from typing import Any

from reconcilekit.controllers.gotemplate.budget import TemplateError

CONSTANTS = {"true": True, "false": False, "nil": None}

_SPACE = " \t\r\n"
_QUOTED = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)++'|`[^`]*+`"""
_ACTION = re.compile(
    rf"\{{\{{(?:-\s)?(?:/\*.*?\*/|(?P<body>(?:{_QUOTED}|[^\"'`])*?))(?:\s-\}}\}}[{_SPACE}]*|\}}\}})",
    re.DOTALL,
)
_NUMBER = r"[+-]?\.?[0-9](?:[eE][+-]|[\w.])*+"
_TOKEN = re.compile(rf"{_QUOTED}|:=|{_NUMBER}|\)(?:\.\w+)*|\$\w*(?:\.\w+)*|(?:\.\w+)+|\w+|\S")
_ESCAPE = re.compile(rb"\\(?:x([0-9a-fA-F]{2})|([0-3][0-7]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))")
_SHORT_ESCAPES = dict(zip(b"abfnrtv\\'\"/", b"\a\b\f\n\r\t\v\\'\"/", strict=True))


def pieces_of(text: str) -> Iterator[str | deque[str]]:
    position = 0
    while (start := text.find("{{", position)) >= 0:
        before = text[position:start]
        action = _ACTION.match(text, start)
        if action is None:
            raise TemplateError(f"the action at character {start + 1} is not closed")
        yield before.rstrip(_SPACE) if re.match(r"-\s", text[start + 2 : start + 4]) else before
        if action["body"] is not None:
            yield deque(_TOKEN.findall(action["body"]))
        position = action.end()
    yield text[position:]


def literal(token: str) -> Any:
    if token in CONSTANTS:
        return CONSTANTS[token]
    try:
        if token[0] == "`":
            return token[1:-1].replace("\r", "")
        if token[0] in "\"'":
            text = _ESCAPE.sub(_unescaped, token[1:-1].encode()).decode()
            return text if token[0] == '"' else ord(text)
        if re.fullmatch(r"[+-]?0[0-7]+", token):
            return int(token, 8)
        return int(token, 0) if re.fullmatch(r"[+-]?(0[xXbBoO]\w+|[0-9_]+)", token) else float(token)
    except (ValueError, TypeError, LookupError, OverflowError):
        raise TemplateError(f"{token[:40]!r} cannot be read") from None


def _unescaped(escape: re.Match[bytes]) -> bytes:
    hexadecimal, octal, short, long, letter = escape.groups()
    if short or long:
        return chr(int(short or long, 16)).encode()
    return bytes(
        [int(hexadecimal, 16) if hexadecimal else int(octal, 8) if octal else _SHORT_ESCAPES[letter[0]]]
    )
