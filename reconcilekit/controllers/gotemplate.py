"""The part of Go's text/template that configuration files use. Templates are interpreted, and reach only data.

There are actions with `-` trimming, comments, field paths, literals, `$variables`, pipelines, parentheses, `if`,
`else if`, `else`, `with` and `range`. Each user passes the functions that it offers.
"""

import operator
import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import Any, TypeAlias

import attrs
import msgspec

_STRING = r'"(?:[^"\\\n]|\\.)*"|`[^`]*`'
_ACTION = re.compile(
    rf"\{{\{{(?:-\s)?(?:/\*.*?\*/|(?P<body>(?:{_STRING}|[^\"`])*?))(?:\s-\}}\}}\s*|\}}\}})", re.DOTALL
)
_TOKEN = re.compile(rf"{_STRING}|:=|[+-]?\d+(?:\.\d+)?|\)(?:\.\w+)*|\$\w*(?:\.\w+)*|(?:\.\w+)+|\w+|\S")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_CONSTANTS = {"true": True, "false": False, "nil": None}
_DEEPEST = 100


class TemplateError(ValueError):
    """A template cannot be read, or fails on its data."""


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
            value = value.encode() if isinstance(value, str) else value
            if type(key) is not int or not 0 <= key < len(value):
                raise ValueError(f"there is no item {key!r}")
            value = value[key]
    return value


def _print(*values: Any) -> str:
    spaced = [False] + [not (isinstance(a, str) or isinstance(b, str)) for a, b in pairwise(values)]
    return "".join(" " * space + to_text(value) for space, value in zip(spaced, values, strict=False))


def _printf(pattern: str, *values: Any) -> str:
    left = list(values)

    def fill(verb: re.Match[str]) -> str:
        flags, letter = verb.groups()
        if letter == "%":
            return "%"
        if letter not in "svqtdfx" or not left:
            raise ValueError(f"{verb[0]} is not supported, or has no value")
        value = left.pop(0)
        if letter in "dfx":
            return str(verb[0] % value)
        return f"%{flags}s" % (
            msgspec.json.encode(to_text(value)).decode() if letter == "q" else to_text(value)
        )

    return re.sub(r"%([-+0]*\d{0,3}(?:\.\d{1,3})?)(.)", fill, pattern)


def _equal(first: Any, second: Any, *more: Any) -> bool:
    return first in (second, *more)


BUILTINS: Mapping[str, Callable[..., Any]] = {
    "not": operator.not_,
    "eq": _equal,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "len": lambda value: len(value.encode() if isinstance(value, str) else value or ()),
    "index": _index,
    "print": _print,
    "printf": _printf,
}
"""Go's own functions. `and` and `or` are always there."""


def _key_of(value: Any, name: str) -> Any:
    if value is not None and not isinstance(value, Mapping):
        raise TemplateError(f"a {type(value).__name__} has no field {name}")
    return None if value is None else value.get(name)


@attrs.frozen
class _Scope:
    dot: Any
    variables: ChainMap[str, Any]
    field: Callable[[Any, str], Any]

    def inner(self, dot: Any) -> "_Scope":
        return _Scope(dot, self.variables.new_child(), self.field)


_Value: TypeAlias = Callable[[_Scope], Any]
_Block: TypeAlias = Callable[[_Scope], str]


class Template:
    """A parsed template. Raises `TemplateError` for bad syntax, or a function that is not among `functions`."""

    def __init__(self, text: str, /, *, functions: Mapping[str, Callable[..., Any]] = BUILTINS) -> None:
        self._body, end = _Parser(text, functions).block(0)
        if end:
            raise TemplateError(f"{end[0]!r} belongs to no if, with or range")

    def render(self, data: Any, /, *, field: Callable[[Any, str], Any] = _key_of) -> str:
        """The text for `data`. `field` finds `.name` in a value; by default that is a key, or empty if missing."""
        return self._body(_Scope(data, ChainMap({"$": data}), field))


def _pieces(text: str) -> Iterator[str | list[str]]:
    """Plain text, and the tokens of each action."""
    position = 0
    while (start := text.find("{{", position)) >= 0:
        before = text[position:start]
        action = _ACTION.match(text, start)
        if action is None:
            raise TemplateError(f"the action at character {start + 1} is not closed")
        yield before.rstrip() if re.match(r"-\s", text[start + 2 : start + 4]) else before
        if action["body"] is not None:
            yield _TOKEN.findall(action["body"])
        position = action.end()
    yield text[position:]


class _Parser:
    """Turns each construct into a closure over a `_Scope`."""

    def __init__(self, text: str, functions: Mapping[str, Callable[..., Any]]) -> None:
        self._pieces, self._functions = _pieces(text), functions

    def block(self, depth: int) -> tuple[_Block, list[str]]:
        """Everything up to an `else` or an `end`, and the tokens of that."""
        parts: list[_Block] = []
        end: list[str] = []
        for piece in self._pieces:
            if isinstance(piece, str):
                parts.append(_constant(piece))
            elif piece[:1] in (["else"], ["end"]):
                end = piece
                break
            elif piece[:1] in (["if"], ["with"], ["range"]):
                parts.append(self._control(piece, depth + 1))
            else:
                parts.append(self._action(piece, depth))
        return lambda scope: "".join(part(scope) for part in parts), end

    def _action(self, tokens: list[str], depth: int) -> _Block:
        names, sign, value = self._declaration(tokens, depth)

        def run(scope: _Scope) -> str:
            if not names:
                return to_text(value(scope))
            holders = (known for known in scope.variables.maps if sign == ":=" or names[0] in known)
            if (holder := next(holders, None)) is None:
                raise TemplateError(f"the variable {names[0]} is not defined")
            holder[names[0]] = value(scope)
            return ""

        return run

    def _control(self, tokens: list[str], depth: int) -> _Block:
        keyword = tokens[0]
        names, _, subject = self._declaration(tokens[1:], depth)
        body, end = self.block(depth)
        otherwise: _Block = _constant("")
        if end[:2] in (["else", "if"], ["else", "with"]):
            otherwise, end = self._control(end[1:], depth + 1), ["end"]
        elif end == ["else"]:
            otherwise, end = self.block(depth)
        if end != ["end"]:
            raise TemplateError(f"{keyword!r} has no end")

        def run(outer: _Scope) -> str:
            value, scope = subject(outer), outer.inner(outer.dot)
            scope.variables.update(dict.fromkeys(names, value))
            if not value:
                return otherwise(scope)
            if keyword != "range":
                return body(scope.inner(value if keyword == "with" else scope.dot))
            if not isinstance(value, Mapping | list | tuple):
                raise TemplateError(f"cannot range over a {type(value).__name__}")
            texts = []
            for key in sorted(value) if isinstance(value, Mapping) else range(len(value)):
                scope.variables.update(zip(reversed(names), (value[key], key), strict=False))
                texts.append(body(scope.inner(value[key])))
            return "".join(texts)

        return run

    def _declaration(self, tokens: list[str], depth: int) -> tuple[list[str], str, _Value]:
        names, sign = [], ""
        match tokens:
            case [name, ":=" | "=" as sign, *tokens]:
                names = [name]
            case [key, ",", name, ":=" as sign, *tokens]:
                names = [key, name]
        if not all(re.fullmatch(r"\$\w+", name) for name in names):
            raise TemplateError(f"only a $variable can be assigned, not {names[0]!r}")
        value = self._pipeline(tokens, depth)
        if tokens:
            raise TemplateError("a ')' closes nothing")
        return names, sign, value

    def _pipeline(self, tokens: list[str], depth: int) -> _Value:
        if depth > _DEEPEST:
            raise TemplateError(f"the template is nested more than {_DEEPEST} deep")
        value = self._command(tokens, [], depth)
        while tokens[:1] == ["|"]:
            del tokens[0]
            value = self._command(tokens, [value], depth)
        return value

    def _command(self, tokens: list[str], piped: list[_Value], depth: int) -> _Value:
        name = tokens.pop(0) if tokens and tokens[0].isidentifier() and tokens[0] not in _CONSTANTS else ""
        operands = []
        while tokens and tokens[0][0] not in "|)":
            operands.append(self._operand(tokens, depth))
        if name:
            return self._call(name, operands + piped)
        if len(operands) != 1 or piped:
            raise TemplateError("expected one value, or a function and its arguments")
        return operands[0]

    def _call(self, name: str, arguments: list[_Value]) -> _Value:
        if name in ("and", "or") and arguments:
            return lambda scope: _first_that_decides(name == "or", arguments, scope)
        if name not in self._functions:
            raise TemplateError(f"{name!r} is not a supported function")

        def call(scope: _Scope) -> Any:
            values = [argument(scope) for argument in arguments]
            try:
                return self._functions[name](*values)
            except (TypeError, ValueError, AttributeError, LookupError) as error:
                raise TemplateError(f"{name}: {error}") from None

        return call

    def _operand(self, tokens: list[str], depth: int) -> _Value:
        token = tokens.pop(0)
        if token == "(":
            inside = self._pipeline(tokens, depth + 1)
            if not tokens:
                raise TemplateError("a '(' is not closed")
            return _path(inside, tokens.pop(0))
        if token[0] == ".":
            return _path(lambda scope: scope.dot, token.rstrip("."))
        if token[0] == "$":
            return _path(lambda scope: _variable(scope, token.partition(".")[0]), token)
        if token.isidentifier() and token not in _CONSTANTS:
            return self._call(token, [])
        return _constant(_literal(token))


def _literal(token: str) -> Any:
    if token in _CONSTANTS:
        return _CONSTANTS[token]
    if _NUMBER.fullmatch(token):
        return float(token) if "." in token else int(token)
    if token[0] == "`":
        return token[1:-1]
    try:
        return msgspec.json.decode(token, type=str)
    except msgspec.DecodeError:
        raise TemplateError(f"{token!r} cannot be read") from None


def _constant(value: Any) -> _Value:
    return lambda _: value


def _path(start: _Value, token: str) -> _Value:
    def follow(scope: _Scope) -> Any:
        value = start(scope)
        for name in token.split(".")[1:]:
            value = scope.field(value, name)
        return value

    return follow


def _variable(scope: _Scope, name: str) -> Any:
    if name not in scope.variables:
        raise TemplateError(f"the variable {name} is not defined")
    return scope.variables[name]


def _first_that_decides(decisive: bool, arguments: list[_Value], scope: _Scope) -> Any:
    for argument in arguments:
        if bool(value := argument(scope)) == decisive:
            break
    return value
