"""Turns each construct of a template into a closure, which rendering then calls."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeAlias

import attrs

from reconcilekit.controllers.gotemplate.budget import (
    TemplateError,
    check_length,
    constant_time,
    fresh_budget,
    spend,
    spend_on,
)
from reconcilekit.controllers.gotemplate.functions import BUILTINS, Struct, to_text
from reconcilekit.controllers.gotemplate.tokens import CONSTANTS, literal, pieces_of

_LONGEST_TEMPLATE = 128 * 2**10
_DEEPEST = 100
_TOO_DEEP = f"the template or its data is nested more than {_DEEPEST} deep"


def _key_of(value: Any, name: str) -> Any:
    if isinstance(value, Struct) and name in value.fields:
        return value.fields[name]()
    if value is not None and not isinstance(value, Mapping):
        raise TemplateError(f"a {type(value).__name__} has no field {name}")
    return None if value is None else value.get(name)


@attrs.define
class _Rendering:
    field: Callable[[Any, str], Any]
    texts: list[str] = attrs.field(factory=list)
    length: int = 0

    def write(self, text: str) -> None:
        self.length += len(text)
        check_length(self.length)
        self.texts.append(text)


@attrs.define
class _Frame:
    """One call of a template. The parser gives each variable a number, and `$` has 0."""

    rendering: _Rendering
    variables: dict[int, Any]
    depth: int = 0


_Value: TypeAlias = Callable[[Any, _Frame], Any]
_Statement: TypeAlias = Callable[[Any, _Frame], str | None]
"""Given the dot. It returns "break" or "continue" to leave the body of a `range`."""


class Template:
    """A parsed template. Raises `TemplateError` for bad syntax, or a function that is not among `functions`.

    A function whose name begins with a dot is a method with arguments, and gets its receiver first.
    """

    def __init__(self, text: str, /, *, functions: Mapping[str, Callable[..., Any]] = BUILTINS) -> None:
        if len(text) > _LONGEST_TEMPLATE:
            raise TemplateError(f"the template is longer than {_LONGEST_TEMPLATE // 2**10} KiB")
        try:
            self._body, end = _Parser(text, functions).statements()
        except RecursionError:
            raise TemplateError(_TOO_DEEP) from None
        if end:
            raise TemplateError(f"{end[0]!r} belongs to no if, with or range")

    def render(self, data: Any, /, *, field: Callable[[Any, str], Any] = _key_of) -> str:
        """The text for `data`. `field` finds `.name` in a value; by default that is a key, or empty if missing."""
        rendering = _Rendering(field)
        try:
            with fresh_budget():
                self._body(data, _Frame(rendering, {0: data}))
        except RecursionError:
            raise TemplateError(_TOO_DEEP) from None
        return "".join(rendering.texts)


class _Parser:
    def __init__(self, text: str, functions: Mapping[str, Callable[..., Any]]) -> None:
        self._pieces, self._functions = pieces_of(text), functions
        self._defined: dict[str, _Statement] = {}
        self._scopes = [{"$": 0}]
        self._variable_count = self._depth = 0
        self._is_in_range = False

    def statements(self) -> tuple[_Statement, deque[str]]:
        """Everything up to an `else` or an `end`, and the tokens of that."""
        parts: list[_Statement] = []
        end = deque[str]()
        for piece in self._pieces:
            if isinstance(piece, str):
                parts += [_writing(piece)] if piece else []
            elif piece and piece[0] in ("else", "end"):
                end = piece
                break
            else:
                parts.append(self._statement(piece))

        def run(dot: Any, frame: _Frame) -> str | None:
            spend(1 + len(parts))
            for part in parts:
                if leaving := part(dot, frame):
                    return leaving
            return None

        return run, end

    @contextmanager
    def _nested(self) -> Iterator[None]:
        if self._depth == _DEEPEST:
            raise TemplateError(_TOO_DEEP)
        self._depth += 1
        self._scopes.append({})
        yield
        self._scopes.pop()
        self._depth -= 1

    def _statement(self, tokens: deque[str]) -> _Statement:
        keyword = tokens[0] if tokens else ""
        if keyword in ("if", "with", "range"):
            return self._control(tokens)
        if keyword in ("define", "block", "template"):
            return self._named_template(tokens)
        if keyword in ("break", "continue"):
            if len(tokens) > 1 or not self._is_in_range:
                raise TemplateError(f"{keyword!r} must stand alone, inside a range")
            return lambda dot, frame: keyword
        targets, value = self._declaration(tokens, most=1)

        def run(dot: Any, frame: _Frame) -> None:
            result = value(dot, frame)
            if targets:
                frame.variables[targets[0]] = result
            else:
                spend_on(result)
                frame.rendering.write(to_text(result))

        return run

    def _control(self, tokens: deque[str]) -> _Statement:
        keyword, was_in_range = tokens.popleft(), self._is_in_range
        with self._nested():
            targets, subject = self._declaration(tokens, most=2 if keyword == "range" else 1)
            self._is_in_range |= keyword == "range"
            body, end = self.statements()
            self._is_in_range, otherwise = was_in_range, _writing("")
            if list(islice(end, 2)) in (["else", "if"], ["else", "with"]):
                end.popleft()
                otherwise, end = self._control(end), deque(["end"])
            elif list(end) == ["else"]:
                otherwise, end = self.statements()
        _require_end(keyword, end)

        def run(dot: Any, frame: _Frame) -> str | None:
            value = subject(dot, frame)
            frame.variables.update(dict.fromkeys(targets, value))
            if not value:
                return otherwise(dot, frame)
            if keyword != "range":
                return body(value if keyword == "with" else dot, frame)
            for key, item in _entries(value):
                spend(1)
                frame.variables.update(zip(reversed(targets), (item, key), strict=False))
                if body(item, frame) == "break":
                    break
            return None

        return run

    def _named_template(self, tokens: deque[str]) -> _Statement:
        keyword = tokens.popleft()
        if not tokens or not isinstance(name := literal(tokens.popleft()), str):
            raise TemplateError(f"{keyword!r} needs a name in quotes")
        if keyword == "define" and (tokens or self._depth):
            raise TemplateError("'define' takes only a name, and stands at the top level")
        argument = self._declaration(tokens, most=0)[1] if tokens else _constant(None)
        if keyword != "template":
            outer, self._scopes, self._is_in_range = (self._scopes, self._is_in_range), [{"$": 0}], False
            with self._nested():
                body, end = self.statements()
            self._scopes, self._is_in_range = outer
            _require_end(keyword, end)
            if keyword == "define" or name not in self._defined:
                self._defined[name] = body

        def run(dot: Any, frame: _Frame) -> None:
            if name not in self._defined:
                raise TemplateError(f"no template {name!r} is defined")
            if frame.depth == _DEEPEST:
                raise TemplateError(_TOO_DEEP)
            value = argument(dot, frame)
            self._defined[name](value, _Frame(frame.rendering, {0: value}, frame.depth + 1))

        return _writing("") if keyword == "define" else run

    def _declaration(self, tokens: deque[str], *, most: int) -> tuple[list[int], _Value]:
        """A pipeline, and the variables that it is assigned to."""
        names, sign = [], ""
        match list(islice(tokens, 4)):
            case [name, ":=" | "=" as sign, *_]:
                names = [name]
            case [key, ",", name, ":=" | "=" as sign]:
                names = [key, name]
        if len(names) > most or not all(re.fullmatch(r"\$\w*", name) for name in names):
            raise TemplateError(f"only a $variable can be assigned, not {', '.join(names)[:40]!r}")
        for _ in range(2 * len(names)):
            tokens.popleft()
        value = self._pipeline(tokens)
        if tokens:
            raise TemplateError("a ')' closes nothing")
        for name in names if sign == ":=" else ():
            self._variable_count += 1
            self._scopes[-1][name] = self._variable_count
        return [self._variable(name) for name in names], value

    def _variable(self, name: str) -> int:
        for scope in reversed(self._scopes):
            if name in scope:
                return scope[name]
        raise TemplateError(f"the variable {name[:40]} is not defined")

    def _pipeline(self, tokens: deque[str]) -> _Value:
        value = self._command(tokens, [])
        while tokens and tokens[0] == "|":
            tokens.popleft()
            value = self._command(tokens, [value])
        return value

    def _command(self, tokens: deque[str], piped: list[_Value]) -> _Value:
        name = tokens.popleft() if tokens and _is_function(tokens[0]) else ""
        operands: list[_Value] = []
        while tokens and tokens[0][0] not in "|)":
            start, path = self._operand(tokens)
            if not name and not operands and path and f".{path[-1]}" in self._functions:
                name = f".{path.pop()}"
            operands.append(_following(start, path))
        if name:
            return self._call(name, operands + piped)
        if len(operands) != 1 or piped:
            raise TemplateError("expected one value, or a function and its arguments")
        return operands[0]

    def _operand(self, tokens: deque[str]) -> tuple[_Value, list[str]]:
        """A value, and the fields to follow from it."""
        token = tokens.popleft()
        if token == "(":
            with self._nested():
                inside = self._pipeline(tokens)
            if not tokens:
                raise TemplateError("a '(' is not closed")
            return inside, tokens.popleft().split(".")[1:]
        if token[0] == "." and not token[1:2].isdecimal():
            return lambda dot, frame: dot, token.rstrip(".").split(".")[1:]
        if token[0] == "$":
            name, *path = token.split(".")
            number = self._variable(name)
            return lambda dot, frame: frame.variables.get(number), path
        return self._call(token, []) if _is_function(token) else _constant(literal(token)), []

    def _call(self, name: str, arguments: list[_Value]) -> _Value:
        if name in ("and", "or") and arguments:
            return _first_that_decides(name == "or", arguments)
        if name not in self._functions:
            raise TemplateError(f"{name[:40]!r} is not a supported function")
        function = self._functions[name]

        def call(dot: Any, frame: _Frame) -> Any:
            values = [argument(dot, frame) for argument in arguments]
            spend(2 + len(values))
            if not isinstance(function, constant_time):
                spend_on(*values)
            try:
                result = function(*values)
            except TemplateError as error:
                raise TemplateError(f"{name}: {error}") from None
            except (TypeError, ValueError, AttributeError, LookupError, ArithmeticError):
                # Python's message could quote a value, which may be a secret.
                kinds = ", ".join(type(value).__name__.replace("NoneType", "nothing") for value in values[:9])
                raise TemplateError(f"{name} cannot work with its arguments ({kinds})") from None
            if not isinstance(function, constant_time):
                spend_on(result)
            return result

        return call


def _is_function(token: str) -> bool:
    return token.isidentifier() and token not in CONSTANTS


def _require_end(keyword: str, tokens: deque[str]) -> None:
    if list(tokens) != ["end"]:
        raise TemplateError(f"{keyword!r} has no end")


def _writing(text: str) -> _Statement:
    return lambda dot, frame: frame.rendering.write(text)


def _constant(value: Any) -> _Value:
    return lambda dot, frame: value


def _following(start: _Value, path: list[str]) -> _Value:
    def follow(dot: Any, frame: _Frame) -> Any:
        value = start(dot, frame)
        spend(len(path))
        for name in path:
            value = frame.rendering.field(value, name)
        return value

    return follow if path else start


def _first_that_decides(decisive: bool, arguments: list[_Value]) -> _Value:
    def decide(dot: Any, frame: _Frame) -> Any:
        spend(len(arguments))
        for argument in arguments:
            if bool(value := argument(dot, frame)) == decisive:
                break
        return value

    return decide


def _entries(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        spend(len(value))
        return [(key, value[key]) for key in sorted(value)]
    if isinstance(value, list | tuple):
        return enumerate(value)
    if type(value) is int:
        return enumerate(range(value))
    raise TemplateError(f"cannot range over a {type(value).__name__}")
